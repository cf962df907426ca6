//! DWARF expressions, which describe realigned stacks, signal frames, PLTs and hand-written code.

use super::context::Context;
use super::cpu;
use super::frames::Fde;

/// An expression can loop.
const MOST_OPERATIONS: usize = 10_000;
const STACK_SIZE: usize = 64;

struct Stack {
    values: [usize; STACK_SIZE],
    depth: usize,
}

impl Stack {
    fn push(&mut self, value: usize) -> Option<()> {
        *self.values.get_mut(self.depth)? = value;
        self.depth += 1;
        Some(())
    }

    fn pop(&mut self) -> Option<usize> {
        let value = self.peek(0)?;
        self.depth -= 1;
        Some(value)
    }

    fn peek(&self, below_top: usize) -> Option<usize> {
        Some(self.values[self.depth.checked_sub(below_top + 1)?])
    }

    /// Puts the top value under the next `count - 1`.
    fn rotate(&mut self, count: usize) -> Option<()> {
        self.values[self.depth.checked_sub(count)?..self.depth].rotate_right(1);
        Some(())
    }
}

/// The value of the expression at `distance` from `fde`, with `first` on its stack.
///
/// # Safety
/// `fde` must describe the frame of `context`, since it says what memory to read.
#[inline(never)]
pub unsafe fn evaluate(fde: &Fde, distance: i32, context: &Context, first: usize) -> Option<usize> {
    let place = fde.address.wrapping_add_signed(distance as isize);
    let whole = fde.tables.at(place)?.counted_part()?;
    let register = |column| cpu::computed_register(column).or_else(|| context.get(column));
    let mut code = whole;
    let mut stack = Stack {
        values: [first; STACK_SIZE],
        depth: 1,
    };
    for _ in 0..MOST_OPERATIONS {
        let Some(operation) = code.byte() else {
            return stack.pop();
        };
        // `DW_OP_*`
        let value = match operation {
            // lit0 to lit31
            0x30..0x50 => usize::from(operation - 0x30),
            // addr, then const1u, const1s and so on to const8s, constu, consts
            0x03 | 0x0e | 0x0f => code.word()?,
            0x08 => code.byte()?.into(),
            0x09 => code.byte()? as i8 as usize,
            0x0a => code.u16()?.into(),
            0x0b => code.u16()? as i16 as usize,
            0x0c => code.u32()? as usize,
            0x0d => code.u32()? as i32 as usize,
            0x10 => code.unsigned()?,
            0x11 => code.signed()? as usize,
            // GNU_encoded_addr
            0xf1 => {
                let encoding = code.byte()?;
                fde.tables.pointer(&mut code, encoding)?
            }
            // reg0 to reg31, regx, breg0 to breg31, bregx
            0x50..0x70 => register(usize::from(operation - 0x50))?,
            0x90 => register(code.unsigned()?)?,
            0x70..0x90 => {
                register(usize::from(operation - 0x70))?.wrapping_add_signed(code.signed()?)
            }
            0x92 => register(code.unsigned()?)?.wrapping_add_signed(code.signed()?),
            // deref, deref_size
            0x06 | 0x94 => {
                let size = if operation == 0x06 { 8 } else { code.byte()? };
                let mut bytes = [0; 8];
                let wanted = bytes.get_mut(..size.into())?;
                // SAFETY: the caller's promise.
                unsafe { (stack.pop()? as *const u8).copy_to(wanted.as_mut_ptr(), wanted.len()) };
                usize::from_le_bytes(bytes)
            }
            // dup, over, pick
            0x12 => stack.peek(0)?,
            0x14 => stack.peek(1)?,
            0x15 => stack.peek(code.byte()?.into())?,
            // abs, neg, not, plus_uconst
            0x19 => (stack.pop()? as isize).unsigned_abs(),
            0x1f => stack.pop()?.wrapping_neg(),
            0x20 => !stack.pop()?,
            0x23 => stack.pop()?.wrapping_add(code.unsigned()?),
            0x1a..=0x27 | 0x29..=0x2e => {
                let right = stack.pop()?;
                combine(operation, stack.pop()?, right)?
            }
            // The rest leave no new value.
            _ => {
                match operation {
                    // drop, swap, rot, nop
                    0x13 => _ = stack.pop()?,
                    0x16 => stack.rotate(2)?,
                    0x17 => stack.rotate(3)?,
                    0x96 => {}
                    // skip, bra
                    0x2f | 0x28 => {
                        let jump = code.u16()? as i16 as isize;
                        if operation == 0x2f || stack.pop()? != 0 {
                            let offset = code.address() - whole.address();
                            code = whole;
                            code.part(offset.checked_add_signed(jump)?)?;
                        }
                    }
                    _ => return None,
                }
                continue;
            }
        };
        stack.push(value)?;
    }
    None
}

/// An operation on two values.
fn combine(operation: u8, left: usize, right: usize) -> Option<usize> {
    let (signed_left, signed_right) = (left as isize, right as isize);
    let shift = right.min(64) as u32;
    Some(match operation {
        0x1a => left & right,
        0x1b => signed_left.checked_div(signed_right)? as usize,
        0x1c => left.wrapping_sub(right),
        0x1d => left.checked_rem(right)?,
        0x1e => left.wrapping_mul(right),
        0x21 => left | right,
        0x22 => left.wrapping_add(right),
        0x24 => left.unbounded_shl(shift),
        0x25 => left.unbounded_shr(shift),
        0x26 => signed_left.unbounded_shr(shift) as usize,
        0x27 => left ^ right,
        0x29 => (left == right).into(),
        0x2a => (signed_left >= signed_right).into(),
        0x2b => (signed_left > signed_right).into(),
        0x2c => (signed_left <= signed_right).into(),
        0x2d => (signed_left < signed_right).into(),
        0x2e => (left != right).into(),
        _ => return None,
    })
}
