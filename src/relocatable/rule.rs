//! What a CPU's file tells the linker: the meaning of each relocation, and a few pieces of code.
#![allow(dead_code, reason = "no CPU needs all of it")]

use alloc::vec::Vec;
use object::elf::{RelocationType, SymbolSection};

pub struct Cpu {
    /// `Some(None)` for a relocation that changes nothing.
    pub rule: fn(RelocationType) -> Option<Option<Rule>>,
    /// Whether a GOT entry holds the addend, or the reference to the entry does.
    pub slots_hold_addends: bool,
    /// The CPU's own `st_shndx` for common symbols, if it has one.
    pub large_common: Option<SymbolSection>,
    pub dynamic: DynamicTypes,
    /// A PLT entry, which jumps to what a symbol's GOT entry holds.
    pub jump: fn(symbol: usize) -> Code,
    /// Jumps to `function`, with the address of `handle` as the argument at `position`, 0 to 3.
    pub jump_with_handle: fn(function: usize, handle: usize, position: u8) -> Code,
    /// See [`Target::Detour`].
    pub detour: Option<Detour>,
    /// A function that the compiler expects from its static library.
    pub helper: fn(name: &[u8]) -> Option<Code>,
}

/// Does the work of `instruction` for a variable, given as a symbol and an addend, and then jumps
/// to the symbol `next`.
pub type Detour = fn(instruction: u32, variable: (usize, i64), next: usize) -> Code;

/// The relocations that are left to the loader.
pub struct DynamicTypes {
    pub word: RelocationType,
    pub irelative: RelocationType,
    pub jump_slot: RelocationType,
    pub tls_module: RelocationType,
    pub block_offset: RelocationType,
    pub thread_offset: RelocationType,
    pub thread_offset_32: Option<RelocationType>,
    pub descriptor: RelocationType,
}

pub struct Code {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    /// In its section.
    pub offset: usize,
    pub rule: Rule,
    pub symbol: usize,
    pub addend: i64,
}

/// A relocation stores its target plus its addend, measured from its base, in its field.
#[derive(Clone, Copy)]
pub struct Rule(pub Target, pub Base, pub Field);

impl Rule {
    pub fn at(self, offset: usize, symbol: usize, addend: i64) -> Relocation {
        Relocation {
            offset,
            rule: self,
            symbol,
            addend,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Symbol,
    /// The symbol, or a PLT entry for it.
    Call,
    /// A GOT entry for the symbol.
    Slot(Slot),
    /// The start of the GOT.
    Got,
    /// A thread-local variable's offset in its block.
    BlockOffset,
    /// Its offset from the thread pointer, which only the loader knows.
    ThreadOffset,
    /// As `ThreadOffset`, in an instruction, which no dynamic relocation can fill. The instruction
    /// becomes a jump to code that reads the offset from the GOT.
    Detour,
    Size,
}

/// What a GOT entry holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Address,
    /// An address that is only jumped to.
    Call,
    ThreadOffset,
    /// The argument of `__tls_get_addr` for the variable.
    TlsIndex,
    /// The same for the start of the object's own block.
    TlsBlock,
    Descriptor,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Zero,
    Place,
    Got,
    /// The distance in bytes between the place's 4 KiB page and the target's.
    Page,
    /// The start of the target's own 4 KiB page.
    OwnPage,
    GotPage,
}

#[derive(Clone, Copy)]
pub enum Field {
    Word,
    Signed32,
    Unsigned32,
    /// Gives the 32-bit instruction with the value in it, if that fits.
    Instruction(fn(instruction: u32, value: i64) -> Option<u32>),
}

impl Field {
    pub fn size(self) -> usize {
        match self {
            Self::Word => 8,
            _ => 4,
        }
    }

    /// Stores `value` at the start of `place`. `None` if it does not fit.
    pub fn store(self, place: &mut [u8], value: i64) -> Option<()> {
        match self {
            Self::Word => *place.first_chunk_mut()? = value.to_le_bytes(),
            Self::Signed32 => *place.first_chunk_mut()? = i32::try_from(value).ok()?.to_le_bytes(),
            Self::Unsigned32 => {
                *place.first_chunk_mut()? = u32::try_from(value).ok()?.to_le_bytes()
            }
            Self::Instruction(insert) => {
                let place = place.first_chunk_mut()?;
                *place = insert(u32::from_le_bytes(*place), value)?.to_le_bytes();
            }
        }
        Some(())
    }
}
