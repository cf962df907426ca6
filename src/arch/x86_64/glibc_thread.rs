//! Instructions that read glibc's record of the thread, where musl keeps something else.

use core::arch::x86_64::*;

const FS: u8 = 0x64;
/// The SIB byte of an address with no base and no index.
const ABSOLUTE: u8 = 0x25;
/// Of such an instruction: the prefix, REX, the opcode, ModRM, SIB and the offset.
const LENGTH: usize = 9;
const BLOCK: usize = 64;

/// The offset at which musl has what this instruction reads, if that is another.
fn musl_offset(instruction: &[u8]) -> Option<u8> {
    const MOV: u8 = 0x8b;
    const XOR: u8 = 0x33;
    const CMP: [u8; 2] = [0x39, 0x3b];
    let &[FS, 0x48 | 0x4c, opcode, mode, ABSOLUTE, offset, 0, 0, 0, ..] = instruction else {
        return None;
    };
    let reads = ([MOV, XOR].contains(&opcode) || CMP.contains(&opcode)) && mode & 0xc7 == 4;
    match offset {
        // The thread's own address.
        0x10 if reads => Some(0),
        // The pointer guard. The bridge's `setjmp` uses this word, which never changes.
        0x30 if reads => Some(0x20),
        _ => None,
    }
}

/// Gives `change` the place and the new value of each byte of `code` that musl needs otherwise.
pub fn find_thread_reads(code: &[u8], mut change: impl FnMut(usize, u8)) {
    let mut examine = |start: usize| {
        musl_offset(&code[start..]).inspect(|&offset| change(start + 5, offset));
    };
    let mut start = 0;
    while let Some(window) = code[start..].first_chunk() {
        super::prefetch(window.as_ptr() as usize + 2048);
        // SAFETY: every x86-64 CPU has SSE2.
        if unsafe { has_candidate(window) } {
            (start..start + BLOCK).for_each(&mut examine);
        }
        start += BLOCK;
    }
    (start..code.len()).for_each(examine);
}

/// Whether such an instruction may start in the first [`BLOCK`] bytes. Its prefix and its offset
/// seldom meet by chance, and the stack protector's reads, which are everywhere, have another offset.
#[inline]
#[target_feature(enable = "sse2")]
fn has_candidate(window: &[u8; BLOCK + LENGTH]) -> bool {
    let all = |byte: u8| _mm_set1_epi8(byte as i8);
    // SAFETY: no load starts past `BLOCK - 16 + LENGTH`.
    let load = |at: usize| unsafe { _mm_loadu_si128(window.as_ptr().add(at).cast()) };
    let mut found = _mm_setzero_si128();
    for at in (0..BLOCK).step_by(16) {
        let offsets = _mm_cmpeq_epi8(_mm_or_si128(load(at + 5), all(0x20)), all(0x30));
        let prefixes = _mm_cmpeq_epi8(load(at), all(FS));
        found = _mm_or_si128(found, _mm_and_si128(offsets, prefixes));
    }
    _mm_movemask_epi8(found) != 0
}
