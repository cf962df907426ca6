//! From a name to a file, with the system loader as the oracle.

mod common;

use std::env::{self, consts::ARCH};
use std::ffi::c_ulong;
use std::fs;
use std::os::unix::fs::symlink;

use common::stage::{BESIDE, Exports, Load, Loader, Stage, on_both_loaders, staged};
use sograft::{ErrorKind, Options};

const RPATH: &str = "-Wl,--disable-new-dtags";
const RUNPATH: &str = "-Wl,--enable-new-dtags";

/// Puts a `libvalue.so` that gives 1, 2, 3 in the directories `one`, `two` and `three`.
fn three_values(stage: &Stage) {
    for (value, directory) in (1..).zip(["one", "two", "three"]) {
        stage.value(&format!("{directory}/libvalue.so"), value, &[]);
    }
}

/// Builds a library that needs `libvalue.so` and has `path` as its RPATH or RUNPATH.
fn asker(stage: &Stage, name: &str, tag: &str, path: &str) {
    let path = format!("-Wl,-rpath,{path}");
    stage.asker(name, &["-Lone", "-lvalue", tag, &path]);
}

/// Builds a library that needs `libmiddle.so`, and has `two` in its RPATH or RUNPATH.
fn outer(stage: &Stage, name: &str, tag: &str) {
    let path = "-Wl,-rpath,$ORIGIN:$ORIGIN/two";
    stage.c(name, "", &["-lmiddle", tag, path]);
}

#[test]
fn name_with_a_slash_is_a_path_and_any_other_ignores_the_working_directory() {
    on_both_loaders(
        |stage| {
            stage.value("libhere.so", 1, &[]);
            stage.value("below/libthere.so", 2, &[]);
            stage.asker("libask.so", &["below/libthere.so"]);
        },
        |loader| {
            loader.refuses("libhere.so", "libhere.so");
            assert_eq!(loader.open("./libhere.so").call("value"), 1);
            assert_eq!(loader.open("./libask.so").call("ask"), 2);
        },
    );
}

#[test]
fn library_path_comes_after_rpath_and_before_runpath() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            asker(stage, "librpath.so", RPATH, "$ORIGIN/absent:$ORIGIN/one");
            asker(stage, "librunpath.so", RUNPATH, "$ORIGIN/one");
            stage.env("LD_LIBRARY_PATH", "absent;two//:three");
        },
        |loader| {
            assert_eq!(loader.open("./librpath.so").call("ask"), 1);
            assert_eq!(loader.open("./librunpath.so").call("ask"), 2);
        },
    );
}

#[test]
fn empty_entry_in_library_path_is_the_working_directory() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            stage.value("libvalue.so", 4, &[]);
            stage.env("LD_LIBRARY_PATH", "absent::one");
        },
        |loader| assert_eq!(loader.open("libvalue.so").call("value"), 4),
    );
}

#[test]
fn library_path_is_the_one_that_the_process_started_with() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            stage.env("LD_LIBRARY_PATH", "one");
        },
        |loader| {
            // SAFETY: this process runs one test.
            unsafe { env::set_var("LD_LIBRARY_PATH", "two") };
            assert_eq!(loader.open("libvalue.so").call("value"), 1);
        },
    );
}

/// Stands in for the kernel's word that the program is privileged. A real set-user-ID start would
/// prove nothing, since ld.so then removes the variable before sograft sees it.
#[unsafe(no_mangle)]
extern "C" fn getauxval(kind: c_ulong) -> c_ulong {
    unsafe extern "C" {
        safe fn __getauxval(kind: c_ulong) -> c_ulong;
    }
    let is_secure = kind == libc::AT_SECURE && env::var_os("PRETEND_SECURE").is_some();
    if is_secure { 1 } else { __getauxval(kind) }
}

#[test]
fn library_path_is_ignored_in_a_privileged_program() {
    staged(
        |stage| {
            three_values(stage);
            asker(stage, "libask.so", RUNPATH, "$ORIGIN/one");
            stage.env("LD_LIBRARY_PATH", "two");
            stage.env("PRETEND_SECURE", "1");
        },
        || {
            let options = Options::new();
            assert_eq!(options.refusal("libvalue.so").kind(), ErrorKind::NotFound);
            assert_eq!(options.load("./libask.so").call("ask"), 1);
        },
    );
}

#[test]
fn origin_must_be_the_first_component_in_a_privileged_program() {
    staged(
        |stage| {
            three_values(stage);
            stage.value("in-other/libvalue.so", 4, &[]);
            let path = "/$ORIGIN/../two:${ORIGIN}-other:$ORIGIN/../three";
            asker(stage, "in/libask.so", RUNPATH, path);
            stage.env("PRETEND_SECURE", "1");
        },
        || assert_eq!(Options::new().load("in/libask.so").call("ask"), 3),
    );
}

#[test]
fn needed_names_take_no_tokens_in_a_privileged_program() {
    staged(
        |stage| {
            stage.value("libvalue.so", 1, &["-Wl,-soname,$ORIGIN/libvalue.so"]);
            stage.asker("libask.so", &["-lvalue"]);
            stage.env("PRETEND_SECURE", "1");
        },
        || {
            assert_eq!(
                Options::new().refusal("./libask.so").kind(),
                ErrorKind::Denied
            )
        },
    );
}

#[test]
fn dependencies_inherit_rpath_and_not_runpath() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            stage.asker("libmiddle.so", &["-Lone", "-lvalue"]);
            outer(stage, "librpath.so", RPATH);
            outer(stage, "librunpath.so", RUNPATH);
        },
        |loader| {
            assert_eq!(loader.open("./librpath.so").call("ask"), 2);
            loader.refuses("./librunpath.so", "libvalue.so");
        },
    );
}

#[test]
fn own_rpath_comes_before_the_inherited_one() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            asker(stage, "libmiddle.so", RPATH, "$ORIGIN/three");
            outer(stage, "libouter.so", RPATH);
        },
        |loader| assert_eq!(loader.open("./libouter.so").call("ask"), 3),
    );
}

#[test]
fn runpath_turns_off_the_inherited_rpath_for_its_own_needs_alone() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            asker(stage, "libmiddle.so", RUNPATH, "$ORIGIN/absent");
            outer(stage, "libbroken.so", RPATH);

            stage.asker("deep/libinner.so", &["-Lone", "-lvalue"]);
            stage.c("deep/libmiddle.so", "", &["-Ldeep", "-linner", BESIDE]);
            let path = "-Wl,-rpath,$ORIGIN/deep:$ORIGIN/two";
            stage.c("libouter.so", "", &["-lmiddle", RPATH, path]);
        },
        |loader| {
            loader.refuses("./libbroken.so", "libvalue.so");
            assert_eq!(loader.open("./libouter.so").call("ask"), 2);
        },
    );
}

#[test]
fn origin_is_the_directory_of_the_path_opened_and_not_of_a_links_target() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            asker(stage, "one/libask.so", RUNPATH, "${ORIGIN}");
            symlink("../one/libask.so", stage.join("two/libask.so")).unwrap();
        },
        |loader| {
            assert_eq!(loader.open("one/libask.so").call("ask"), 1);
            assert_eq!(loader.open("two/libask.so").call("ask"), 2);
        },
    );
}

#[test]
fn tokens_work_in_needed_names_and_unknown_ones_stay_as_they_are() {
    on_both_loaders(
        |stage| {
            let soname = "-Wl,-soname,$ORIGIN/one/libvalue.so";
            stage.value("one/libvalue.so", 1, &[]);
            stage.value("libstub.so", 0, &[soname]);
            stage.asker("libneeded.so", &["-lstub"]);
            stage.value("$ORIGINAL/libvalue.so", 2, &[]);
            asker(stage, "libunknown.so", RUNPATH, "$ORIGIN/$ORIGINAL");
        },
        |loader| {
            assert_eq!(loader.open("./libneeded.so").call("ask"), 1);
            assert_eq!(loader.open("./libunknown.so").call("ask"), 2);
        },
    );
}

/// The check, for a choice that depends on the machine: the system loader's run records it.
fn agree(loader: Loader, key: &str, choice: i32) {
    let (path, choice) = (format!("{key}.choice"), choice.to_string());
    match loader {
        Loader::System => fs::write(path, choice).unwrap(),
        _ => assert_eq!(choice, fs::read_to_string(path).unwrap(), "{key}"),
    }
}

#[test]
fn lib_and_platform_mean_what_they_do_to_the_system() {
    on_both_loaders(
        |stage| {
            let multiarch = format!("lib/{ARCH}-linux-gnu");
            for (value, name) in (1..).zip(["one", "lib", "lib64", &multiarch, ARCH, "haswell"]) {
                stage.value(&format!("{name}/libvalue.so"), value, &[]);
            }
            asker(stage, "liblib.so", RUNPATH, "$ORIGIN/$LIB");
            asker(stage, "libplatform.so", RUNPATH, "$ORIGIN/${PLATFORM}");
        },
        |loader| {
            // We take `$LIB` from libc's directory, and the emulator's root has libc out of place.
            let names = ["./libplatform.so", "./liblib.so"];
            for &name in &names[..if common::is_emulated() { 1 } else { 2 }] {
                agree(loader, name, loader.open(name).call("ask"));
            }
        },
    );
}

#[cfg(target_arch = "x86_64")]
fn tuned_values(stage: &Stage, directory: &str) {
    let soname = ["-Wl,-soname,libvalue.so"];
    stage.value(&format!("{directory}/libvalue.so"), 1, &soname);
    for level in [2, 3, 4, 9] {
        let name = format!("{directory}/glibc-hwcaps/x86-64-v{level}/libvalue.so");
        stage.value(&name, level, &soname);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn best_hwcaps_directory_for_this_cpu_wins() {
    on_both_loaders(
        |stage| {
            tuned_values(stage, "one");
            asker(stage, "libask.so", RUNPATH, "$ORIGIN/one");
        },
        |loader| agree(loader, "level", loader.open("./libask.so").call("ask")),
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs user namespaces; run by scripts/test"]
fn cache_finds_the_best_build_of_a_library_outside_the_default_directories() {
    use std::os::unix::{ffi::OsStrExt, process::CommandExt};
    use std::{ffi::CString, io, process::Command, ptr::null};
    on_both_loaders(
        |stage| {
            // ldconfig works in a root of its own, where the directory has the same path.
            let (root, directory) = (stage.join("root"), stage.join("cached"));
            tuned_values(stage, &format!("root{}", directory.display()));
            symlink(format!("root{}", directory.display()), &directory).unwrap();
            stage.write("root/etc/ld.so.conf", directory.as_os_str().as_bytes());
            common::run(Command::new("/sbin/ldconfig").arg("-r").arg(root)).success();
            stage.prepare(|command| {
                let cache = CString::from(c"root/etc/ld.so.cache");
                // SAFETY: two system calls, which change what the child alone sees.
                unsafe {
                    command.pre_exec(move || {
                        let (own, system) = (cache.as_ptr(), c"/etc/ld.so.cache".as_ptr());
                        let is_done = libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) == 0
                            && libc::mount(own, system, null(), libc::MS_BIND, null()) == 0;
                        is_done.then_some(()).ok_or_else(io::Error::last_os_error)
                    })
                };
            });
        },
        |loader| {
            agree(loader, "level", loader.open("libvalue.so").call("value"));
            // This cache lacks it, so it comes from a default directory.
            assert!(
                loader
                    .open("libpcprofile.so")
                    .find("__cyg_profile_func_enter")
                    .is_some()
            );
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn every_name_in_the_systems_cache_leads_to_the_file_that_ldconfig_lists() {
    use sograft::{Event, Rule};
    let listing = common::run(std::process::Command::new("/sbin/ldconfig").arg("-p")).success();
    let entries: Vec<_> = (listing.stdout.lines())
        .filter_map(|line| line.trim().split_once(" (libc6,x86-64"))
        .map(|(name, rest)| (name, rest.split_once(" => ").unwrap().1))
        .collect();
    let (sender, receiver) = std::sync::mpsc::channel();
    let options = Options::new().no_load(true).ignore_environment(true);
    let options = options.observer(move |event| {
        if let Event::Tried { path, rule, .. } = event {
            let path = String::from_utf8(path.to_vec()).unwrap();
            sender.send((path, *rule)).unwrap();
        }
    });
    let mut compared = 0;
    for &(name, _) in &entries {
        _ = options.dry_run(name);
        // What the process already has, and glibc's own parts, are not searched for.
        if let Some((path, rule)) = receiver.try_iter().last()
            && rule != Rule::Runtime
        {
            assert!(
                rule == Rule::Cache && entries.contains(&(name, &path)),
                "{name}: {path}"
            );
            compared += 1;
        }
    }
    assert!(compared > 0 && compared + 20 > entries.len(), "{compared}");
}

#[test]
fn nodefaultlib_keeps_a_library_out_of_the_systems_directories() {
    on_both_loaders(
        |stage| {
            stage.c("libplain.so", "", &["-l:libpcprofile.so"]);
            stage.c(
                "libshy.so",
                "",
                &["-l:libpcprofile.so", "-Wl,-z,nodefaultlib"],
            );
        },
        |loader| {
            drop(loader.open("./libplain.so"));
            loader.refuses("./libshy.so", "libpcprofile.so");
        },
    );
}

#[test]
fn files_for_another_machine_are_skipped_and_broken_ones_are_not() {
    on_both_loaders(
        |stage| {
            three_values(stage);
            // EI_CLASS becomes 32-bit, and e_machine S/390.
            for (name, offset, byte) in [("one/libvalue.so", 4, 1), ("two/libvalue.so", 18, 22)] {
                let mut bytes = fs::read(stage.join(name)).unwrap();
                bytes[offset] = byte;
                stage.write(name, bytes);
            }
            stage.write("text/libvalue.so", "not a library\n".repeat(100));
            for (name, path) in [
                ("libskip.so", "one:two:three"),
                ("libstop.so", "text:three"),
            ] {
                stage.asker(name, &["-Lthree", "-lvalue", &format!("-Wl,-rpath,{path}")]);
            }
        },
        |loader| {
            assert_eq!(loader.open("./libskip.so").call("ask"), 3);
            loader.refuses("./libstop.so", "text/libvalue.so");
        },
    );
}

#[test]
fn one_file_is_loaded_once_under_all_its_names() {
    on_both_loaders(
        |stage| {
            let file = stage.value("libvalue.so", 1, &[]);
            symlink(&file, stage.join("libsoft.so")).unwrap();
            fs::hard_link(&file, stage.join("libhard.so")).unwrap();
            fs::copy(&file, stage.join("libcopy.so")).unwrap();
        },
        |loader| {
            let first = loader.open("./libvalue.so");
            for name in ["./libsoft.so", "./libhard.so", ".//./libvalue.so"] {
                assert_eq!(loader.open(name).at("value"), first.at("value"), "{name}");
            }
            assert_ne!(loader.open("./libcopy.so").at("value"), first.at("value"));
        },
    );
}

#[test]
fn loaded_library_answers_to_its_soname_and_not_to_its_file_name() {
    on_both_loaders(
        |stage| {
            stage.value("one/libvalue.so", 1, &["-Wl,-soname,libvalue.so.1"]);
            stage.value("two/libother.so", 2, &["-Wl,-soname,libvalue.so.1"]);
            asker(stage, "libask.so", RUNPATH, "$ORIGIN/absent");
        },
        |loader| {
            let _second = loader.open("two/libother.so");
            assert_eq!(loader.open("./libask.so").call("ask"), 2);
            loader.refuses("libother.so", "libother.so");
            // A path means that file, whatever its SONAME.
            let first = loader.open("one/libvalue.so");
            assert_eq!(first.call("value"), 1);
            assert_eq!(loader.open("libvalue.so.1").call("value"), 2);
        },
    );
}
