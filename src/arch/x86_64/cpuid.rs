//! What CPUID says. Each query traps in a virtual machine, so none runs until it is needed.
#![allow(
    unused_unsafe,
    reason = "`__cpuid_count` is unsafe only in older compilers"
)]

use core::arch::x86_64::{__cpuid_count, _xgetbv, CpuidResult};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn cpuid(leaf: u32, subleaf: u32) -> CpuidResult {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { __cpuid_count(leaf, subleaf) }
}

/// The register sets that the kernel has enabled, or 0 without XSAVE.
fn enabled_state(basic: CpuidResult) -> u64 {
    const OSXSAVE: u32 = 1 << 27;
    if basic.ecx & OSXSAVE == 0 {
        return 0;
    }
    // SAFETY: OSXSAVE says that the instruction is available.
    unsafe { _xgetbv(0) }
}

/// The XSAVE mask that covers every register our own code might change, and the bytes it needs.
/// The mask is 0 where only FXSAVE exists.
pub fn save_area() -> (u32, usize) {
    // x87, SSE, AVX, the three AVX-512 sets and APX. Nothing here touches the 8 KiB of AMX tiles.
    const WANTED: u64 = 0b1110_0111 | 1 << 19;
    const LEGACY_AND_HEADER: u32 = 576;
    let mask = (enabled_state(cpuid(1, 0)) & WANTED) as u32;
    let sets = (2..32)
        .filter(|set| mask >> set & 1 != 0)
        .map(|set| cpuid(0xd, set));
    let size = sets
        .map(|set| set.ebx + set.eax)
        .fold(LEGACY_AND_HEADER, u32::max);
    (mask, size as usize)
}

/// The psABI's microarchitecture level, from 1 to 4.
pub fn level() -> usize {
    static LEVEL: AtomicUsize = AtomicUsize::new(0);
    if LEVEL.load(Relaxed) == 0 {
        LEVEL.store(measure_level(), Relaxed);
    }
    LEVEL.load(Relaxed)
}

fn measure_level() -> usize {
    let has = |register: u32, bits: &[u32]| bits.iter().all(|bit| register >> bit & 1 != 0);
    let (basic, extended) = (cpuid(1, 0), cpuid(0x8000_0001, 0));
    // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; LAHF.
    if !(has(basic.ecx, &[0, 9, 13, 19, 20, 23]) && has(extended.ecx, &[0])) {
        return 1;
    }
    let state = enabled_state(basic) as u32;
    // FMA, MOVBE, AVX, F16C; LZCNT; then BMI1, AVX2, BMI2.
    if !(has(basic.ecx, &[12, 22, 28, 29]) && has(extended.ecx, &[5]) && has(state, &[1, 2])) {
        return 2;
    }
    let newer = cpuid(7, 0).ebx;
    if !has(newer, &[3, 5, 8]) {
        return 2;
    }
    // AVX-512 F, DQ, CD, BW, VL.
    if has(newer, &[16, 17, 28, 30, 31]) && has(state, &[5, 6, 7]) {
        4
    } else {
        3
    }
}

/// The `glibc-hwcaps` subdirectories that this CPU can use, best first.
pub fn hwcaps_directories() -> &'static [&'static str] {
    &["x86-64-v4", "x86-64-v3", "x86-64-v2"][4 - level()..]
}

/// Whether the CPU has each level in a file's `GNU_PROPERTY_X86_ISA_1_NEEDED`, one bit for each.
pub fn has_levels(needed: u32) -> bool {
    needed <= 1 || needed >> level() == 0
}

/// What `$PLATFORM` may stand for, best first. glibc renames recent Intel CPUs.
pub fn platforms() -> &'static [&'static str] {
    let is_intel = cpuid(0, 0).ebx == u32::from_le_bytes(*b"Genu");
    if is_intel && level() >= 3 {
        &["haswell", "x86_64"]
    } else {
        &["x86_64"]
    }
}
