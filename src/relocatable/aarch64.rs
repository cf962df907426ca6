//! AArch64's object files, in the tiny and small code models. No instruction is relaxed.

use super::rule::{Base, Code, Cpu, DynamicTypes, Field, Relocation, Rule, Slot, Target};
use alloc::{vec, vec::Vec};
use object::elf::{self, RelocationType};

pub static CPU: Option<Cpu> = Some(Cpu {
    rule,
    slots_hold_addends: true,
    large_common: None,
    dynamic: DynamicTypes {
        word: elf::R_AARCH64_ABS64,
        irelative: elf::R_AARCH64_IRELATIVE,
        jump_slot: elf::R_AARCH64_JUMP_SLOT,
        tls_module: elf::R_AARCH64_TLS_DTPMOD,
        block_offset: elf::R_AARCH64_TLS_DTPREL,
        thread_offset: elf::R_AARCH64_TLS_TPREL,
        thread_offset_32: None,
        descriptor: elf::R_AARCH64_TLSDESC,
    },
    jump: |symbol| code(&JUMP, jump_references(0, symbol)),
    jump_with_handle,
    detour: Some(detour),
    helper: atomic_operation,
});

/// Puts `value`, a multiple of `1 << SCALE`, in the `WIDTH` bits from bit `AT`.
fn unsigned<const SCALE: u32, const WIDTH: u32, const AT: u32>(
    instruction: u32,
    value: i64,
) -> Option<u32> {
    let fits = value.trailing_zeros() >= SCALE && value >> (SCALE + WIDTH) == 0;
    fits.then(|| instruction & !(((1 << WIDTH) - 1) << AT) | ((value >> SCALE) as u32) << AT)
}

fn signed<const SCALE: u32, const WIDTH: u32, const AT: u32>(
    instruction: u32,
    value: i64,
) -> Option<u32> {
    let low_bits = value & ((1 << (SCALE + WIDTH)) - 1);
    unsigned::<SCALE, WIDTH, AT>(instruction, low_bits)
        .filter(|_| matches!(value >> (SCALE + WIDTH - 1), 0 | -1))
}

/// `adr` and `adrp` keep their two lowest bits apart from the rest.
fn split<const SCALE: u32>(instruction: u32, value: i64) -> Option<u32> {
    let value = value >> SCALE;
    unsigned::<0, 2, 29>(signed::<2, 19, 5>(instruction, value & !3)?, value & 3)
}

fn page(target: Target) -> Rule {
    Rule(target, Base::Page, Field::Instruction(split::<12>))
}

/// The offset in an `add`, or in an access to `1 << SCALE` bytes.
fn in_page<const SCALE: u32>(target: Target) -> Rule {
    let field = Field::Instruction(unsigned::<SCALE, 12, 10>);
    Rule(target, Base::OwnPage, field)
}

fn near(target: Target, insert: fn(u32, i64) -> Option<u32>) -> Rule {
    Rule(target, Base::Place, Field::Instruction(insert))
}

const BRANCH: u32 = 0x1400_0000;

fn rule(kind: RelocationType) -> Option<Option<Rule>> {
    use Target::{BlockOffset, Call, Symbol};
    use elf::*;
    const ADDRESS: Target = Target::Slot(Slot::Address);
    const INDEX: Target = Target::Slot(Slot::TlsIndex);
    const OFFSET: Target = Target::Slot(Slot::ThreadOffset);
    const DESCRIPTOR: Target = Target::Slot(Slot::Descriptor);
    Some(Some(match kind {
        R_AARCH64_NONE | R_AARCH64_TLSDESC_CALL | R_AARCH64_TLSDESC_LDR | R_AARCH64_TLSDESC_ADD => {
            return Some(None);
        }
        R_AARCH64_ABS64 => Rule(Symbol, Base::Zero, Field::Word),
        R_AARCH64_ABS32 => Rule(Symbol, Base::Zero, Field::Unsigned32),
        R_AARCH64_PREL64 => Rule(Symbol, Base::Place, Field::Word),
        R_AARCH64_PREL32 => Rule(Symbol, Base::Place, Field::Signed32),
        R_AARCH64_PLT32 => Rule(Call, Base::Place, Field::Signed32),
        R_AARCH64_CALL26 | R_AARCH64_JUMP26 => near(Call, signed::<2, 26, 0>),
        R_AARCH64_CONDBR19 => near(Call, signed::<2, 19, 5>),
        R_AARCH64_TSTBR14 => near(Call, signed::<2, 14, 5>),
        R_AARCH64_LD_PREL_LO19 => near(Symbol, signed::<2, 19, 5>),
        R_AARCH64_ADR_PREL_LO21 => near(Symbol, split::<0>),
        R_AARCH64_ADR_PREL_PG_HI21 | R_AARCH64_ADR_PREL_PG_HI21_NC => page(Symbol),
        R_AARCH64_ADD_ABS_LO12_NC | R_AARCH64_LDST8_ABS_LO12_NC => in_page::<0>(Symbol),
        R_AARCH64_LDST16_ABS_LO12_NC => in_page::<1>(Symbol),
        R_AARCH64_LDST32_ABS_LO12_NC => in_page::<2>(Symbol),
        R_AARCH64_LDST64_ABS_LO12_NC => in_page::<3>(Symbol),
        R_AARCH64_LDST128_ABS_LO12_NC => in_page::<4>(Symbol),
        R_AARCH64_ADR_GOT_PAGE => page(ADDRESS),
        R_AARCH64_LD64_GOT_LO12_NC => in_page::<3>(ADDRESS),
        R_AARCH64_GOT_LD_PREL19 => near(ADDRESS, signed::<2, 19, 5>),
        R_AARCH64_LD64_GOTPAGE_LO15 => {
            let field = Field::Instruction(unsigned::<3, 12, 10>);
            Rule(ADDRESS, Base::GotPage, field)
        }
        R_AARCH64_TLSGD_ADR_PAGE21 => page(INDEX),
        R_AARCH64_TLSGD_ADD_LO12_NC => in_page::<0>(INDEX),
        R_AARCH64_TLSGD_ADR_PREL21 => near(INDEX, split::<0>),
        R_AARCH64_TLSDESC_ADR_PAGE21 => page(DESCRIPTOR),
        R_AARCH64_TLSDESC_LD64_LO12 => in_page::<3>(DESCRIPTOR),
        R_AARCH64_TLSDESC_ADD_LO12 => in_page::<0>(DESCRIPTOR),
        R_AARCH64_TLSDESC_LD_PREL19 => near(DESCRIPTOR, signed::<2, 19, 5>),
        R_AARCH64_TLSDESC_ADR_PREL21 => near(DESCRIPTOR, split::<0>),
        R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => page(OFFSET),
        R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => in_page::<3>(OFFSET),
        R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => near(OFFSET, signed::<2, 19, 5>),
        R_AARCH64_TLSLD_ADD_DTPREL_HI12 => {
            let high = |instruction, value: i64| unsigned::<0, 12, 10>(instruction, value >> 12);
            Rule(BlockOffset, Base::Zero, Field::Instruction(high))
        }
        R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => in_page::<0>(BlockOffset),
        R_AARCH64_TLSLE_ADD_TPREL_HI12 | R_AARCH64_TLSLE_ADD_TPREL_LO12 => {
            near(Target::Detour, |_, value| signed::<2, 26, 0>(BRANCH, value))
        }
        // The detour adds the whole offset, so the low half stays 0.
        R_AARCH64_TLSLE_ADD_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => return Some(None),
        _ => return None,
    }))
}

fn code(instructions: &[u32], relocations: Vec<Relocation>) -> Code {
    let bytes = instructions.iter().flat_map(|it| it.to_le_bytes());
    Code {
        bytes: bytes.collect(),
        relocations,
    }
}

const ADRP: u32 = 0x9000_0000;
const LOAD: u32 = 0xf940_0000;
const RETURN: u32 = 0xd65f_03c0;
/// `adrp x16, slot; ldr x17, [x16, slot]; br x17`
const JUMP: [u32; 3] = [ADRP | 16, LOAD | 16 << 5 | 17, 0xd61f_0220];

fn jump_references(offset: usize, symbol: usize) -> Vec<Relocation> {
    let slot = Target::Slot(Slot::Call);
    vec![
        page(slot).at(offset, symbol, 0),
        in_page::<3>(slot).at(offset + 4, symbol, 0),
    ]
}

fn jump_with_handle(function: usize, handle: usize, position: u8) -> Code {
    let register = u32::from(position);
    let address = [ADRP | register, 0x9100_0000 | register << 5 | register];
    let mut relocations = jump_references(8, function);
    relocations.push(page(Target::Symbol).at(0, handle, 0));
    relocations.push(in_page::<0>(Target::Symbol).at(4, handle, 0));
    code(&[&address[..], &JUMP].concat(), relocations)
}

/// In place of `add sum, base, #offset`. Any register may be live, so the one it uses is saved.
fn detour(instruction: u32, (symbol, addend): (usize, i64), next: usize) -> Code {
    let (sum, base) = (instruction & 31, instruction >> 5 & 31);
    let spare = (0..2).find(|&it| it != sum && it != base).unwrap_or(2);
    let slot = Target::Slot(Slot::ThreadOffset);
    let instructions = [
        0xf81f_0fe0 | spare, // str spare, [sp, #-16]!
        ADRP | spare,
        LOAD | spare << 5 | spare,
        0x8b00_0000 | spare << 16 | base << 5 | sum, // add sum, base, spare
        0xf841_07e0 | spare,                         // ldr spare, [sp], #16
        BRANCH,
    ];
    let relocations = vec![
        page(slot).at(4, symbol, addend),
        in_page::<3>(slot).at(8, symbol, addend),
        near(Target::Symbol, signed::<2, 26, 0>).at(20, next, 0),
    ];
    code(&instructions, relocations)
}

/// `__aarch64_ldadd4_relax` and its kin, which compilers call by default. Each is a loop of an
/// exclusive load and store, with an ordering that is strong enough for every suffix.
fn atomic_operation(name: &[u8]) -> Option<Code> {
    let name = str::from_utf8(name.strip_prefix(b"__aarch64_")?).ok()?;
    let (name, ordering) = name.split_once('_')?;
    let (operation, bytes) = name.split_at(name.find(|it: char| it.is_ascii_digit())?);
    let scale = ["1", "2", "4", "8", "16"]
        .iter()
        .position(|&it| it == bytes)? as u32;
    let (size, wide) = (scale << 30, u32::from(scale == 3) << 31);
    // ldaxr x0, [pointer] and stlxr w15, value, [pointer]
    let load = |pointer: u32| size | 0x085f_fc00 | pointer << 5;
    let store = |value: u32, pointer: u32| size | 0x080f_fc00 | pointer << 5 | value;
    let retry = |back: u32| 0x3500_000f | (back.wrapping_neg() & 0x7ffff) << 5; // cbnz w15
    const SAVE: u32 = 0xaa00_03f0; // mov x16, x0
    // `combine` is an instruction for x17 = x0 OP x16.
    let modify = |combine: u32| {
        let combine = wide | combine | 16 << 16 | 17;
        vec![SAVE, load(1), combine, store(17, 1), retry(3)]
    };
    let mut instructions = match (operation, scale) {
        ("cas", 4) => vec![
            SAVE,
            0xaa01_03f1, // mov x17, x1
            0xc87f_8480, // ldaxp x0, x1, [x4]
            0xeb10_001f, // cmp x0, x16
            0xfa51_0020, // ccmp x1, x17, #0, eq
            // The pair was read as one only if a store succeeds, so a mismatch stores it back.
            0x9a80_004d, // csel x13, x2, x0, eq
            0x9a81_006e, // csel x14, x3, x1, eq
            0xc82f_b88d, // stlxp w15, x13, x14, [x4]
            retry(6),
        ],
        (_, 4) => return None,
        ("cas", _) => {
            // cmp x0, x16, with x16 cut to the size
            let compare = wide | 0x6b30_001f | scale << 13;
            let skip_if_unequal = 0x5400_0061;
            let exchange = [skip_if_unequal, store(1, 2), retry(4)];
            [&[SAVE, load(2), compare][..], &exchange].concat()
        }
        ("swp", _) => vec![SAVE, load(1), store(16, 1), retry(2)],
        ("ldadd", _) => modify(0x0b00_0000),
        ("ldclr", _) => modify(0x0a20_0000),
        ("ldeor", _) => modify(0x4a00_0000),
        ("ldset", _) => modify(0x2a00_0000),
        _ => return None,
    };
    match ordering {
        "relax" | "acq" | "rel" | "acq_rel" => {}
        "sync" => instructions.push(0xd503_3bbf), // dmb ish
        _ => return None,
    }
    instructions.push(RETURN);
    Some(code(&instructions, Vec::new()))
}
