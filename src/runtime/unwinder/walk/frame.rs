//! One step up the stack: from a frame's registers to its caller's.

use super::context::Context;
use super::expression::evaluate;
use super::frames::{self, Fde, FrameBases};
use super::rules::{Machine, Row, Rule};
use super::{cpu, follow};

/// The first functions that a walk has met, and the latest. A throw goes over them twice. Nothing is
/// kept for longer, so nothing has to be forgotten when a library is unloaded.
#[derive(Default)]
pub struct Seen([Option<Fde>; 4]);

impl Seen {
    /// # Safety
    /// This address and all the earlier ones must be those of live frames.
    #[inline]
    unsafe fn find(&mut self, address: usize) -> Option<&Fde> {
        let covers = |fde: &Fde| fde.code.contains(&address);
        let fitting = (self.0.iter()).position(|slot| slot.as_ref().is_none_or(covers));
        let slot = &mut self.0[fitting.unwrap_or(self.0.len() - 1)];
        if !slot.as_ref().is_some_and(covers) {
            // SAFETY: code that has a frame stays loaded.
            *slot = unsafe { frames::find(address) };
        }
        slot.as_ref()
    }
}

/// What is known of the function that a context is in.
// It lives on the stack for one step, and boxing would allocate.
#[allow(clippy::large_enum_variant)]
pub enum Frame<'a> {
    Described(&'a Fde),
    /// musl's code that a signal handler returns to.
    SignalReturn,
    /// Other code of the program that has no tables, as all of musl has none.
    Followed(Row),
}

impl<'a> Frame<'a> {
    /// Looks the frame up, and notes in `context` what a personality will ask about it. `None` at
    /// the end of the stack.
    ///
    /// # Safety
    /// `context` must be a live frame of the calling thread, as must those that `seen` has met.
    #[inline]
    pub unsafe fn of(context: &mut Context, seen: &'a mut Seen) -> Option<Self> {
        // SAFETY: the caller's promise.
        if let Some(fde) = unsafe { seen.find(context.instruction()) } {
            (context.handlers, context.bases) = (fde.handlers, FrameBases::from(fde));
            return Some(Self::Described(fde));
        }
        (context.handlers, context.bases) = (0, FrameBases::default());
        let code = frames::program_code(context.ip)?;
        if cpu::is_signal_return(&code, context.ip) {
            return Some(Self::SignalReturn);
        }
        // SAFETY: the caller's promise.
        unsafe { follow::row(&code, context) }.map(Self::Followed)
    }

    /// The address of its personality, or 0.
    #[inline]
    pub fn personality(&self) -> usize {
        match self {
            Self::Described(fde) => fde.cie.personality,
            _ => 0,
        }
    }

    /// How much the function has pushed for the call at `instruction`.
    #[inline]
    pub fn arguments_size(&self, instruction: usize) -> Option<usize> {
        let Self::Described(fde) = self else {
            return Some(0);
        };
        let mut machine = Machine::new(fde, instruction);
        machine.run().map(|()| machine.arguments_size)
    }

    /// Turns `context` into its caller's. `None` if the tables are malformed.
    ///
    /// # Safety
    /// `context` must be the one that this was made from.
    pub unsafe fn leave(&self, context: &mut Context) -> Option<()> {
        let before = (context.cfa, context.ip);
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Described(fde) => {
                    let mut machine = Machine::new(fde, context.instruction());
                    machine.run()?;
                    apply(&machine.row, Some(fde), context)?;
                }
                Self::Followed(row) => apply(row, None, context)?,
                Self::SignalReturn => {
                    cpu::leave_signal_frame(context)?;
                    context.set_interrupted(true);
                }
            }
        }
        // A frame that is its own caller would be walked for ever.
        (before != (context.cfa, context.ip)).then_some(())
    }
}

/// Turns `context` into its caller's by `row`, which came from `fde` if there is one.
///
/// # Safety
/// `row` must be true of the frame.
#[inline]
pub unsafe fn apply(row: &Row, fde: Option<&Fde>, context: &mut Context) -> Option<()> {
    let cfa = match row.cfa_expression {
        // SAFETY: the caller's promise.
        Some(expression) => unsafe { evaluate(fde?, expression, context, 0)? },
        None => (context.get(row.cfa_column)?).wrapping_add_signed(row.cfa_offset),
    };
    // Rules are in terms of the callee's registers, which most of them do not need.
    let mut callee = None;
    if row.reads_registers() {
        callee = Some(context.clone());
    }
    // SAFETY: the caller's promise.
    let value_of = |expression| unsafe { evaluate(fde?, expression, callee.as_ref()?, cfa) };
    let from_cfa = |offset: i32| cfa.wrapping_add_signed(offset as isize);
    context.cfa = cfa;
    context.set_value(cpu::STACK_POINTER, cfa);
    for (column, rule) in row.rules() {
        // SAFETY: the caller's promise.
        unsafe {
            match rule {
                Rule::SavedAt(offset) => context.set_place(column, from_cfa(offset)),
                Rule::SavedAtExpression(it) => context.set_place(column, value_of(it)?),
                Rule::Offset(offset) => context.set_value(column, from_cfa(offset)),
                Rule::Expression(it) => context.set_value(column, value_of(it)?),
                Rule::InRegister(from) => context.copy(column, callee.as_ref()?, from as usize)?,
                Rule::Undefined | Rule::Unchanged => {}
            }
        }
    }
    let return_column = fde.map_or(cpu::RETURN_ADDRESS, |fde| fde.cie.return_column.into());
    context.ip = match row.rule(return_column) {
        // That is how a thread's first function says so.
        Rule::Undefined => 0,
        _ => cpu::plain_address(context.get(return_column)?),
    };
    context.set_interrupted(fde.is_some_and(|fde| fde.cie.is_signal_frame));
    Some(())
}
