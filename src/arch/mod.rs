//! Everything that depends on the CPU. Each CPU's folder exports the same names.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
mod entry;
#[cfg_attr(target_feature = "sse2", path = "x86_64/gnu_table.rs")]
mod gnu_table;
mod names;
mod thunk_table;
mod tls_area;

pub use cpu::*;
pub use entry::*;
pub use gnu_table::{gnu_hash, scan_chain};
pub use names::{NAME_REACH, NameIndex, NameReader, ShortName, rarely, words_from_end};
pub use thunk_table::*;
pub use tls_area::*;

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

/// Where the PLT's first entry expects things, in bytes from `DT_PLTGOT`.
pub struct PltHeader {
    /// The word that tells the resolver which object is calling.
    pub object: usize,
    /// The address of the resolver's entry.
    pub entry: usize,
    pub first_slot: usize,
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

/// The GNU property in which a file lists the instructions that it cannot run without.
#[derive(Clone, Copy)]
pub struct Requirements {
    pub property: object::elf::GnuPropertyType,
    pub are_met: fn(u32) -> bool,
}

/// `AT_HWCAP` and `AT_HWCAP2`, which some CPUs pass to ifunc resolvers.
pub type Hwcaps = [u64; 2];
