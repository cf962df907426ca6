//! What glibc offers on x86-64 alone: protection keys, the CPU's features, and `gprof`'s hook.

use core::arch::x86_64::__cpuid_count;
use core::arch::{asm, naked_asm};
use core::ffi::c_int;
use std::is_x86_feature_detected;
use std::sync::LazyLock;

use crate::errno::fail;

exports! { pkey_get pkey_set __x86_get_cpuid_feature_leaf modify_ldt mcount __fentry__; __fpu_control }

/// `PTHREAD_STACK_MIN`.
pub(in crate::musl) const SMALLEST_STACK: usize = 16 << 10;
/// `MINSIGSTKSZ`.
pub(in crate::musl) const SMALLEST_SIGNAL_STACK: i64 = 2048;
/// The TLS vector and the stack's canary are at the start of musl's record of a thread, a word each.
pub(in crate::musl) const WORDS_AT_THREAD_POINTER: usize = 1;
/// The type of the session and the time in a login record.
pub(in crate::musl) type LoginWord = i32;

/// What the machine's character sets import from ld.so.
pub(in crate::musl) const PRIVATE: &[crate::export::Adapter] = &[];

system_calls! {
    modify_ldt = libc::SYS_modify_ldt,
}

/// The x87's control word at start-up.
static __fpu_control: u16 = 0x37f;

/// Code built with `-pg` calls this from each function, and it must keep every register. glibc's
/// too records nothing unless the program was linked for profiling.
#[unsafe(naked)]
unsafe extern "C" fn mcount() {
    naked_asm!("ret")
}

use mcount as __fentry__;

/// The thread's rights, two bits for each of 16 keys. The CPU must have protection keys.
unsafe fn key_rights() -> u32 {
    let rights;
    asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _, options(nomem, nostack));
    rights
}

unsafe extern "C" fn pkey_get(key: c_int) -> c_int {
    if !(0..16).contains(&key) {
        return fail(libc::EINVAL, -1);
    }
    (key_rights() >> (2 * key) & 3) as c_int
}

unsafe extern "C" fn pkey_set(key: c_int, rights: u32) -> c_int {
    if !(0..16).contains(&key) || rights > 3 {
        return fail(libc::EINVAL, -1);
    }
    let all = key_rights() & !(3 << (2 * key)) | rights << (2 * key);
    asm!("wrpkru", in("eax") all, in("ecx") 0, in("edx") 0, options(nostack));
    0
}

/// `struct cpuid_feature`: the four registers of a leaf of `cpuid`, then those of their bits whose
/// features a program can use.
#[derive(Default)]
#[repr(C)]
struct Leaf {
    present: [u32; 4],
    usable: [u32; 4],
}

/// The leaves and subleaves, in the order of `<sys/platform/x86.h>`.
const LEAVES: [(u32, u32); 10] = [
    (1, 0),
    (7, 0),
    (0x8000_0001, 0),
    (0xd, 1),
    (0x8000_0007, 0),
    (0x8000_0008, 0),
    (7, 1),
    (0x19, 0),
    (0x14, 0),
    (0x24, 0),
];

/// The features that the standard library can vouch for, each with its bit. Others count as
/// unusable.
macro_rules! usable {
    ($($name:tt $bit:literal)*) => { 0 $(| u32::from(is_x86_feature_detected!($name)) << $bit)* };
}

fn usable(index: usize) -> [u32; 4] {
    /// `fpu`, `cx8` and `cmov`, which every x86-64 has.
    const BASELINE: u32 = 1 | 1 << 8 | 1 << 15;
    match index {
        0 => [
            0,
            0,
            usable!("sse3" 0 "pclmulqdq" 1 "ssse3" 9 "fma" 12 "cmpxchg16b" 13 "sse4.1" 19 "sse4.2" 20
                "movbe" 22 "popcnt" 23 "aes" 25 "xsave" 26 "xsave" 27 "avx" 28 "f16c" 29 "rdrand" 30),
            BASELINE | usable!("tsc" 4 "mmx" 23 "fxsr" 24 "sse" 25 "sse2" 26),
        ],
        1 => [
            0,
            usable!("bmi1" 3 "avx2" 5 "bmi2" 8 "ermsb" 9 "rtm" 11 "avx512f" 16 "avx512dq" 17
                "rdseed" 18 "adx" 19 "avx512ifma" 21 "avx512cd" 28 "sha" 29 "avx512bw" 30
                "avx512vl" 31),
            usable!("avx512vbmi" 1 "avx512vbmi2" 6 "gfni" 8 "vaes" 9 "vpclmulqdq" 10 "avx512vnni" 11
                "avx512bitalg" 12 "avx512vpopcntdq" 14),
            usable!("avx512vp2intersect" 8 "avx512fp16" 23),
        ],
        2 => [0, 0, usable!("lzcnt" 5 "sse4a" 6 "tbm" 21), 0],
        3 => [usable!("xsaveopt" 0 "xsavec" 1), 0, 0, 0],
        6 => [usable!("avx512bf16" 5), 0, 0, 0],
        _ => [0; 4],
    }
}

extern "C" fn __x86_get_cpuid_feature_leaf(index: u32) -> &'static Leaf {
    static NONE: Leaf = Leaf {
        present: [0; 4],
        usable: [0; 4],
    };
    static ALL: LazyLock<[Leaf; LEAVES.len()]> = LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "later releases of Rust make it safe")]
        // SAFETY: every x86-64 has the instruction.
        let cpuid = |leaf, subleaf| unsafe { __cpuid_count(leaf, subleaf) };
        core::array::from_fn(|index| match LEAVES[index] {
            (leaf, _) if leaf > cpuid(leaf & 1 << 31, 0).eax => Leaf::default(),
            (leaf, subleaf) => {
                let it = cpuid(leaf, subleaf);
                Leaf {
                    present: [it.eax, it.ebx, it.ecx, it.edx],
                    usable: usable(index),
                }
            }
        })
    });
    ALL.get(index as usize).unwrap_or(&NONE)
}
