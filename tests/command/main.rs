//! The `sograft` command, as a user calls it.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod check;
mod inspect;
mod output;
mod running;
mod surveys;

use common::{Finished, Host, Scratch, run};
use serde_json::Value;

fn sograft(scratch: &Scratch, words: &str) -> Finished {
    run(Host::Dynamic
        .command()
        .args(words.split_whitespace())
        .current_dir(scratch.path()))
}

fn json(finished: Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{}", finished.report()))
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| &row[key])
        .collect()
}
