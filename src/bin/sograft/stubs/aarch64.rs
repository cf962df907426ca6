//! The stubs' code for AArch64. `x16` holds the record: the ABI leaves it and `x17` free for a PLT.

use goblin::elf::header::EM_AARCH64;
use object::{Architecture, elf};

use super::cpu::Code::{self, Refer, Word};
use super::cpu::Cpu;
use super::cpu::Target::{self, Complaint, Libc, Library, Open, Record};

const STO_AARCH64_VARIANT_PCS: u8 = 0x80;

pub const CPU: Cpu = Cpu {
    machine: EM_AARCH64,
    architecture: Architecture::Aarch64,
    pointer: elf::R_AARCH64_ABS64,
    protection: (
        elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
        elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
    ),
    special_convention: STO_AARCH64_VARIANT_PCS,
    stub: STUB,
    open: OPEN,
    bind: BIND,
};

const BTI_C: Code = Word(0xd503245f);
const BL: Code = Word(0x94000000);
/// `ldr x16, [sp, 224]`
const RELOAD_RECORD: Code = Word(0xf94073f0);
/// `ldar x17, [x16]`. It acquires, so that a thread sees the library as the one that bound it did.
const LOAD_TARGET: Code = Word(0xc8dffe11);
/// `br x17`
const JUMP: Code = Word(0xd61f0220);

const fn function(target: Target) -> Code {
    Refer(target, elf::R_AARCH64_CALL26, 0)
}

const fn page(target: Target) -> Code {
    Refer(target, elf::R_AARCH64_ADR_PREL_PG_HI21, 0)
}

const fn rest(target: Target) -> Code {
    Refer(target, elf::R_AARCH64_ADD_ABS_LO12_NC, 0)
}

#[rustfmt::skip]
const STUB: &[Code] = &[
    BTI_C,
    Word(0x90000010), page(Record),                 // adrp x16, record
    Word(0x91000210), rest(Record),                 // add x16, x16, :lo12:record
    LOAD_TARGET, JUMP,
];

#[rustfmt::skip]
const OPEN: &[Code] = &[
    BTI_C,
    Word(0x90000000), page(Library),                // adrp x0, library
    Word(0x91000000), rest(Library),                // add x0, x0, :lo12:library
    Word(0x52802021),                               // mov w1, 0x101
    Word(0x14000000),                               // b dlopen
    Refer(Libc("dlopen"), elf::R_AARCH64_JUMP26, 0),
];

/// `x8` points to the place for a large result and `x18` is the static chain, so both are
/// arguments too.
#[rustfmt::skip]
const BIND: &[Code] = &[
    BTI_C,
    Word(0xa9b17bfd), Word(0x910003fd),             // stp x29, x30, [sp, -240]!; mov x29, sp
    Word(0xa90107e0), Word(0xa9020fe2),             // stp x0 to x3, [sp, 16]
    Word(0xa90317e4), Word(0xa9041fe6),             // stp x4 to x7, [sp, 48]
    Word(0xa9054be8),                               // stp x8, x18, [sp, 80]
    Word(0xad0307e0), Word(0xad040fe2),             // stp q0 to q3, [sp, 96]
    Word(0xad0517e4), Word(0xad061fe6),             // stp q4 to q7, [sp, 160]
    Word(0xf90073f0),                               // str x16, [sp, 224]
    BL, function(Libc("__errno_location")),
    Word(0xb9400000), Word(0xb900ebe0),             // ldr w0, [x0]; str w0, [sp, 232]

    BL, function(Open),
    Word(0xb40000c0),                               // cbz x0, 1f
    RELOAD_RECORD,
    Word(0xa9408a01),                               // ldp x1, x2, [x16, 8]
    Word(0xf9400e03), Word(0xd63f0060),             // ldr x3, [x16, 24]; blr x3
    Word(0xb5000160),                               // cbnz x0, 2f

    BL, function(Libc("dlerror")),                  // 1:
    Word(0xaa0003e3), Word(0x52800040),             // mov x3, x0; mov w0, 2
    Word(0x90000001), page(Complaint),              // adrp x1, complaint
    Word(0x91000021), rest(Complaint),              // add x1, x1, :lo12:complaint
    RELOAD_RECORD,
    Word(0xf9400602),                               // ldr x2, [x16, 8]
    BL, function(Libc("dprintf")),
    Word(0x52800fe0),                               // mov w0, 127
    BL, function(Libc("_exit")),

    RELOAD_RECORD,                                  // 2:
    Word(0xc89ffe00),                               // stlr x0, [x16]
    BL, function(Libc("__errno_location")),
    Word(0xb940ebe1), Word(0xb9000001),             // ldr w1, [sp, 232]; str w1, [x0]
    RELOAD_RECORD,
    Word(0xad461fe6), Word(0xad4517e4),             // ldp q4 to q7, [sp, 160]
    Word(0xad440fe2), Word(0xad4307e0),             // ldp q0 to q3, [sp, 96]
    Word(0xa9454be8),                               // ldp x8, x18, [sp, 80]
    Word(0xa9441fe6), Word(0xa94317e4),             // ldp x4 to x7, [sp, 48]
    Word(0xa9420fe2), Word(0xa94107e0),             // ldp x0 to x3, [sp, 16]
    Word(0xa8cf7bfd),                               // ldp x29, x30, [sp], 240
    LOAD_TARGET, JUMP,
];
