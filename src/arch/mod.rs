//! Everything that depends on the CPU. Each CPU's folder exports the same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod tls_area;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use tls_area::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

use core::sync::atomic::AtomicUsize;

/// What a relocation computes. S is the symbol's address, A the addend, P the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no CPU has every kind")]
pub enum RelocationKind {
    None,
    /// Load bias + A.
    Relative,
    /// The result of calling load bias + A.
    Irelative,
    /// S + A.
    Absolute(Width),
    /// S + A - P.
    PcRelative(Width),
    /// The symbol's size + A.
    Size(Width),
    /// S, in a GOT entry. A `Rel` table holds no addend for it.
    GotEntry,
    /// As `GotEntry`, for calls only, so it may be bound lazily.
    JumpSlot,
    /// The id of the symbol's TLS module.
    TlsModule,
    /// The symbol's offset in its TLS block + A.
    TlsOffset,
    /// The symbol's offset from the thread pointer + A.
    TlsStatic(Width),
    /// A function and its argument, which give the offset from the thread pointer.
    TlsDescriptor,
    /// Valid in executables only.
    Copy,
}

/// The field that a relocation fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no CPU has every width")]
pub enum Width {
    Word,
    Unsigned32,
    Signed32,
}

/// A CPU's check, page by page, that indirect branches reach landing pads.
#[derive(Clone, Copy)]
pub struct BranchGuard {
    /// The GNU property, and the bit in it, by which a file says that it has the pads.
    pub property: object::elf::GnuPropertyType,
    pub bit: u32,
    /// The flag of `mprotect` that turns the check on.
    pub protection: u32,
}

/// `AT_HWCAP` and `AT_HWCAP2`, which some CPUs pass to ifunc resolvers.
pub type Hwcaps = [u64; 2];

/// Finds the calling thread's address of a variable, given its module id and offset.
pub type TlsSlowPath = extern "C" fn(module: usize, offset: usize) -> usize;

/// Binds a PLT slot, given `GOT[1]` and the slot's index in `DT_JMPREL`. Returns the target.
pub type LazyResolver = extern "C" fn(object: usize, index: usize) -> usize;

/// Bytes of a thunk's code, and of its data.
pub const THUNK_SIZE: usize = 32;

/// Thunks that are part of the program, and so work where no memory may become executable.
pub const BUILT_IN_THUNKS: usize = 256;

pub static THUNK_DATA: [[AtomicUsize; THUNK_SIZE / 8]; BUILT_IN_THUNKS] =
    [const { [const { AtomicUsize::new(0) }; THUNK_SIZE / 8] }; BUILT_IN_THUNKS];
