//! What the stubs need of a CPU. To add one, fill in a [`Cpu`] and list it in [`CPUS`].
//!
//! Each function has a record of four pointers:
//!
//! | Offset | Holds |
//! |---|---|
//! | 0 | where the stub jumps: at first to `bind`, then to the library's function |
//! | 8 | the function's name |
//! | 16 | its version, or null |
//! | 24 | `dlvsym` if it has a version, or else `dlsym` |
//!
//! Threads that make a first call together each bind it, to the same address. So there is no lock.

use object::Architecture;
use object::elf::{GnuPropertyType, RelocationType};

pub const CPUS: &[Cpu] = &[super::x86_64::CPU, super::aarch64::CPU];

pub struct Cpu {
    pub machine: u16,
    pub architecture: Architecture,
    /// The relocation that stores an address in a word.
    pub pointer: RelocationType,
    /// The branch protection that the code obeys. One object without the mark turns it off for the
    /// whole program.
    pub protection: (GnuPropertyType, u32),
    /// The bit of `st_other` that marks a function with a calling convention of its own, or 0.
    pub special_convention: u8,
    /// Puts the address of [`Target::Record`] in a scratch register, and jumps where it says.
    pub stub: &'static [Code],
    /// `return dlopen(library, RTLD_LAZY | RTLD_GLOBAL)`, as a library that is linked is loaded.
    pub open: &'static [Code],
    /// Keeping every argument register and `errno`, does this and then jumps to `record.target`:
    ///
    /// ```c
    /// if (!(handle = open()) || !(found = record.look_up(handle, record.name, record.version))) {
    ///     dprintf(2, complaint, record.name, dlerror());
    ///     _exit(127);
    /// }
    /// record.target = found;
    /// ```
    pub bind: &'static [Code],
}

/// A piece of machine code.
pub enum Code {
    Bytes(&'static [u8]),
    Word(u32),
    /// Makes the last four bytes refer to the target, by a relocation with this addend.
    Refer(Target, RelocationType, i64),
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The record of the function whose stub this is.
    Record,
    /// The library's name, as a C string.
    Library,
    /// The format of the message for a function that cannot be found.
    Complaint,
    /// [`Cpu::open`].
    Open,
    Libc(&'static str),
}
