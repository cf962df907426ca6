//! What is particular to AArch64, and its real libm.
#![cfg(target_arch = "aarch64")]

mod common;

use std::path::{Path, PathBuf};

use common::{Finished, Host, Scratch, fixture, is_emulated, run};

const PADS: &str = "-mbranch-protection=bti";

fn scenario(scratch: &Scratch, name: &str) -> PathBuf {
    let define = format!("-DSCENARIO={name}");
    scratch.compile("main.so", fixture("aarch64/cpu.c"), &[&define])
}

fn passes(host: Host, library: &Path, environment: &[(&str, &str)]) -> Finished {
    let mut command = host.run_command(library);
    let finished = run(command.envs(environment.iter().copied())).success();
    assert_eq!(finished.stdout, "passed\n");
    finished
}

/// Debian's start files have no landing pads, and would cost a file its mark.
fn guarded(scratch: &Scratch, name: &str, flags: &[&str]) {
    let flags = [&["-nostartfiles"], flags].concat();
    scratch.compile(name, fixture("aarch64/guarded.c"), &flags);
}

fn with_registers() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("registers.so", fixture("aarch64/registers.S"), &[]);
    scratch
}

fn tls_descriptors_keep_every_register(host: Host) {
    let scratch = with_registers();
    // Without spare static TLS, glibc takes its allocating path too.
    let tunable = ("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=0");
    passes(host, &scenario(&scratch, "descriptors"), &[tunable]);
}

fn lazy_binding_keeps_arguments_and_binds_variant_calls_at_once(host: Host) {
    let scratch = with_registers();
    let caller = "void missing(void); void caller(void) { missing(); }";
    scratch.c("ordinary.so", caller, &[]);
    let marked = format!("__attribute__((aarch64_vector_pcs)) {caller}");
    scratch.c("variant.so", &marked, &[]);
    passes(host, &scenario(&scratch, "lazy_calls"), &[]);
}

fn ifunc_resolvers_are_given_the_hwcaps(host: Host) {
    passes(host, &scenario(&Scratch::new(), "ifunc_arguments"), &[]);
}

fn bti_guards_marked_libraries_where_the_cpu_has_it(host: Host) {
    let scratch = Scratch::new();
    guarded(&scratch, "unmarked.so", &["-mbranch-protection=none"]);
    guarded(&scratch, "marked.so", &[PADS]);
    let main = scenario(&scratch, "branch_targets");
    for (cpu, verdict) in [("max", "BTI enforced"), ("cortex-a53", "BTI absent")] {
        let finished = passes(host, &main, &[("QEMU_CPU", cpu)]);
        assert!(!is_emulated() || finished.stderr.contains(verdict));
    }
}

fn bti_outlasts_text_relocation(host: Host) {
    let scratch = Scratch::new();
    guarded(&scratch, "marked.so", &[PADS, "-DTEXT_RELOCATION"]);
    // glibc relocates such a file, but leaves it unguarded.
    let name = match host {
        Host::System => "plugin_works",
        _ => "branch_targets_after_text_relocation",
    };
    std::fs::copy(scratch.join("marked.so"), scratch.join("plugin.so")).unwrap();
    passes(host, &scenario(&scratch, name), &[]);
}

fn libraries_load_with_each_page_size(host: Host) {
    let scratch = Scratch::new();
    let main = scenario(&scratch, "plugin_works");
    // glibc cannot load a file that was linked for smaller pages than the kernel's.
    let limits = ["65536", "4096"];
    for limit in &limits[..if host == Host::System { 1 } else { 2 }] {
        let limit = format!("-Wl,-z,max-page-size={limit}");
        guarded(&scratch, "plugin.so", &[PADS, &limit]);
        for size in ["4096", "16384", "65536"] {
            // With large pages, qemu 7.2's default CPU faults on the tail of ld.so's last page.
            let machine = [("QEMU_PAGESIZE", size), ("QEMU_CPU", "cortex-a53")];
            let finished = passes(host, &main, &machine);
            assert!(!is_emulated() || finished.stderr == format!("page size {size}\n"));
        }
    }
}

fn a_gap_in_the_program_belongs_to_no_module(host: Host) {
    passes(host, &scenario(&Scratch::new(), "program_gap"), &[]);
}

fn libm_sets_each_threads_errno(host: Host) {
    let flags = ["-DSCENARIO=errors", "-lm"];
    let main = Scratch::new().compile("main.so", fixture("aarch64/math.c"), &flags);
    passes(host, &main, &[]);
}

on_each_host! {
    tls_descriptors_keep_every_register,
    lazy_binding_keeps_arguments_and_binds_variant_calls_at_once,
    ifunc_resolvers_are_given_the_hwcaps,
    bti_guards_marked_libraries_where_the_cpu_has_it,
    bti_outlasts_text_relocation,
    libraries_load_with_each_page_size,
    a_gap_in_the_program_belongs_to_no_module,
    libm_sets_each_threads_errno,
}

#[test]
#[cfg_attr(
    not(feature = "cli"),
    ignore = "needs --features cli; run by scripts/test"
)]
fn entries_and_thunks_start_with_landing_pads() {
    let main = scenario(&with_registers(), "landing_pads");
    passes(Host::Dynamic, &main, &[]);
}

#[test]
#[ignore = "needs lld and mold; run by scripts/test"]
fn packed_relocations_and_other_linkers_plts_work() {
    let scratch = Scratch::new();
    let main = scenario(&scratch, "plugin_works");
    for linker in ["-fuse-ld=lld", "-fuse-ld=mold"] {
        guarded(
            &scratch,
            "plugin.so",
            &[PADS, linker, "-Wl,--pack-dyn-relocs=relr"],
        );
        passes(Host::Dynamic, &main, &[]);
    }
}
