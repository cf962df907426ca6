//! Finds the caller of a function that has no unwind tables, by reading its code.
//!
//! musl is built without tables, yet crashes and a profiler's signals often arrive in it. But every
//! way from an instruction to its function's return undoes the frame: it moves the stack pointer
//! back and reloads the saved registers. So one such way is followed, without running it.
//! Where that fails there is no answer; the stack is never searched for likely addresses.

use super::context::Context;
use super::cpu;
use super::frame::apply;
use super::frames::{self, Reader, Tables};
use super::rules::{Row, Rule};
use core::ffi::{c_char, c_int, c_void};

const MOST_INSTRUCTIONS: usize = 8192;
const MOST_DEAD_ENDS: usize = 32;

unsafe extern "C" {
    fn abort() -> !;
    fn __assert_fail(test: *const c_char, file: *const c_char, line: c_int, of: *const c_char)
    -> !;
    safe fn _exit(status: c_int) -> !;
    fn _Exit(status: c_int) -> !;
    fn pthread_exit(result: *mut c_void) -> !;
    fn __stack_chk_fail() -> !;
}

unsafe extern "C-unwind" {
    fn exit(status: c_int) -> !;
}

/// Short functions that never return. They have no way out to follow, so theirs is the way in.
const ENDING: [*const (); 3] = [abort as _, __assert_fail as _, exit as _];
const LONGEST_ENDING: usize = 256;
/// The others that musl's own functions call.
const ALSO_ENDING: [*const (); 4] = [
    _exit as _,
    _Exit as _,
    pthread_exit as _,
    __stack_chk_fail as _,
];

fn never_returns(function: usize) -> bool {
    (ENDING.iter().chain(&ALSO_ENDING)).any(|known| known.addr() == function)
}

/// Where control goes after an instruction.
pub enum Flow {
    Next,
    /// To a function, if it is known which, and back.
    Call(Option<usize>),
    Jump(usize),
    /// There, or to the next instruction.
    Branch(usize),
    /// To an address in a register: a `switch`, or a call that has been made a jump.
    Computed,
    Return,
}

/// What the instructions so far have done. Places count from the stack pointer at the start.
#[derive(Clone)]
pub struct Path {
    /// `None` while it depends on something that is not tracked, as after `alloca`.
    pub stack_pointer: Option<i32>,
    pub frame_pointer: Option<i32>,
    /// In the order of [`cpu::KEPT`].
    registers: [Register; cpu::KEPT.len()],
    /// The highest that the stack pointer has been at a call.
    highest_call: Option<i32>,
}

#[derive(Clone, Copy, Default)]
struct Register {
    /// The place that its value is from. `None` if it is the value that it had at the start.
    origin: Option<i32>,
    /// Where the path has saved it, and the origin of what is there. A function saves a register
    /// before it puts anything else in it, so only the first store in a frame counts.
    saved: Option<(i32, Option<i32>)>,
}

impl Path {
    fn new(frame_pointer: Option<i32>) -> Self {
        Self {
            stack_pointer: Some(0),
            frame_pointer,
            registers: [Register::default(); cpu::KEPT.len()],
            highest_call: None,
        }
    }

    /// The place at `offset` from the stack pointer.
    pub fn on_stack(&self, offset: i32) -> Option<i32> {
        self.stack_pointer?.checked_add(offset)
    }

    /// The place at `offset` from the frame pointer.
    pub fn in_frame(&self, offset: i32) -> Option<i32> {
        self.frame_pointer?.checked_add(offset)
    }

    pub fn store(&mut self, column: usize, offset: i32) {
        if let (Some(place), Some(register)) = (self.on_stack(offset), self.register(column)) {
            register.saved.get_or_insert((place, register.origin));
        }
    }

    pub fn load(&mut self, column: usize, offset: i32) {
        if let (Some(place), Some(register)) = (self.on_stack(offset), self.register(column)) {
            register.origin = match register.saved {
                Some((saved_at, origin)) if saved_at == place => origin,
                _ => Some(place),
            };
        }
    }

    fn register(&mut self, column: usize) -> Option<&mut Register> {
        let index = cpu::KEPT.iter().position(|&kept| kept == column)?;
        Some(&mut self.registers[index])
    }

    /// Moves `code` past one instruction. `None` if it leads nowhere.
    fn advance(&mut self, code: &mut Reader) -> Option<Flow> {
        let before = self.stack_pointer;
        let flow = cpu::read_instruction(code, self)?;
        // The path may jump on into another function, which saves the registers afresh.
        if self.stack_pointer > before {
            for register in &mut self.registers {
                (register.saved).take_if(|(place, _)| Some(*place) < self.stack_pointer);
            }
        }
        Some(flow)
    }

    /// Whether it has reloaded a register that calls keep, and given up the place.
    fn has_left_frame(&self) -> bool {
        let is_given_up = |place| Some(place) < self.stack_pointer;
        let kept = &self.registers[cpu::LANDING_PAD_ARGUMENTS.len()..];
        kept.iter().any(|it| it.origin.is_some_and(is_given_up))
    }

    /// The rules for the start of a path that has come to a return.
    fn way_out(&self) -> Option<Row> {
        let top = self.stack_pointer?;
        // A function that calls has a frame to undo. If there was none, then the call was one that
        // does not return, and the path has run on into the next function.
        if top < 0 || self.highest_call >= Some(top) {
            return None;
        }
        row_for(0, top, &self.registers.map(|it| it.origin))
    }

    /// The rules for the end of a path that began at a function's entry.
    fn way_in(&self) -> Option<Row> {
        let places = self.registers.map(|it| it.saved.map(|(place, _)| place));
        row_for(self.stack_pointer?, 0, &places)
    }
}

/// The rules for a frame that reaches from `bottom` to `top`, and has registers saved at `places`.
fn row_for(bottom: i32, top: i32, places: &[Option<i32>]) -> Option<Row> {
    let cfa = top.checked_add(cpu::PUSHED_BY_CALL)?;
    let mut row = Row::new();
    (row.cfa_column, row.cfa_offset) = (cpu::STACK_POINTER, cfa as isize - bottom as isize);
    if cpu::PUSHED_BY_CALL != 0 {
        row.set(cpu::RETURN_ADDRESS, Rule::SavedAt(-cpu::PUSHED_BY_CALL));
    }
    for (column, place) in cpu::KEPT.into_iter().zip(places) {
        if let Some(place) = place {
            row.set(column, Rule::SavedAt(place.checked_sub(cfa)?));
        }
    }
    Some(row)
}

/// Makes each branch go the other way than the last time, which leaves every loop and, over several
/// attempts, tries every exit. It needs one bit for a branch, where a search would need a stack.
struct Turns([u64; 64]);

impl Turns {
    fn is_taken(&mut self, branch: usize) -> bool {
        let (word, bit) = (&mut self.0[branch / 128 % 64], 1 << (branch / 2 % 64));
        *word ^= bit;
        *word & bit == 0
    }
}

/// Follows the code from `start` to `goal`, or to a return if there is no goal.
fn follow(code: &Tables, start: usize, initial: &Path, goal: Option<usize>) -> Option<Row> {
    let mut turns = Turns([0; 64]);
    let mut budget = 0..MOST_INSTRUCTIONS;
    for _ in 0..MOST_DEAD_ENDS {
        let (mut path, mut address) = (initial.clone(), start);
        let (mut has_branched, mut has_ended) = (false, false);
        let row = loop {
            budget.next()?;
            if Some(address) == goal {
                break path.way_in();
            }
            let Some(mut rest) = code.at(address).filter(|_| !has_ended) else {
                break None;
            };
            let flow = path.advance(&mut rest);
            address = rest.address();
            match flow {
                Some(Flow::Next) => {}
                Some(Flow::Call(function)) => {
                    path.highest_call = path.highest_call.max(path.stack_pointer);
                    has_ended = function.is_some_and(never_returns);
                }
                Some(Flow::Jump(target)) => address = target,
                Some(Flow::Branch(target)) => {
                    has_branched = true;
                    if turns.is_taken(address) {
                        address = target;
                    }
                }
                // Only an epilogue shows that this is no `switch`.
                Some(Flow::Computed) if !path.has_left_frame() => break None,
                Some(Flow::Return | Flow::Computed) if goal.is_none() => break path.way_out(),
                _ => break None,
            }
        };
        if row.is_some() || !has_branched {
            return row;
        }
    }
    None
}

/// The rules for the frame of `context`, whose `ip` is in `code`.
///
/// # Safety
/// `context` must be a live frame of the calling thread.
#[inline(never)]
pub unsafe fn row(code: &Tables, context: &Context) -> Option<Row> {
    let ip = context.ip;
    let mut entries = ENDING.into_iter().map(|function| function.addr());
    let way_in = entries.find_map(|entry| {
        (entry..entry + LONGEST_ENDING)
            .contains(&ip)
            .then_some(())?;
        follow(code, entry, &Path::new(None), Some(ip))
    });
    let row = way_in.or_else(|| {
        let stack_pointer = context.get(cpu::STACK_POINTER)?;
        let distance = context.get(cpu::FRAME_POINTER)?.checked_sub(stack_pointer);
        let mut path = Path::new(distance.and_then(|it| i32::try_from(it).ok()));
        path.highest_call = (!context.is_interrupted()).then_some(0);
        follow(code, ip, &path, None)
    })?;
    // Hand-written code may break the conventions that this rests on, so the result is checked.
    let mut caller = context.clone();
    // SAFETY: the function itself would read the same places on its way out.
    let is_code = unsafe {
        apply(&row, None, &mut caller)?;
        frames::is_in_module(caller.ip) || frames::find(caller.instruction()).is_some()
    };
    is_code.then_some(row)
}
