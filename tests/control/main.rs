//! What a host can decide about a plugin: its source, search, imports, libraries and namespace.

#[path = "../common/mod.rs"]
mod common;

mod callbacks;
mod dry_run;
mod examples;
mod namespaces;
// An emulator has to generate code itself.
#[cfg(target_arch = "x86_64")]
mod no_new_code;
mod policy;
mod sources;

/// Builds `libopener.so`, which makes `dl*` calls on request.
fn opener(stage: &common::stage::Stage) {
    stage.compile("libopener.so", common::fixture("control/opener.c"), &[]);
}
