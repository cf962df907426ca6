//! x86-64: relocation kinds and the thread pointer.

mod cpuid;
#[cfg(target_env = "musl")]
mod glibc_thread;
#[cfg(target_os = "linux")]
pub mod linux;
// A soft-float target, as bare metal is, may not touch the vector registers.
#[cfg(target_feature = "sse2")]
mod names;
pub(super) mod stubs;
pub(super) mod thunk;

pub use cpuid::{hwcaps_directories, platforms};
#[cfg(target_env = "musl")]
pub use glibc_thread::find_thread_reads;
#[cfg(target_feature = "sse2")]
pub use names::vector_name_reader;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use thunk::choose_and_jump;
pub use thunk::thunk_code;

use super::{
    BranchGuard, Hwcaps, PltHeader, RelocationKind, Requirements, Width, tls_area::area_symbol,
};
use core::arch::asm;
use object::elf;

pub const MACHINE: elf::Machine = elf::EM_X86_64;
/// The bits of `e_flags` that say how arguments are passed, and their value in this process.
pub const CALLING_CONVENTION: [u32; 2] = [0, 0];
/// The CPU's name in Debian's library directories.
pub const TRIPLET: &str = "x86_64-linux-gnu";
/// The flags of this CPU's entries in `ld.so.cache`.
pub const CACHE_FLAGS: u32 = 0x0303;
/// The page size, where the CPU has only one.
pub const PAGE_SIZE: Option<usize> = Some(4096);
/// The relocation that makes up most of every table.
pub const RELATIVE: elf::RelocationType = elf::R_X86_64_RELATIVE;
/// Bytes of thread control block between the thread pointer and the first TLS block (variant I),
/// or `None` where the blocks lie below the thread pointer (variant II).
pub const TLS_GAP: Option<usize> = None;
/// What the ABI takes off the offset that goes to `__tls_get_addr`.
pub const TLS_BIAS: usize = 0;
pub const PLT_HEADER: PltHeader = PltHeader {
    object: 8,
    entry: 16,
    first_slot: 24,
};
/// Whether glibc turns the addresses in a dynamic section into run-time ones.
pub const REBASES_DYNAMIC_SECTION: bool = true;
/// Linux does not track the indirect branches of programs on this CPU.
pub const BRANCH_GUARD: Option<BranchGuard> = None;
/// A copy of the static TLS descriptor function: `endbr64; mov rax, [rax + 8]; ret`.
pub const STATIC_DESCRIPTOR_CODE: Option<&[u8]> =
    Some(&[0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x40, 0x08, 0xc3]);
/// The psABI's microarchitecture levels.
pub const REQUIREMENTS: Option<Requirements> = Some(Requirements {
    property: elf::GNU_PROPERTY_X86_ISA_1_NEEDED,
    are_met: cpuid::has_levels,
});

#[inline]
pub fn relocation_kind(number: elf::RelocationType) -> Option<RelocationKind> {
    use {RelocationKind as Kind, Width::*};
    Some(match number {
        elf::R_X86_64_NONE => Kind::None,
        elf::R_X86_64_RELATIVE | elf::R_X86_64_RELATIVE64 => Kind::Relative,
        elf::R_X86_64_IRELATIVE => Kind::Irelative,
        elf::R_X86_64_64 => Kind::Absolute(Word),
        elf::R_X86_64_32 => Kind::Absolute(Unsigned32),
        elf::R_X86_64_32S => Kind::Absolute(Signed32),
        elf::R_X86_64_PC64 => Kind::PcRelative(Word),
        elf::R_X86_64_PC32 => Kind::PcRelative(Signed32),
        elf::R_X86_64_SIZE64 => Kind::Size(Word),
        elf::R_X86_64_SIZE32 => Kind::Size(Unsigned32),
        elf::R_X86_64_GLOB_DAT => Kind::GotEntry,
        elf::R_X86_64_JUMP_SLOT => Kind::JumpSlot,
        elf::R_X86_64_DTPMOD64 => Kind::TlsModule,
        elf::R_X86_64_DTPOFF64 => Kind::TlsOffset,
        elf::R_X86_64_TPOFF64 => Kind::TlsStatic(Word),
        elf::R_X86_64_TPOFF32 => Kind::TlsStatic(Signed32),
        elf::R_X86_64_TLSDESC => Kind::TlsDescriptor,
        elf::R_X86_64_COPY => Kind::Copy,
        _ => return None,
    })
}

/// Whether `r_addend` takes part in the result. In a GOT entry it does not: `ld -z mark-plt`
/// keeps the address of the PLT entry there.
#[inline]
pub fn uses_addend(number: elf::RelocationType) -> bool {
    !matches!(number, elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT)
}

/// Whether calls to this symbol use registers that the lazy entry does not preserve.
pub fn needs_eager_binding(_other: elf::SymbolOther) -> bool {
    false
}

/// What a PLT slot held before `prelink` bound it, given what that left in `GOT[1]` and the slot's
/// distance in bytes from `GOT[3]`.
pub fn unbound_slot(first: usize, distance: usize) -> usize {
    first.wrapping_add(distance.wrapping_mul(2))
}

#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI puts the thread pointer's own value at offset 0 of the control block.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The offset of the vector word from the thread pointer. The arena ends there.
#[inline]
pub fn vector_offset() -> usize {
    let offset;
    // SAFETY: reads a GOT entry that the linker or the system loader has filled.
    unsafe {
        asm!(
            concat!("mov {}, qword ptr [rip + ", area_symbol!(), "@GOTTPOFF]"),
            out(reg) offset,
            options(nostack, nomem, pure, preserves_flags),
        );
    }
    offset
}

/// # Safety
/// `resolver` must be an ifunc resolver whose library is relocated.
pub unsafe fn call_ifunc(resolver: usize, _hwcaps: impl FnOnce() -> Hwcaps) -> usize {
    // SAFETY: on this CPU a resolver takes no arguments.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// Makes code written to this range visible to instruction fetch.
///
/// # Safety
/// The range must be mapped and readable.
pub unsafe fn flush_instructions(_start: usize, _length: usize) {}

/// Starts to bring a cache line in. Any address will do: it never faults.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: it is only a hint.
    unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
}

#[cfg(not(target_feature = "sse2"))]
pub fn vector_name_reader<T>(_mean_length: usize) -> Option<super::NameReader<T>> {
    None
}
