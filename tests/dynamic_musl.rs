//! A program that musl's own loader starts, as on Alpine, with libraries that `musl-gcc` builds.
#![cfg(target_arch = "x86_64")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use common::{Finished, Scratch, fixture, repository, run, run_for};

const TARGET: &str = "x86_64-unknown-linux-musl";
const DYNAMIC: &str = "-Ctarget-feature=-crt-static";
const LOADER: &str = "/lib/ld-musl-x86_64.so.1";

/// The directory of the command and the library.
fn built() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("dynamic-musl");
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(repository(""))
            .env("RUSTFLAGS", DYNAMIC)
            .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_LINKER", "musl-gcc")
            .args(["build", "--features", "cli", "--lib", "--bins"])
            .args(["--target", TARGET, "--target-dir"])
            .arg(&directory);
        run_for(&mut cargo, 1200).success();
        directory.join(TARGET).join("debug")
    })
}

/// Runs a script in which `gcc` and `g++` build for musl, `so` and `soxx` make a shared object with
/// them, and `$F` is `fixtures`.
fn build(scratch: &Scratch, script: &str) {
    let path = std::env::var("PATH").unwrap();
    let functions = r#"so() { gcc -O1 -fPIC -shared -L. -Wl,-rpath,'$ORIGIN' -o "$@"; }
        soxx() { g++ -O1 -fPIC -shared -o "$@"; }"#;
    let mut shell = Command::new("sh");
    shell
        .args(["-euc", &format!("{functions}\n{script}")])
        .env("PATH", format!("{}:{path}", fixture("musl").display()))
        .envs([("F", fixture("")), ("CPATH", fixture(""))]);
    run(shell.current_dir(scratch.path())).success();
}

fn start(scratch: &Scratch, program: impl AsRef<Path>, arguments: &[&str]) -> Finished {
    let mut command = Command::new(program.as_ref());
    command.env_remove("LD_LIBRARY_PATH").args(arguments);
    run_for(command.current_dir(scratch.path()), 60)
}

fn sograft(scratch: &Scratch, arguments: &[&str]) -> Finished {
    start(scratch, built().join("sograft"), arguments)
}

fn passes(scratch: &Scratch, script: &str) {
    build(scratch, script);
    sograft(scratch, &["run", "./main.so"]).success();
}

fn case(area: &str, name: &str) {
    let scratch = Scratch::new();
    let folder = format!("$F/cases/{area}/{}", name.replace('_', "-"));
    passes(&scratch, &format!("cp {folder}/* . && sh build"));
}

/// The others need glibc's headers, the whole C++ library, or glibc's rules of search.
macro_rules! cases {
    ($($area:literal: $($case:ident)*;)*) => {$($(
        #[test]
        #[ignore = "needs the musl target, musl-gcc, lld, mold and patchelf; run by scripts/test"]
        fn $case() {
            case($area, stringify!($case));
        }
    )*)*};
}

cases! {
    "core": constructor_order constructor_waits_for_thread failed_open_leaves_nothing hot_reload
        ifunc_resolver_calls_import noload_promotes_to_global open_from_constructor
        packed_relative_relocations patchelf_rewritten rtld_next_chain segment_aligned_2mib
        static_tls_earlier_threads static_tls_large thread_local_destructor_after_close
        tlsdesc_keeps_registers version_default_and_hidden;
    "loader": cycle_through_root_keeps_order dlerror_names_linker_script vdso_by_name;
    "concurrency": constructors_exclude_each_other exit_during_constructor
        fork_handler_after_close lookup_after_fork_during_walk set_ids_during_fork;
    "unloading": key_destructor_after_close stale_handle_refused thread_keys_after_reload;
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn the_command_needs_musl_alone_and_runs_under_its_loader() {
    let command = built().join("sograft");
    let bytes = fs::read(&command).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    assert_eq!(elf.interpreter, Some(LOADER));
    assert_eq!(elf.libraries, ["libc.so"]);

    let scratch = Scratch::new();
    build(
        &scratch,
        "mkdir dir; echo 'int main() { return 7; }' | so dir/libseven.so -xc -",
    );
    let command = command.to_str().unwrap();
    let arguments = ["--library-path=dir", command, "run", "libseven.so"];
    start(&scratch, LOADER, &arguments).exited_with(7);
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn tls_works_in_every_pair_of_models() {
    let script = r#"
        models="global=-mtls-dialect=gnu initial=-ftls-model=initial-exec descriptor=-mtls-dialect=gnu2"
        for owner in $models; do
            home=${owner%%=*}
            mkdir $home
            so $home/libowner.so $F/dlfcn/tls_owner.c ${owner#*=} -DALIGN=64
            for client in $models; do
                so $home/${client%%=*}.so $F/dlfcn/tls_client.c ${client#*=} -L$home -lowner
            done
        done
        so main.so $F/dlfcn/tls.c -DSCENARIO=models"#;
    passes(&Scratch::new(), script);
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn what_musl_has_opened_is_shared() {
    let script = format!(
        r#"echo '__thread int number = 7; void plain(void) {{}}' | so libowner.so -xc -
        echo 'extern __thread int number; int next_number(void) {{ return ++number; }}' | so user.so -xc -
        echo 'int absent(void); int use(void) {{ return absent(); }}' |
            so unresolved.so -xc - -Wl,--no-as-needed -lowner
        offset() {{ nm -D {LOADER} | sed -n "s/ . $1\$//p"; }}
        so main.so $F/musl/host_modules.c -DFROM_GETPID="(0x$(offset dlopen) - 0x$(offset getpid))""#
    );
    passes(&Scratch::new(), &script);
}

#[test]
#[ignore = "needs the musl target, musl-gcc and g++; run by scripts/test"]
fn exceptions_work_with_a_private_unwinder_and_with_the_hosts() {
    let scratch = Scratch::new();
    passes(&scratch, "soxx main.so $F/musl/thrower.cc -DTHROUGH_LIBC=0");
    let imported = "soxx main.so $F/musl/thrower.cc -DTHROUGH_LIBC=1 -nodefaultlibs -lc
        nm -D main.so | grep -q 'U _Unwind_RaiseException'";
    passes(&scratch, imported);
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn a_panic_passes_through_a_library() {
    let scratch = Scratch::new();
    let relay = "int cleaned; static void clean(int *it) { cleaned = *it; }
        void relay(void (*call)(void)) { __attribute__((cleanup(clean))) int it = 5; call(); }";
    scratch.write("relay.c", relay);
    let script = format!(
        "so relay.so relay.c -fexceptions
        cd {}
        rustc $F/musl/panics.rs -o $OLDPWD/panics --edition=2024 --target {TARGET} {DYNAMIC} \
            -Clinker=musl-gcc --extern sograft=libsograft.rlib -Ldeps -L../../debug/deps \
            -L$(dirname $(ls build/*/out/libgcc_s.a | head -n 1))",
        built().display()
    );
    build(&scratch, &script);
    let finished = start(&scratch, scratch.join("panics"), &[]).success();
    assert_eq!(finished.stdout, "caught Some(7), cleaned 5\n");
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn a_library_for_glibc_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    scratch.c(
        "main.so",
        "int puts(const char *); int main() { puts(\"ran\"); }",
        &[],
    );
    let finished = sograft(&scratch, &["load", "./main.so"]).exited_with(1);
    assert!(
        finished.stderr.contains("needs glibc"),
        "{}",
        finished.stderr
    );
}

#[test]
#[ignore = "needs the musl target, musl-gcc and gdb; run by scripts/test"]
fn gdb_stops_in_a_loaded_library() {
    let scratch = Scratch::new();
    build(
        &scratch,
        "echo 'void marker(void) {} int main() { marker(); }' | so main.so -g -O0 -xc -",
    );
    let command = built().join("sograft");
    let arguments = [
        &["-batch", "-nx", "-ex", "set breakpoint pending on"][..],
        &["-ex", "break marker", "-ex", "run", "--args"],
        &[command.to_str().unwrap(), "run", "./main.so"],
    ];
    let output = start(&scratch, "gdb", &arguments.concat()).stdout;
    assert!(output.contains("Breakpoint 1, marker ()"), "{output}");
}
