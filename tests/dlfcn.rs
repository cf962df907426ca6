//! What loaded code can ask of its loader, with the system loader as the oracle.
//!
//! A test builds some libraries and runs one function of a file in `fixtures/dlfcn`.

mod common;

use std::fs;

use common::{Finished, Host, Scratch, TLS_DIALECTS, fixture};

const ORIGIN: &str = "-Wl,-rpath,$ORIGIN";
const USER: &str = "int number(void); int use(void) { return number(); }";

struct Stage {
    host: Host,
    scratch: Scratch,
}

impl Stage {
    fn new(host: Host) -> Stage {
        let scratch = Scratch::new();
        Stage { host, scratch }
    }

    /// A stage with `libone.so`, `libtwo.so`, and `libthree.so`, which needs `libone.so`.
    fn numbered(host: Host) -> Stage {
        Stage::new(host)
            .number("libone.so", 1, &["-Wl,-soname,libone.so"])
            .number("libtwo.so", 2, &[])
            .number("libthree.so", 3, &["-lone", ORIGIN])
    }

    fn number(self, name: &str, number: u8, flags: &[&str]) -> Stage {
        let number = format!("-DNUMBER={number}");
        self.file(name, "numbered.c", &[&[number.as_str()], flags].concat())
    }

    fn file(self, name: &str, source: &str, flags: &[&str]) -> Stage {
        let source = fixture("dlfcn").join(source);
        self.scratch.compile(name, source, flags);
        self
    }

    fn text(self, name: &str, source: &str, flags: &[&str]) -> Stage {
        self.scratch.c(name, source, flags);
        self
    }

    fn run(self, source: &str, scenario: &str) -> Finished {
        let stage = self.file("main.so", source, &[&format!("-DSCENARIO={scenario}")]);
        common::run(&mut stage.host.run_command(&stage.scratch.join("main.so")))
    }

    fn passes(self, source: &str, scenario: &str) {
        assert_eq!(self.run(source, scenario).success().stdout, "passed\n");
    }
}

fn tls_models_share_variables_that_are_fresh_after_reload(host: Host) {
    // The owner's static variable makes "global" use the local-dynamic model too. Local-exec is
    // the host's own model: linkers refuse it in a shared object.
    let models = [
        ("global", TLS_DIALECTS[0]),
        ("initial", "-ftls-model=initial-exec"),
        ("descriptor", TLS_DIALECTS[TLS_DIALECTS.len() - 1]),
    ];
    // glibc aligns static TLS to only 32 bytes on other CPUs, and refuses one that needs more.
    let align = match host == Host::System && !cfg!(target_arch = "x86_64") {
        true => "-DALIGN=32",
        false => "-DALIGN=64",
    };
    let mut stage = Stage::new(host);
    for (owner, flag) in models {
        stage = stage.file(
            &format!("{owner}/libowner.so"),
            "tls_owner.c",
            &[flag, align],
        );
        for (client, flag) in models {
            let flags = [flag, "-L", owner, "-lowner", ORIGIN];
            stage = stage.file(&format!("{owner}/{client}.so"), "tls_client.c", &flags);
        }
    }
    stage.passes("tls.c", "models");
}

fn in_each_dialect(host: Host, scenario: &str) {
    for &dialect in TLS_DIALECTS {
        let stage = Stage::new(host).number("libone.so", 1, &[dialect]);
        stage.passes("tls.c", scenario);
    }
}

fn tls_works_first_in_a_signal_handler(host: Host) {
    in_each_dialect(host, "first_access_in_signal_handler");
}

fn tls_outlives_key_destructors(host: Host) {
    in_each_dialect(host, "key_destructors");
}

fn tls_blocks_stay_put_as_modules_are_added(host: Host) {
    let stage = Stage::new(host).number("libone.so", 1, &[]);
    for copy in 0..100 {
        let to = stage.scratch.join(&format!("copy{copy}.so"));
        fs::copy(stage.scratch.join("libone.so"), to).unwrap();
    }
    stage.passes("tls.c", "many_modules");
}

const LARGE: &str = "__thread char large[1 << 20]; char *large_address(void) { return large; }";

fn tls_blocks_are_freed_with_threads_and_libraries(host: Host) {
    let stage = Stage::new(host).text("large.so", LARGE, &[]);
    stage.passes("tls.c", "blocks_are_freed");
}

fn static_tls_running_out_is_a_clean_error(host: Host) {
    let initial_exec = ["-ftls-model=initial-exec"];
    let stage = Stage::new(host).text("large.so", LARGE, &initial_exec);
    let stage = stage.number("libone.so", 1, &initial_exec);
    let output = stage.run("tls.c", "arena_runs_out").success().stdout;
    let cause = match host {
        Host::System => "static TLS",
        _ => "SOGRAFT_STATIC_TLS",
    };
    assert!(
        output.contains(cause) && output.contains("large.so"),
        "{output}"
    );
}

fn with_cleanup(host: Host, flag: &str, scenario: &str) {
    let stage = Stage::new(host).file("cleanup.so", "cleanup.c", &[flag]);
    stage.passes("unwind.c", scenario);
}

fn pthread_exit_runs_landing_pads(host: Host) {
    with_cleanup(host, "-fexceptions", "thread_exit");
}

fn pthread_exit_runs_registered_handlers(host: Host) {
    with_cleanup(host, "-fno-exceptions", "thread_exit");
}

fn cancellation_runs_landing_pads(host: Host) {
    with_cleanup(host, "-fexceptions", "cancellation");
}

fn cancellation_runs_registered_handlers(host: Host) {
    with_cleanup(host, "-fno-exceptions", "cancellation");
}

fn origin_in_a_name_is_the_callers_directory(host: Host) {
    Stage::new(host)
        .number("libone.so", 1, &[])
        .number("nested/libnested.so", 4, &[])
        .number("nested/libone.so", 5, &[])
        .passes("scopes.c", "origin_is_the_callers");
}

fn dlvsym_finds_only_the_version_named(host: Host) {
    let stage = Stage::new(host);
    stage.scratch.write("map", "V1 { global: *; };");
    let stage = stage.number("versioned.so", 1, &["-Wl,--version-script=map"]);
    stage.passes("scopes.c", "versions");
}

fn lazy_binding_keeps_every_argument(host: Host) {
    let mut stage = Stage::new(host).file("width16.so", "arguments.c", &["-DWIDTH=16"]);
    if cfg!(target_arch = "x86_64") {
        stage = stage
            .file("width32.so", "arguments.c", &["-DWIDTH=32", "-mavx"])
            .file("width64.so", "arguments.c", &["-DWIDTH=64", "-mavx512f"]);
    }
    stage.passes("lazy.c", "registers");
}

/// A stage where `user.so` calls `number` without naming a library that has it.
fn with_user(host: Host) -> Stage {
    let stage = Stage::new(host).number("libtwo.so", 2, &[]);
    stage.text("user.so", USER, &["-Wl,-z,lazy"])
}

fn lazy_call_to_nothing_ends_the_process_with_the_name(host: Host) {
    let finished = with_user(host).run("lazy.c", "no_provider");
    let is_named = finished.stderr.contains("number") && finished.stderr.contains("user.so");
    assert!(is_named, "{finished:?}");
    finished.exited_with(127);
}

/// Puts addends where `ld -z mark-plt` does, which came with binutils 2.42.
#[cfg(target_arch = "x86_64")]
fn addends_of_got_entries_are_ignored(host: Host) {
    use goblin::elf::{Elf, reloc};
    let stage = Stage::new(host).number("libone.so", 1, &["-Wl,-z,lazy"]);
    let path = stage.scratch.join("libone.so");
    let original = fs::read(&path).unwrap();
    let (mut changed, mut kinds) = (original.clone(), Vec::new());
    let sections = Elf::parse(&original).unwrap().section_headers;
    for section in sections.iter().filter(|it| it.is_relocation()) {
        for entry in changed[section.file_range().unwrap()].chunks_mut(24) {
            if let reloc::R_X86_64_GLOB_DAT | reloc::R_X86_64_JUMP_SLOT = entry[8].into() {
                entry[16..].copy_from_slice(&0x1020_u64.to_le_bytes());
                kinds.push(entry[8]);
            }
        }
    }
    assert_ne!(kinds.first(), kinds.last());
    fs::write(path, changed).unwrap();
    stage.passes("lazy.c", "both_ways_agree");
}

/// What the handlers of `libtop.so` and of its dependency `libbase.so` print, line by line.
fn handler_events(host: Host, scenario: &str) -> String {
    let finished = Stage::new(host)
        .file("libbase.so", "handlers.c", &["-DNAME=\"base\""])
        .file(
            "libtop.so",
            "handlers.c",
            &["-DNAME=\"top\"", "-lbase", ORIGIN],
        )
        .run("unload.c", scenario);
    finished.success().stdout.trim_end().replace('\n', ", ")
}

fn closing_runs_exit_handlers_and_drops_fork_handlers(host: Host) {
    assert_eq!(
        handler_events(host, "handlers_after_close"),
        "base prepare, base parent, base destructor, base atexit, closed, passed"
    );
}

fn libraries_open_at_exit_are_finalised_once(host: Host) {
    for scenario in ["open_at_exit", "closed_by_exit_handler"] {
        assert_eq!(
            handler_events(host, scenario),
            "passed, top atexit, base atexit, top destructor, base destructor",
            "{scenario}"
        );
    }
}

fn no_delete_pins_by_flag_and_by_mark(host: Host) {
    Stage::new(host)
        .number("libone.so", 1, &[])
        .number("marked.so", 2, &["-Wl,-z,nodelete"])
        .passes("unload.c", "no_delete");
}

fn unique_symbols_are_shared_and_pin_their_owner(host: Host) {
    // What g++ makes of a static variable in an inline function.
    let source = r#"
        __asm__(".pushsection .data; .globl counter; .type counter, %gnu_unique_object;"
                ".balign 4; counter: .long 0; .size counter, 4; .popsection");
        extern int counter;
        int count(void) { return ++counter; }"#;
    Stage::new(host)
        .text("first.so", source, &[])
        .text("second.so", source, &[])
        .passes("unload.c", "unique_symbols");
}

fn destructor_may_close_another_library(host: Host) {
    let source = r#"
        #include "check.h"
        static void *one;
        __attribute__((constructor)) static void up(void) { one = must_open("./libone.so", RTLD_NOW); }
        __attribute__((destructor)) static void down(void) {
            int (*number)(void) = must_find(one, "number");
            must_close(one);
            expect("call before the outer close has ended", number(), 1);
        }"#;
    Stage::new(host)
        .number("libone.so", 1, &[])
        .text("owner.so", source, &[])
        .passes("unload.c", "close_in_destructor");
}

fn library_opened_during_exit_can_be_closed(host: Host) {
    let source = r#"
        #include "check.h"
        __attribute__((destructor)) static void down(void) {
            must_close(must_open("./libbase.so", RTLD_NOW));
            puts("closed");
        }"#;
    let finished = Stage::new(host)
        .file("libbase.so", "handlers.c", &["-DNAME=\"base\""])
        .text("owner.so", source, &[])
        .run("unload.c", "owner_stays_open");
    assert_eq!(
        finished.success().stdout,
        "passed\nbase destructor\nbase atexit\nclosed\n"
    );
}

#[cfg(target_arch = "x86_64")]
fn library_for_a_higher_isa_level_is_refused(host: Host) {
    // A note with `GNU_PROPERTY_X86_ISA_1_NEEDED`. No CPU has level 5.
    let source = r#"
        __asm__(".pushsection .note.gnu.property, \"a\"; .balign 8; .long 4, 16, 5;"
                ".asciz \"GNU\"; .long 0xc0008002, 4, 1 << (" LEVEL " - 1), 0; .popsection");"#;
    Stage::new(host)
        .text("baseline.so", source, &["-DLEVEL=\"1\""])
        .text("second.so", source, &["-DLEVEL=\"2\""])
        .text("future.so", source, &["-DLEVEL=\"5\""])
        .passes("scopes.c", "isa_levels");
}

fn initfirst_library_is_constructed_before_the_rest(host: Host) {
    let source = r#"
        #include <stdio.h>
        __attribute__((constructor)) static void up(void) { printf("%d ", NUMBER); }"#;
    let finished = Stage::new(host)
        .text("libone.so", source, &["-DNUMBER=1", "-Wl,-z,initfirst"])
        .text("libtwo.so", source, &["-DNUMBER=2"])
        .text(
            "owner.so",
            source,
            &["-DNUMBER=3", "-lone", "-ltwo", ORIGIN],
        )
        .run("unload.c", "owner_stays_open");
    assert_eq!(finished.success().stdout, "1 2 3 passed\n");
}

/// A stage where the constructor of `libslow.so`, which `user.so` needs, waits to be told.
fn with_slow(host: Host) -> Stage {
    Stage::new(host)
        .number("libtwo.so", 2, &[])
        .file("libslow.so", "slow.c", &[])
        .text("user.so", "int unused;", &["-lslow", ORIGIN])
}

/// Defines tests that only run a scenario, and then runs those and the listed ones on each host.
macro_rules! tests {
    ($($name:ident: $stage:path, $file:literal, $scenario:literal;)* [$($(#[$only:meta])? $other:ident),* $(,)?]) => {
        $(fn $name(host: Host) {
            $stage(host).passes($file, $scenario);
        })*
        on_each_host!($($name,)* $($(#[$only])? $other),*);
    };
}

tests! {
    backtrace_crosses_reloaded_libraries: Stage::numbered, "unwind.c", "backtraces";
    only_global_libraries_join_the_default_scope: Stage::numbered, "scopes.c", "local_and_global";
    deep_binding_prefers_own_definitions: Stage::numbered, "scopes.c", "deep_binding";
    rtld_next_starts_after_the_caller: Stage::numbered, "scopes.c", "next_definition";
    opens_are_counted_under_any_name: Stage::numbered, "scopes.c", "counting_and_no_load";
    dlopen_needs_a_binding_mode: Stage::numbered, "scopes.c", "mode_is_required";
    dlopen_found_by_name_is_the_same_loader: Stage::numbered, "scopes.c", "dlopen_found_by_name";
    dlmopen_keeps_copies_apart: Stage::numbered, "scopes.c", "namespaces";
    lookups_raise_no_floating_point_exception: Stage::numbered, "scopes.c", "floating_point_flags";
    dlerror_is_per_thread_and_read_once: Stage::new, "scopes.c", "errors";
    dladdr_names_the_file_and_symbol: Stage::numbered, "inspect.c", "addresses";
    dlinfo_describes_a_handle: Stage::numbered, "inspect.c", "handles";
    dlinfo_lists_the_search_path: Stage::numbered, "inspect.c", "search_path";
    dl_iterate_phdr_follows_loads_and_unloads: Stage::numbered, "inspect.c", "iteration";
    dl_find_object_finds_unwind_tables: Stage::numbered, "inspect.c", "objects";
    lazy_binding_finds_and_holds_a_later_provider: with_user, "lazy.c", "late_provider";
    asking_for_both_binding_modes_is_lazy: with_user, "lazy.c", "both_modes";
    lazy_binding_may_race: with_user, "lazy.c", "racing_first_calls";
    a_binding_holds_its_provider: with_user, "unload.c", "bindings_hold";
    a_default_lookup_holds_its_provider: Stage::numbered, "unload.c", "default_lookups_hold";
    libraries_that_hold_each_other_unload_together: Stage::numbered, "unload.c", "cycles";
    tls_and_dlerror_work_with_no_thread_keys_left: Stage::numbered, "tls.c", "no_keys_left";
    dl_iterate_phdr_callback_may_look_up_beside_another_thread: Stage::new, "threads.c", "lookups_during_iteration";
    second_opener_waits_for_constructors: with_slow, "threads.c", "second_opener";
    child_forked_during_a_constructor_can_load: with_slow, "threads.c", "fork_during_constructor";
    threads_load_and_unload_at_once: Stage::numbered, "threads.c", "concurrent_loads";
    [
        tls_models_share_variables_that_are_fresh_after_reload,
        tls_works_first_in_a_signal_handler,
        tls_outlives_key_destructors,
        tls_blocks_stay_put_as_modules_are_added,
        tls_blocks_are_freed_with_threads_and_libraries,
        static_tls_running_out_is_a_clean_error,
        pthread_exit_runs_landing_pads,
        pthread_exit_runs_registered_handlers,
        cancellation_runs_landing_pads,
        cancellation_runs_registered_handlers,
        origin_in_a_name_is_the_callers_directory,
        dlvsym_finds_only_the_version_named,
        lazy_binding_keeps_every_argument,
        #[cfg(target_arch = "x86_64")]
        addends_of_got_entries_are_ignored,
        lazy_call_to_nothing_ends_the_process_with_the_name,
        closing_runs_exit_handlers_and_drops_fork_handlers,
        libraries_open_at_exit_are_finalised_once,
        no_delete_pins_by_flag_and_by_mark,
        unique_symbols_are_shared_and_pin_their_owner,
        destructor_may_close_another_library,
        initfirst_library_is_constructed_before_the_rest,
        #[cfg(target_arch = "x86_64")]
        library_for_a_higher_isa_level_is_refused,
        library_opened_during_exit_can_be_closed,
    ]
}

/// This has no oracle: glibc's child may inherit a half-made list of libraries.
#[test]
#[ignore = "needs --features cli and the static hosts; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn child_forked_amid_loads_can_load() {
    for host in [Host::Dynamic, Host::StaticGlibc, Host::StaticMusl] {
        Stage::numbered(host).passes("threads.c", "fork_during_churn");
    }
}

#[test]
#[cfg_attr(
    not(feature = "cli"),
    ignore = "needs --features cli; run by scripts/test"
)]
fn dl_iterate_phdr_callbacks_do_not_overlap_beside_ld_so() {
    for host in [Host::System, Host::Dynamic] {
        Stage::new(host).passes("threads.c", "exclusive_iteration");
    }
}

/// The oracle is musl's own loader, running the same function as a program.
#[test]
#[ignore = "needs musl-gcc and the musl target; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn code_built_for_musl_needs_no_binding_mode() {
    use std::process::Command;
    let scratch = Scratch::new();
    for (name, kind) in [("main.so", "-shared"), ("oracle", "-pie")] {
        let mut compiler = Command::new("musl-gcc");
        compiler.args([kind, "-fPIC", "-DSCENARIO=no_mode", "-I"]);
        compiler.args([fixture(""), fixture("dlfcn/musl.c")]);
        common::run_for(compiler.arg("-o").arg(scratch.join(name)), 60).success();
    }
    scratch.c("plain.so", "int number(void) { return 7; }", &["-nostdlib"]);
    let ours = Host::StaticMusl.run_command(&scratch.join("main.so"));
    for mut command in [Command::new(scratch.join("oracle")), ours] {
        let finished = common::run_for(command.current_dir(scratch.path()), 60);
        assert_eq!(finished.success().stdout, "passed\n");
    }
}
