//! The stubs' code for x86-64. `r11` holds the record: the ABI leaves it free for a PLT to use.

use goblin::elf::header::EM_X86_64;
use object::Architecture;
use object::elf;

use super::cpu::Code::{self, Bytes, Refer};
use super::cpu::Cpu;
use super::cpu::Target::{self, Complaint, Libc, Library, Open, Record};

pub const CPU: Cpu = Cpu {
    machine: EM_X86_64,
    architecture: Architecture::X86_64,
    pointer: elf::R_X86_64_64,
    protection: (
        elf::GNU_PROPERTY_X86_FEATURE_1_AND,
        elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
    ),
    special_convention: 0,
    stub: STUB,
    open: OPEN,
    bind: BIND,
};

const ENDBR64: Code = Bytes(b"\xf3\x0f\x1e\xfa");
const CALL: Code = Bytes(b"\xe8\0\0\0\0");

const fn function(target: Target) -> Code {
    Refer(target, elf::R_X86_64_PLT32, -4)
}

const fn data(target: Target) -> Code {
    Refer(target, elf::R_X86_64_PC32, -4)
}

#[rustfmt::skip]
const STUB: &[Code] = &[
    ENDBR64,
    Bytes(b"\x4c\x8d\x1d\0\0\0\0"), data(Record),       // lea r11, [record]
    Bytes(b"\x41\xff\x23"),                             // jmp [r11]
];

#[rustfmt::skip]
const OPEN: &[Code] = &[
    ENDBR64,
    Bytes(b"\x48\x8d\x3d\0\0\0\0"), data(Library),      // lea rdi, [library]
    Bytes(b"\xbe\x01\x01\0\0"),                         // mov esi, 0x101
    Bytes(b"\xe9\0\0\0\0"), function(Libc("dlopen")),   // jmp dlopen
];

/// `rax` counts a variadic call's vector arguments and `r10` is the static chain, so both are
/// arguments too. `xsave` keeps the upper parts of `ymm` and `zmm`, if the kernel allows it.
#[rustfmt::skip]
const BIND: &[Code] = &[
    ENDBR64,
    Bytes(b"\x55\x48\x89\xe5"),                         // push rbp; mov rbp, rsp
    Bytes(b"\x50\x57\x56\x52\x51"),                     // push rax, rdi, rsi, rdx, rcx
    Bytes(b"\x41\x50\x41\x51\x41\x52"),                 // push r8, r9, r10
    Bytes(b"\x53\x41\x54\x41\x55\x41\x56"),             // push rbx, r12, r13, r14
    Bytes(b"\x4d\x89\xdc"),                             // mov r12, r11

    // r13d says whether there is xsave, and ebx how much room the vector registers need.
    Bytes(b"\xb8\x01\0\0\0\x0f\xa2"),                   // mov eax, 1; cpuid
    Bytes(b"\xbb\0\x02\0\0"),                           // mov ebx, 512
    Bytes(b"\x81\xe1\0\0\0\x08"),                       // and ecx, OSXSAVE
    Bytes(b"\x41\x89\xcd\x74\x09"),                     // mov r13d, ecx; jz 1f
    Bytes(b"\xb8\x0d\0\0\0\x31\xc9\x0f\xa2"),           // mov eax, 13; xor ecx, ecx; cpuid
    Bytes(b"\x48\x29\xdc\x48\x83\xe4\xc0"),             // 1: sub rsp, rbx; and rsp, -64
    Bytes(b"\x48\x0f\xae\x04\x24"),                     // fxsave64 [rsp]
    Bytes(b"\x45\x85\xed\x74\x1a"),                     // test r13d, r13d; jz 2f
    // xrstor faults unless the reserved part of the header is zero.
    Bytes(b"\x48\x8d\xbc\x24\0\x02\0\0"),               // lea rdi, [rsp + 512]
    Bytes(b"\xb9\x40\0\0\0\x31\xc0\xf3\xaa"),           // mov ecx, 64; xor eax, eax; rep stosb
    Bytes(b"\xb0\x46\x31\xd2"),                         // mov al, XMM | YMM | ZMM; xor edx, edx
    Bytes(b"\x48\x0f\xae\x24\x24"),                     // xsave64 [rsp]
    CALL, function(Libc("__errno_location")),           // 2:
    Bytes(b"\x48\x89\xc3\x44\x8b\x30"),                 // mov rbx, rax; mov r14d, [rax]

    CALL, function(Open),
    Bytes(b"\x48\x85\xc0\x74\x17"),                     // test rax, rax; jz 3f
    Bytes(b"\x48\x89\xc7"),                             // mov rdi, rax
    Bytes(b"\x49\x8b\x74\x24\x08"),                     // mov rsi, [r12 + 8]
    Bytes(b"\x49\x8b\x54\x24\x10"),                     // mov rdx, [r12 + 16]
    Bytes(b"\x41\xff\x54\x24\x18"),                     // call [r12 + 24]
    Bytes(b"\x48\x85\xc0\x75\x2a"),                     // test rax, rax; jnz 4f

    CALL, function(Libc("dlerror")),                    // 3:
    Bytes(b"\xbf\x02\0\0\0"),                           // mov edi, 2
    Bytes(b"\x48\x8d\x35\0\0\0\0"), data(Complaint),    // lea rsi, [complaint]
    Bytes(b"\x49\x8b\x54\x24\x08"),                     // mov rdx, [r12 + 8]
    Bytes(b"\x48\x89\xc1\x31\xc0"),                     // mov rcx, rax; xor eax, eax
    CALL, function(Libc("dprintf")),
    Bytes(b"\xbf\x7f\0\0\0"),                           // mov edi, 127
    CALL, function(Libc("_exit")),

    Bytes(b"\x49\x89\x04\x24\x49\x89\xc3"),             // 4: mov [r12], rax; mov r11, rax
    Bytes(b"\x44\x89\x33"),                             // mov [rbx], r14d
    Bytes(b"\x48\x0f\xae\x0c\x24"),                     // fxrstor64 [rsp]
    Bytes(b"\x45\x85\xed\x74\x0c"),                     // test r13d, r13d; jz 5f
    Bytes(b"\xb8\x46\0\0\0\x31\xd2"),                   // mov eax, XMM | YMM | ZMM; xor edx, edx
    Bytes(b"\x48\x0f\xae\x2c\x24"),                     // xrstor64 [rsp]
    Bytes(b"\x48\x8d\x65\xa0"),                         // 5: lea rsp, [rbp - 96]
    Bytes(b"\x41\x5e\x41\x5d\x41\x5c\x5b"),             // pop r14, r13, r12, rbx
    Bytes(b"\x41\x5a\x41\x59\x41\x58"),                 // pop r10, r9, r8
    Bytes(b"\x59\x5a\x5e\x5f\x58\x5d"),                 // pop rcx, rdx, rsi, rdi, rax, rbp
    Bytes(b"\x41\xff\xe3"),                             // jmp r11
];
