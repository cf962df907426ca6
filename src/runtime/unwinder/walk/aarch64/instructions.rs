//! Reads as much of an AArch64 instruction as tells where it leads and what it does to the stack.
#![forbid(unsafe_code)]

use super::super::follow::{Flow, Path};
use super::super::frames::Reader;
use super::{FIRST_VECTOR, FRAME_POINTER, STACK_POINTER};

#[derive(Clone, Copy)]
struct Instruction(u32);

impl Instruction {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, first: u32, bits: u32) -> i32 {
        (self.0 >> first & ((1 << bits) - 1)) as i32
    }

    fn signed_field(self, first: u32, bits: u32) -> i32 {
        self.field(first, bits) << (32 - bits) >> (32 - bits)
    }

    fn register(self, first: u32) -> usize {
        self.field(first, 5) as usize
    }
}

/// Moves `code` past one instruction and applies it to `path`. `None` if it leads nowhere.
pub fn read_instruction(code: &mut Reader, path: &mut Path) -> Option<Flow> {
    let (address, it) = (code.address(), Instruction(code.u32()?));
    let target =
        |first, bits| address.wrapping_add_signed(4 * it.signed_field(first, bits) as isize);
    Some(match () {
        // `b`, `bl`, then `b.cond`, `cbz` and `tbz` with their opposites
        _ if it.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if it.is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        _ if it.is(0xff00_0000, 0x5400_0000) => Flow::Branch(target(5, 19)),
        _ if it.is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
        _ if it.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        // `br`, `blr` and `ret`, with or without authentication
        _ if it.is(0xfeff_0000, 0xd61f_0000) => Flow::Computed,
        _ if it.is(0xfeff_0000, 0xd63f_0000) => Flow::Call(None),
        _ if it.is(0xffff_0000, 0xd65f_0000) => Flow::Return,
        // `brk`, `udf`
        _ if it.is(0xffe0_0000, 0xd420_0000) || it.is(0xffff_0000, 0) => return None,
        _ => {
            track_arithmetic(it, path);
            if it.register(5) == STACK_POINTER {
                track_transfer(it, path);
            }
            Flow::Next
        }
    })
}

fn track_arithmetic(it: Instruction, path: &mut Path) {
    let (destination, source) = (it.register(0), it.register(5));
    // `add` and `sub` with a constant, of which `mov` from or to `sp` is one
    if it.is(0xbf80_0000, 0x9100_0000) {
        let size = it.field(10, 12) << (12 * it.field(22, 1));
        let offset = if it.field(30, 1) == 0 { size } else { -size };
        let place = match source {
            STACK_POINTER => path.on_stack(offset),
            FRAME_POINTER => path.in_frame(offset),
            _ => None,
        };
        match destination {
            STACK_POINTER => path.stack_pointer = place,
            FRAME_POINTER => path.frame_pointer = place,
            _ => {}
        }
    }
    // The same with a register, and `and`
    let is_untracked = it.is(0xbfe0_0000, 0x8b20_0000) || it.is(0xff80_0000, 0x9200_0000);
    if is_untracked && destination == STACK_POINTER {
        path.stack_pointer = None;
    }
}

/// A load or a store of 64-bit registers, at an address that is based on the stack pointer.
fn track_transfer(it: Instruction, path: &mut Path) {
    const AFTER: i32 = 1;
    const PLAIN: i32 = 2;
    let registers = [it.register(0), it.register(10)];
    // Whether and when the offset is added to the stack pointer.
    let (count, offset, update) = match () {
        _ if it.is(0xfe00_0000, 0xa800_0000) || it.is(0xfe00_0000, 0x6c00_0000) => {
            (2, 8 * it.signed_field(15, 7), it.field(23, 2))
        }
        _ if it.is(0xfba0_0400, 0xf800_0400) => (1, it.signed_field(12, 9), it.field(10, 2)),
        _ if it.is(0xfb80_0000, 0xf900_0000) => (1, 8 * it.field(10, 12), PLAIN),
        _ => return,
    };
    let first_column = FIRST_VECTOR * it.field(26, 1) as usize;
    let start = if update == AFTER { 0 } else { offset };
    for (register, place) in registers.into_iter().zip([start, start + 8]).take(count) {
        match it.field(22, 1) {
            0 => path.store(first_column + register, place),
            _ => path.load(first_column + register, place),
        }
    }
    if update % 2 == 1 {
        path.stack_pointer = path.on_stack(offset);
    }
}
