//! Reads as much of an x86-64 instruction as tells its length, where it leads, and what it does to
//! the stack.
#![forbid(unsafe_code)]

use super::super::follow::{Flow, Path};
use super::super::frames::Reader;
use super::FRAME_POINTER;

// Registers as instructions number them.
const RSP: u8 = 4;
const RBP: u8 = 5;

/// The DWARF column of a register.
fn column(register: u8) -> usize {
    let first_eight = [0, 2, 1, 3, 7, 6, 4, 5];
    *first_eight
        .get(usize::from(register))
        .unwrap_or(&register.into())
}

/// What the ModRM byte names beside a register.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    None,
    Register(u8),
    /// Memory at an offset from a register.
    Based(u8, i32),
    /// Memory at an address that has an index in it.
    Indexed,
    /// Memory at a fixed address.
    Fixed,
}

struct Instruction {
    /// 0 for the one-byte opcodes, then 1, 2 and 3 for those after `0f`, `0f 38` and `0f 3a`.
    map: u8,
    opcode: u8,
    /// The register in the ModRM byte or else in the opcode. Some opcodes go on in its low bits.
    register: u8,
    operand: Operand,
    /// Meaningful if it has one or four bytes.
    immediate: i32,
}

/// Moves `code` past one instruction and applies it to `path`. `None` if it leads nowhere.
pub fn read_instruction(code: &mut Reader, path: &mut Path) -> Option<Flow> {
    let instruction = decode(code)?;
    let target = (code.address()).wrapping_add_signed(instruction.immediate as isize);
    let Instruction { map, opcode, .. } = instruction;
    Some(match (map, opcode, instruction.register & 7) {
        (0, 0xc3, _) => Flow::Return,
        (0, 0xe8, _) => Flow::Call(Some(target)),
        (0, 0xff, 2) => Flow::Call(None),
        (0, 0xe9 | 0xeb, _) => Flow::Jump(target),
        (0, 0x70..=0x7f | 0xe0..=0xe3, _) | (1, 0x80..=0x8f, _) => Flow::Branch(target),
        (0, 0xff, 4) => match instruction.operand {
            // Through a function pointer in memory, to a function that returns in our place.
            Operand::Based(..) | Operand::Fixed => Flow::Return,
            _ => Flow::Computed,
        },
        // `int3`, `ud2`, and the ways to enter and leave that compilers do not use. But `hlt` is
        // how musl crashes, with the rest of the function after it.
        (0, 0xc2 | 0xc8 | 0xca..=0xcc | 0xcf, _) | (1, 0x0b, _) => return None,
        (0, ..) => {
            track_stack(&instruction, path);
            Flow::Next
        }
        _ => Flow::Next,
    })
}

fn track_stack(instruction: &Instruction, path: &mut Path) {
    use Operand::{Based, Register};
    let (register, immediate) = (instruction.register, instruction.immediate);
    path.stack_pointer = match (instruction.opcode, register, instruction.operand) {
        // `push` and `pop`, of a register and of anything else
        (0x50..=0x57, ..) => {
            path.store(column(register), -8);
            path.on_stack(-8)
        }
        (0x58..=0x5f, ..) => {
            path.load(column(register), 0);
            path.on_stack(8)
        }
        (0x68 | 0x6a | 0x9c, ..) | (0xff, 6, _) => path.on_stack(-8),
        (0x8f | 0x9d, ..) => path.on_stack(8),
        // `leave`
        (0xc9, ..) => {
            path.stack_pointer = path.frame_pointer;
            path.load(FRAME_POINTER, 0);
            path.on_stack(8)
        }
        // `add`, `sub` and `cmp` with a constant
        (0x81 | 0x83, 0, Register(RSP)) => path.on_stack(immediate),
        (0x81 | 0x83, 5, Register(RSP)) => path.on_stack(immediate.wrapping_neg()),
        (0x81 | 0x83, 7, _) => return,
        // `mov` between the two pointers, and `lea`
        (0x89, RSP, Register(RBP)) | (0x8b, RBP, Register(RSP)) => {
            path.frame_pointer = path.stack_pointer;
            return;
        }
        (0x89, RBP, Register(RSP)) | (0x8b, RSP, Register(RBP)) => path.frame_pointer,
        (0x8d, RSP, Based(RBP, offset)) => path.in_frame(offset),
        (0x8d, RSP, Based(RSP, offset)) => path.on_stack(offset),
        // Any other `add`, `and`, `sub`, `xchg`, `mov` or `lea` into the stack pointer
        (0x01 | 0x21 | 0x29 | 0x81 | 0x83 | 0x87 | 0x89, _, Register(RSP))
        | (0x03 | 0x23 | 0x2b | 0x87 | 0x8b | 0x8d, RSP, _) => None,
        _ => return,
    };
}

fn decode(code: &mut Reader) -> Option<Instruction> {
    let (mut opcode, mut rex, mut is_16_bit) = (code.byte()?, 0, false);
    while let 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3 = opcode {
        is_16_bit |= opcode == 0x66;
        rex = if opcode & 0xf0 == 0x40 { opcode } else { 0 };
        opcode = code.byte()?;
    }
    let (map, opcode) = match opcode {
        0x0f => match code.byte()? {
            0x38 => (2, code.byte()?),
            0x3a => (3, code.byte()?),
            opcode => (1, opcode),
        },
        // The short and the long VEX prefix, and EVEX.
        0xc5 => code.array().map(|[_, opcode]| (1, opcode))?,
        0xc4 => code.array().map(|[map, _, opcode]| (map & 31, opcode))?,
        0x62 => code.array().map(|[map, _, _, opcode]| (map & 7, opcode))?,
        opcode => (0, opcode),
    };
    let (register, operand) = match has_operand(map, opcode) {
        true => read_operand(code, rex)?,
        false => (opcode & 7 | (rex & 1) << 3, Operand::None),
    };
    let is_64_bit = rex & 8 != 0;
    let operand_size = if is_16_bit && !is_64_bit { 2 } else { 4 };
    let immediate_size = match (map, opcode) {
        (0, ..0x40) if opcode & 7 == 4 => 1,
        (0, ..0x40) if opcode & 7 == 5 => operand_size,
        (0, 0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7) => 1,
        (0, 0xc0 | 0xc1 | 0xc6 | 0xcd | 0xe0..=0xe7 | 0xeb) => 1,
        (0, 0xa0..=0xa3) => 8,
        (0, 0xb8..=0xbf) if is_64_bit => 8,
        (0, 0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7) => operand_size,
        // Of these two groups only `test` has one.
        (0, 0xf6) if register & 7 < 2 => 1,
        (0, 0xf7) if register & 7 < 2 => operand_size,
        (0, 0xe8 | 0xe9) | (1, 0x80..=0x8f) => 4,
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        _ => 0,
    };
    Some(Instruction {
        map,
        opcode,
        register,
        operand,
        immediate: read_signed(code, immediate_size)?,
    })
}

/// Whether a ModRM byte follows the opcode.
fn has_operand(map: u8, opcode: u8) -> bool {
    match (map, opcode) {
        (0, ..0x40) => opcode & 7 < 4,
        (0, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7) => true,
        (0, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff) => true,
        (0, _) => false,
        (1, 0x05..=0x0b | 0x30..=0x37 | 0x77 | 0x80..=0x8f) => false,
        (1, 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => false,
        _ => true,
    }
}

/// Reads a ModRM byte, with the SIB byte and the displacement that it may call for.
fn read_operand(code: &mut Reader, rex: u8) -> Option<(u8, Operand)> {
    let fields = |byte: u8| (byte >> 6, byte >> 3 & 7, byte & 7);
    let (mode, register, mut base) = fields(code.byte()?);
    let register = register | (rex & 4) << 1;
    let high_base = (rex & 1) << 3;
    if mode == 3 {
        return Some((register, Operand::Register(base | high_base)));
    }
    let mut is_indexed = false;
    if base == RSP {
        let index;
        (_, index, base) = fields(code.byte()?);
        is_indexed = index != RSP || rex & 2 != 0;
    }
    let is_fixed = mode == 0 && base == RBP;
    let offset = read_signed(
        code,
        if is_fixed {
            4
        } else {
            [0, 1, 4][usize::from(mode)]
        },
    )?;
    let operand = match (is_indexed, is_fixed) {
        (true, _) => Operand::Indexed,
        (_, true) => Operand::Fixed,
        _ => Operand::Based(base | high_base, offset),
    };
    Some((register, operand))
}

/// Moves past `size` bytes, and gives their value if there are one or four.
fn read_signed(code: &mut Reader, size: usize) -> Option<i32> {
    match size {
        1 => Some((code.byte()? as i8).into()),
        4 => Some(code.u32()? as i32),
        _ => code.part(size).map(|_| 0),
    }
}
