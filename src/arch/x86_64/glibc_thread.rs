//! Instructions that read glibc's record of the thread, where musl keeps something else.

use core::arch::x86_64::{_mm_and_si128, _mm_cmpeq_epi8, _mm_loadu_si128};
use core::arch::x86_64::{_mm_movemask_epi8, _mm_set1_epi8};

const FS: u8 = 0x64;
/// The SIB byte of an address with no base and no index.
const ABSOLUTE: u8 = 0x25;
/// Of such an instruction: the prefix, REX, the opcode, ModRM, SIB and the offset.
const LENGTH: usize = 9;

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
    const BLOCK: usize = 16;
    let mut examine = |start: usize| {
        musl_offset(&code[start..]).inspect(|&offset| change(start + 5, offset));
    };
    let whole_blocks = code.len().saturating_sub(LENGTH) / BLOCK * BLOCK;
    for start in (0..whole_blocks).step_by(BLOCK) {
        // SAFETY: every x86-64 CPU has these instructions, and both blocks are within `code`.
        let mut candidates = unsafe {
            let has = |at: usize, byte: u8| {
                let block = _mm_loadu_si128(code.as_ptr().add(start + at).cast());
                _mm_cmpeq_epi8(block, _mm_set1_epi8(byte as i8))
            };
            _mm_movemask_epi8(_mm_and_si128(has(0, FS), has(4, ABSOLUTE)))
        };
        while candidates != 0 {
            examine(start + candidates.trailing_zeros() as usize);
            candidates &= candidates - 1;
        }
    }
    (whole_blocks..code.len()).for_each(examine);
}
