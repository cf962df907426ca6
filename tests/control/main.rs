//! What a host can decide about a plugin: its source, its search, its imports and its libraries.

#[path = "../common/mod.rs"]
mod common;

mod dry_run;
mod examples;
mod policy;
mod sources;

/// Builds `libopener.so`, which makes `dl*` calls on request.
fn opener(stage: &common::stage::Stage) {
    stage.compile("libopener.so", common::fixture("control/opener.c"), &[]);
}
