//! Reloading a Rust plugin and its C++ twin leaves memory, mappings and thread keys flat.

#[path = "../../fixtures/unloading/reloader.rs"]
mod reloader;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::common::{Host, Scratch, fixture, in_fresh_process_with, run, run_for};

const PLUGIN: &str = "SOGRAFT_TEST_PLUGIN";

/// `SOGRAFT_RELOADS` chooses a longer run. This many use up musl's keys twice over.
fn rounds() -> usize {
    env::var("SOGRAFT_RELOADS").map_or(300, |text| text.parse().unwrap())
}

fn reload(host: Host, build: fn(&Scratch) -> PathBuf) {
    let again = || reloader::reload(&env::var(PLUGIN).unwrap(), rounds());
    if env::var_os(PLUGIN).is_some() {
        in_fresh_process_with(|_| {}, again);
        return;
    }
    let scratch = Scratch::new();
    let plugin = build(&scratch);
    let finished = match host {
        Host::Dynamic => in_fresh_process_with(|it| _ = it.env(PLUGIN, &plugin), again).unwrap(),
        _ => {
            let program = host.link(&fixture("unloading/reloader.rs"), &scratch);
            run_for(
                Command::new(program).arg(plugin).arg(rounds().to_string()),
                1200,
            )
            .success()
        }
    };
    println!("{host:?}: {}", finished.stderr);
}

fn rust_plugin(host: Host) {
    reload(host, |scratch| {
        let mut rustc = Command::new("rustc");
        rustc
            .arg(fixture("unloading/plugin.rs"))
            .args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols"])
            .args(["-Clink-arg=-Wl,-z,nodelete", "-o"])
            .arg(scratch.join("plugin.so"));
        run(&mut rustc).success();
        scratch.join("plugin.so")
    });
}

fn cxx_plugin(host: Host) {
    reload(host, |scratch| {
        scratch.compile("plugin.so", fixture("unloading/plugin.cc"), &[])
    });
}

crate::on_our_hosts! { rust_plugin, cxx_plugin }
