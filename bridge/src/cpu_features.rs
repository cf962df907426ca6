//! The CPU's features, which are all that the machine's `libm.so.6` and `libmvec.so.1` ask of ld.so,
//! and what libc has made of them.

#![forbid(unsafe_code)]

use core::sync::atomic::AtomicU32;

use super::export::Adapter;
use super::version::Audience;

/// Stands for ld.so's private state, whose layout changes with each release. All zeros reads as a
/// CPU with no optional features in every one, so the libraries pick their plainest code.
static LOADER_STATE: [AtomicU32; 512] = [const { AtomicU32::new(0) }; 512];

pub(super) const EXPORTS: &[Adapter] = &[
    Adapter::new(
        "_rtld_global_ro",
        Audience::Private,
        (&raw const LOADER_STATE).cast(),
    ),
    Adapter::new(
        "__libc_ifunc_impl_list",
        Audience::Private,
        variants_of as _,
    ),
];

/// How many variants of a function can be had one by one. The bridge offers only the one in use, and
/// a glibc without variants says so in the same way.
extern "C" fn variants_of(_name: usize, _list: usize, _room: usize) -> usize {
    0
}

/// Puts the CPU's features where the machine's glibc looks for them. False if that is not known.
///
/// `read` gives the link-time address and the bytes of a symbol in the machine's ld.so.
#[cfg(target_arch = "x86_64")]
pub fn describe_cpu(read: &impl Fn(&[u8]) -> Option<(usize, Vec<u8>)>) -> bool {
    use core::sync::atomic::Ordering::Relaxed;
    use std::arch::is_x86_feature_detected as has;
    // `struct cpu_features`, since glibc 2.33: five words about the model, then for each CPUID leaf
    // its four registers, and the same again with only the usable features.
    const LEAF_1_ECX: usize = 5 + 4 + 2;
    const LEAF_7_EBX: usize = 5 + 8 + 4 + 1;
    let words = features_offset(read).and_then(|at| LOADER_STATE.get(at / 4..)?.get(..=LEAF_7_EBX));
    let Some(words) = words else {
        return false;
    };
    for (word, bit, is_usable) in [
        (LEAF_1_ECX, 12, has!("fma")),
        (LEAF_1_ECX, 19, has!("sse4.1")),
        (LEAF_1_ECX, 28, has!("avx")),
        (LEAF_7_EBX, 5, has!("avx2")),
        (LEAF_7_EBX, 16, has!("avx512f")),
        (LEAF_7_EBX, 17, has!("avx512dq")),
    ] {
        words[word].fetch_or(u32::from(is_usable) << bit, Relaxed);
    }
    true
}

/// From 2.33 ld.so has a function that only returns the features' address, in one instruction.
#[cfg(target_arch = "x86_64")]
fn features_offset(read: &impl Fn(&[u8]) -> Option<(usize, Vec<u8>)>) -> Option<usize> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    let (function, code) = read(b"_dl_x86_get_cpu_features")?;
    // `lea rax, [rip + distance]`, perhaps inside a frame: `push rbp` before it.
    let start = if code.starts_with(&ENDBR64) { 4 } else { 0 };
    let start = start + usize::from(code.get(start) == Some(&0x55));
    let distance = code
        .get(start..)?
        .strip_prefix(&[0x48, 0x8d, 0x05])?
        .first_chunk()?;
    let features =
        (function + start + 7).checked_add_signed(i32::from_le_bytes(*distance) as isize)?;
    features.checked_sub(read(b"_rtld_global_ro")?.0)
}

/// The machine's libm chooses no code by the CPU here, so there is nothing to describe.
#[cfg(not(target_arch = "x86_64"))]
pub fn describe_cpu(_read: &impl Fn(&[u8]) -> Option<(usize, Vec<u8>)>) -> bool {
    true
}
