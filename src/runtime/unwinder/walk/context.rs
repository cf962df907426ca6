//! The registers of one frame.

use super::cpu::{self, COLUMNS};
use super::frames::FrameBases;

/// The registers that a call keeps, as an entry point saves them and a landing pad gets them.
#[repr(C)]
pub struct Snapshot {
    /// In the order of [`cpu::KEPT`].
    registers: [usize; cpu::KEPT.len()],
    ip: usize,
    stack_pointer: usize,
}

/// libgcc's `struct _Unwind_Context`. A column is a register's number in DWARF.
#[repr(C)]
#[derive(Clone)]
pub struct Context {
    /// Each register's value, or else where that is saved. A place is read only when the register
    /// is wanted, since in an epilogue the tables may still name places that are no longer there.
    registers: [usize; COLUMNS],
    /// The canonical frame address of the frame that this one called.
    pub cfa: usize,
    pub ip: usize,
    pub handlers: usize,
    pub bases: FrameBases,
    flags: usize,
    version: usize,
    arguments_size: usize,
    is_value: [u8; COLUMNS],
}

/// A signal stopped the frame, so its `ip` is the next instruction and no return address.
const INTERRUPTED: usize = 1 << 63;
/// The fields after `flags` are present.
const EXTENDED: usize = 1 << 62;

impl Context {
    /// The frame that called the entry point.
    #[inline]
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut registers = [0; COLUMNS];
        for (column, value) in cpu::KEPT.into_iter().zip(snapshot.registers) {
            registers[column] = value;
        }
        registers[cpu::STACK_POINTER] = snapshot.stack_pointer;
        Self {
            registers,
            cfa: snapshot.stack_pointer,
            ip: snapshot.ip,
            handlers: 0,
            bases: FrameBases::default(),
            flags: EXTENDED,
            version: 0,
            arguments_size: 0,
            is_value: [1; COLUMNS],
        }
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.flags & INTERRUPTED != 0
    }

    #[inline]
    pub fn set_interrupted(&mut self, is_interrupted: bool) {
        self.flags = EXTENDED | if is_interrupted { INTERRUPTED } else { 0 };
    }

    /// An address in the instruction that the frame is at. A call may be its function's last.
    #[inline]
    pub fn instruction(&self) -> usize {
        self.ip.wrapping_sub(usize::from(!self.is_interrupted()))
    }

    /// What tells this frame from every other on the stack. An interrupted function that has no
    /// frame of its own may have the same `cfa` as its caller.
    #[inline]
    pub fn identity(&self) -> usize {
        self.cfa - usize::from(self.is_interrupted())
    }

    #[inline]
    pub fn get(&self, column: usize) -> Option<usize> {
        let register = *self.registers.get(column)?;
        match (self.is_value[column], register) {
            (0, 0) => None,
            // SAFETY: the promise made to `set_place`, or by libgcc.
            (0, place) => Some(unsafe { (place as *const usize).read_unaligned() }),
            (_, value) => Some(value),
        }
    }

    #[inline]
    pub fn set_value(&mut self, column: usize, value: usize) {
        (self.registers[column], self.is_value[column]) = (value, 1);
    }

    /// # Safety
    /// If the register is ever wanted, it must be saved at `place`.
    #[inline]
    pub unsafe fn set_place(&mut self, column: usize, place: usize) {
        (self.registers[column], self.is_value[column]) = (place, 0);
    }

    /// Gives `column` what `source` has in `from`.
    pub fn copy(&mut self, column: usize, source: &Self, from: usize) -> Option<()> {
        self.registers[column] = *source.registers.get(from)?;
        self.is_value[column] = source.is_value[from];
        Some(())
    }

    /// Changes a register where it is, which is where libgcc will look if the context is its own.
    #[inline]
    pub fn overwrite(&mut self, column: usize, value: usize) {
        match (self.is_value[column], self.registers[column]) {
            // SAFETY: the promise made to `set_place`, or by libgcc.
            (0, place @ 1..) => unsafe { (place as *mut usize).write_unaligned(value) },
            _ => self.set_value(column, value),
        }
    }

    /// Continues at `ip` with these registers, after dropping the arguments that the frame had
    /// pushed for its call.
    ///
    /// # Safety
    /// `ip` must be a landing pad of this frame, and the frames below it must be done with.
    #[inline]
    pub unsafe fn install(&self, arguments_size: usize) -> ! {
        let value = |column| self.get(column).unwrap_or(0);
        let snapshot = Snapshot {
            registers: cpu::KEPT.map(value),
            ip: self.ip,
            stack_pointer: value(cpu::STACK_POINTER) + arguments_size,
        };
        // SAFETY: the caller's promise.
        unsafe { cpu::install(&snapshot) }
    }
}
