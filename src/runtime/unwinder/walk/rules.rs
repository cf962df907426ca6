//! Runs an FDE's instructions, which say where a function has put its caller's registers.
#![forbid(unsafe_code)]

use super::cpu::COLUMNS;
use super::frames::{Fde, Reader};

/// Compilers remember one state at a time. Each takes a row on our stack.
const MOST_REMEMBERED: u8 = 16;

/// How to get one of the caller's registers. An expression is given by its distance from the FDE.
#[derive(Clone, Copy)]
pub enum Rule {
    Unchanged,
    Undefined,
    /// Saved at this offset from the canonical frame address.
    SavedAt(i32),
    /// Equal to the canonical frame address plus this.
    Offset(i32),
    InRegister(u32),
    SavedAtExpression(i32),
    Expression(i32),
}

/// The rules at one instruction.
#[derive(Clone, Copy)]
pub struct Row {
    /// The canonical frame address, which is the stack pointer before the call, is this register
    /// plus `cfa_offset`, unless there is an expression for it.
    pub cfa_column: usize,
    pub cfa_offset: isize,
    pub cfa_expression: Option<i32>,
    rules: [Rule; COLUMNS],
    /// A bit for each column that has been given a rule. Most frames have few.
    described: u128,
}

impl Row {
    #[inline]
    pub fn new() -> Self {
        Self {
            cfa_column: usize::MAX,
            cfa_offset: 0,
            cfa_expression: None,
            rules: [Rule::Unchanged; COLUMNS],
            described: 0,
        }
    }

    /// Code for other calling conventions saves further registers, which no landing pad expects.
    #[inline]
    pub fn set(&mut self, column: usize, rule: Rule) {
        if let Some(slot) = self.rules.get_mut(column) {
            *slot = rule;
            self.described |= 1 << column;
        }
    }

    #[inline]
    pub fn rule(&self, column: usize) -> Rule {
        *self.rules.get(column).unwrap_or(&Rule::Unchanged)
    }

    /// The columns that have been given a rule, each with its rule.
    #[inline]
    pub fn rules(&self) -> impl Iterator<Item = (usize, Rule)> {
        let mut left = self.described;
        core::iter::from_fn(move || {
            let column = left.trailing_zeros() as usize;
            left &= left.wrapping_sub(1);
            Some((column, *self.rules.get(column)?))
        })
    }

    #[inline]
    pub fn reads_registers(&self) -> bool {
        use Rule::{Expression, InRegister, SavedAtExpression};
        (self.rules())
            .any(|(_, it)| matches!(it, InRegister(_) | Expression(_) | SavedAtExpression(_)))
    }
}

/// Works out the row for one instruction of a function.
pub struct Machine<'a> {
    fde: &'a Fde,
    /// The instruction that `row` is valid from, and the one that is asked about.
    location: usize,
    target: usize,
    /// The rules that the CIE has set.
    initial: [Rule; COLUMNS],
    pub row: Row,
    /// How much the function has pushed for the call that it is making.
    pub arguments_size: usize,
}

#[derive(PartialEq)]
enum End {
    Arrived,
    StateRestored,
}

impl<'a> Machine<'a> {
    #[inline]
    pub fn new(fde: &'a Fde, target: usize) -> Self {
        Self {
            fde,
            location: fde.code.start,
            target,
            initial: [Rule::Unchanged; COLUMNS],
            row: Row::new(),
            arguments_size: 0,
        }
    }

    /// `None` if the instructions are malformed.
    #[inline]
    pub fn run(&mut self) -> Option<()> {
        self.execute(&mut { self.fde.cie.instructions }, 0)?;
        for (column, rule) in self.row.rules() {
            self.initial[column] = rule;
        }
        let end = self.execute(&mut { self.fde.instructions }, 0)?;
        (end == End::Arrived).then_some(())
    }

    /// Executes `DW_CFA_*` instructions, up to the target or the next restoring of a state.
    fn execute(&mut self, rest: &mut Reader, remembered: u8) -> Option<End> {
        let mut code = *rest;
        while let Some(operation) = code.byte() {
            let low_bits = usize::from(operation & 0x3f);
            let distance = match operation {
                // advance_loc, with the distance in the operation or in 1, 2 or 4 bytes
                0x40..0x80 => low_bits,
                0x02 => code.byte()?.into(),
                0x03 => code.u16()?.into(),
                0x04 => code.u32()? as usize,
                // set_loc
                0x01 => {
                    self.location = self.fde.code_pointer(&mut code)?;
                    0
                }
                // remember_state
                0x0a if remembered < MOST_REMEMBERED => {
                    *rest = code;
                    if self.execute_and_restore(rest, remembered + 1)? == End::Arrived {
                        break;
                    }
                    code = *rest;
                    continue;
                }
                // restore_state
                0x0b => {
                    *rest = code;
                    return Some(End::StateRestored);
                }
                _ => {
                    self.change_row(operation, &mut code)?;
                    continue;
                }
            };
            let distance = distance.wrapping_mul(self.fde.cie.code_factor as usize);
            self.location = self.location.wrapping_add(distance);
            if self.location > self.target {
                break;
            }
        }
        Some(End::Arrived)
    }

    /// Keeps the remembered row in a frame of its own, which most functions never need.
    #[inline(never)]
    fn execute_and_restore(&mut self, rest: &mut Reader, remembered: u8) -> Option<End> {
        let row = self.row;
        let end = self.execute(rest, remembered)?;
        if end == End::StateRestored {
            self.row = row;
        }
        Some(end)
    }

    #[inline(always)]
    fn change_row(&mut self, operation: u8, code: &mut Reader) -> Option<()> {
        let (fde, row) = (self.fde, &mut self.row);
        let scaled = |offset: isize| offset.wrapping_mul(fde.cie.data_factor as isize);
        let signed = |code: &mut Reader| i32::try_from(scaled(code.signed()?)).ok();
        let unsigned = |code: &mut Reader| i32::try_from(scaled(code.unsigned()? as isize)).ok();
        let expression = |code: &mut Reader| {
            let distance = code.address().wrapping_sub(fde.address) as isize;
            code.counted_part().and(i32::try_from(distance).ok())
        };
        let initial = |column: usize| {
            (
                column,
                *self.initial.get(column).unwrap_or(&Rule::Unchanged),
            )
        };
        let low_bits = usize::from(operation & 0x3f);
        let (column, rule) = match operation {
            // offset, offset_extended, offset_extended_sf, GNU_negative_offset_extended
            0x80..0xc0 => (low_bits, Rule::SavedAt(unsigned(code)?)),
            0x05 => (code.unsigned()?, Rule::SavedAt(unsigned(code)?)),
            0x11 => (code.unsigned()?, Rule::SavedAt(signed(code)?)),
            0x2f => (
                code.unsigned()?,
                Rule::SavedAt(unsigned(code)?.checked_neg()?),
            ),
            // restore, restore_extended
            0xc0.. => initial(low_bits),
            0x06 => initial(code.unsigned()?),
            // undefined, same_value, register
            0x07 => (code.unsigned()?, Rule::Undefined),
            0x08 => (code.unsigned()?, Rule::Unchanged),
            0x09 => (code.unsigned()?, Rule::InRegister(code.unsigned()? as u32)),
            // val_offset, val_offset_sf
            0x14 => (code.unsigned()?, Rule::Offset(unsigned(code)?)),
            0x15 => (code.unsigned()?, Rule::Offset(signed(code)?)),
            // expression, val_expression
            0x10 => (code.unsigned()?, Rule::SavedAtExpression(expression(code)?)),
            0x16 => (code.unsigned()?, Rule::Expression(expression(code)?)),
            _ => {
                // def_cfa, def_cfa_register and def_cfa_sf start with a register.
                if matches!(operation, 0x0c | 0x0d | 0x12) {
                    (row.cfa_column, row.cfa_expression) = (code.unsigned()?, None);
                }
                match operation {
                    // def_cfa, def_cfa_offset, then their `_sf` forms
                    0x0c | 0x0e => row.cfa_offset = code.unsigned()? as isize,
                    0x12 | 0x13 => row.cfa_offset = scaled(code.signed()?),
                    // def_cfa_expression
                    0x0f => row.cfa_expression = Some(expression(code)?),
                    // GNU_args_size
                    0x2e => self.arguments_size = code.unsigned()?,
                    // nop, def_cfa_register, and AArch64's marks for a signed return address
                    0x00 | 0x0d | 0x2c | 0x2d => {}
                    _ => return None,
                }
                return Some(());
            }
        };
        row.set(column, rule);
        Some(())
    }
}
