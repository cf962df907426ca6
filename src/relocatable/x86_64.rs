//! x86-64's object files. No instruction is relaxed.

use super::rule::{Base, Code, Cpu, DynamicTypes, Field, Rule, Slot, Target};
use alloc::vec;
use object::elf::{self, RelocationType, SymbolSection};

pub static CPU: Option<Cpu> = Some(Cpu {
    rule,
    slots_hold_addends: false,
    // SHN_X86_64_LCOMMON.
    large_common: Some(SymbolSection(0xff02)),
    dynamic: DynamicTypes {
        word: elf::R_X86_64_64,
        irelative: elf::R_X86_64_IRELATIVE,
        jump_slot: elf::R_X86_64_JUMP_SLOT,
        tls_module: elf::R_X86_64_DTPMOD64,
        block_offset: elf::R_X86_64_DTPOFF64,
        thread_offset: elf::R_X86_64_TPOFF64,
        thread_offset_32: Some(elf::R_X86_64_TPOFF32),
        descriptor: elf::R_X86_64_TLSDESC,
    },
    jump,
    jump_with_handle,
    detour: None,
    helper: |_| None,
});

fn near(target: Target) -> Rule {
    Rule(target, Base::Place, Field::Signed32)
}

fn rule(kind: RelocationType) -> Option<Option<Rule>> {
    use Field::{Signed32, Unsigned32, Word};
    use elf::*;
    const ADDRESS: Target = Target::Slot(Slot::Address);
    Some(Some(match kind {
        R_X86_64_NONE | R_X86_64_TLSDESC_CALL => return Some(None),
        R_X86_64_64 => Rule(Target::Symbol, Base::Zero, Word),
        R_X86_64_32 => Rule(Target::Symbol, Base::Zero, Unsigned32),
        R_X86_64_32S => Rule(Target::Symbol, Base::Zero, Signed32),
        R_X86_64_PC32 => near(Target::Symbol),
        R_X86_64_PC64 => Rule(Target::Symbol, Base::Place, Word),
        R_X86_64_PLT32 => near(Target::Call),
        R_X86_64_PLTOFF64 => Rule(Target::Call, Base::Got, Word),
        R_X86_64_GOTOFF64 => Rule(Target::Symbol, Base::Got, Word),
        R_X86_64_GOTPC32 => near(Target::Got),
        R_X86_64_GOTPC64 => Rule(Target::Got, Base::Place, Word),
        R_X86_64_GOTPCREL
        | R_X86_64_GOTPCRELX
        | R_X86_64_REX_GOTPCRELX
        | R_X86_64_CODE_4_GOTPCRELX => near(ADDRESS),
        R_X86_64_GOTPCREL64 => Rule(ADDRESS, Base::Place, Word),
        R_X86_64_GOT32 => Rule(ADDRESS, Base::Got, Signed32),
        R_X86_64_GOT64 | R_X86_64_GOTPLT64 => Rule(ADDRESS, Base::Got, Word),
        R_X86_64_SIZE32 => Rule(Target::Size, Base::Zero, Unsigned32),
        R_X86_64_SIZE64 => Rule(Target::Size, Base::Zero, Word),
        R_X86_64_TLSGD => near(Target::Slot(Slot::TlsIndex)),
        R_X86_64_TLSLD => near(Target::Slot(Slot::TlsBlock)),
        R_X86_64_GOTTPOFF | R_X86_64_CODE_4_GOTTPOFF | R_X86_64_CODE_6_GOTTPOFF => {
            near(Target::Slot(Slot::ThreadOffset))
        }
        R_X86_64_GOTPC32_TLSDESC | R_X86_64_CODE_4_GOTPC32_TLSDESC => {
            near(Target::Slot(Slot::Descriptor))
        }
        R_X86_64_DTPOFF32 => Rule(Target::BlockOffset, Base::Zero, Signed32),
        R_X86_64_DTPOFF64 => Rule(Target::BlockOffset, Base::Zero, Word),
        R_X86_64_TPOFF32 => Rule(Target::ThreadOffset, Base::Zero, Signed32),
        R_X86_64_TPOFF64 => Rule(Target::ThreadOffset, Base::Zero, Word),
        _ => return None,
    }))
}

fn jump(symbol: usize) -> Code {
    Code {
        // endbr64; jmp [rip + slot]
        bytes: vec![0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, 0, 0, 0, 0],
        relocations: vec![near(Target::Slot(Slot::Call)).at(6, symbol, -4)],
    }
}

fn jump_with_handle(function: usize, handle: usize, position: u8) -> Code {
    // The ModRM bytes for rdi, rsi, rdx and rcx.
    let register = [0x3d, 0x35, 0x15, 0x0d][usize::from(position)];
    Code {
        // endbr64; lea register, [rip + handle]; jmp [rip + slot]
        bytes: vec![
            0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8d, register, 0, 0, 0, 0, 0xff, 0x25, 0, 0, 0, 0,
        ],
        relocations: vec![
            near(Target::Symbol).at(7, handle, -4),
            near(Target::Slot(Slot::Call)).at(13, function, -4),
        ],
    }
}
