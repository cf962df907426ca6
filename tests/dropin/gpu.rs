//! `examples/static-gpu`: winit and wgpu from static musl.

use std::process::Command;

use crate::common::{repository, run, run_for};
use crate::rust::MUSL;
use crate::{cargo_build, is_static, outside_target};

#[test]
#[ignore = "needs the musl target, Xvfb, xdotool and Mesa; run by scripts/test"]
fn static_musl_draws_a_frame_with_winit_and_wgpu() {
    run_for(&mut cargo_build("examples/static-gpu", MUSL), 1500).success();
    let program = outside_target().join(MUSL).join("debug/static-gpu");
    assert!(is_static(&program));

    let mut script = Command::new(repository("scripts/static-gpu-frame"));
    let lavapipe = "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json";
    let output = run(script.arg(program).env("VK_ICD_FILENAMES", lavapipe)).success();
    for expected in [
        "drawing with llvmpipe",
        "120 0000ff 80 ff0000 120 0000ff",
        "closed by Character(\"q\")",
    ] {
        assert!(output.stdout.contains(expected), "{}", output.report());
    }
}
