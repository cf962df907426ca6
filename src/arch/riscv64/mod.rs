//! 64-bit RISC-V with the `lp64d` ABI: relocation kinds, the thread pointer and caches.

pub mod linux;
pub(super) mod stubs;
pub(super) mod thunk;

#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use thunk::choose_and_jump;
pub use thunk::thunk_code;

use super::tls_area::area_symbol;
use super::{BranchGuard, Hwcaps, PltHeader, RelocationKind, Requirements, Width};
use core::arch::asm;
use object::elf;

pub const MACHINE: elf::Machine = elf::EM_RISCV;
/// The bits of `e_flags` that say how arguments are passed, and their value in this process.
pub const CALLING_CONVENTION: [u32; 2] =
    [elf::EF_RISCV_FLOAT_ABI, elf::EF_RISCV_FLOAT_ABI_DOUBLE.0];
/// The CPU's name in Debian's library directories.
pub const TRIPLET: &str = "riscv64-linux-gnu";
/// The flags of this CPU's entries in `ld.so.cache`.
pub const CACHE_FLAGS: u32 = 0x1003;
pub const PAGE_SIZE: Option<usize> = Some(4096);
/// The relocation that makes up most of every table.
pub const RELATIVE: elf::RelocationType = elf::R_RISCV_RELATIVE;
/// The first TLS block starts right at the thread pointer (variant I).
pub const TLS_GAP: Option<usize> = Some(0);
/// What the ABI takes off the offset that goes to `__tls_get_addr`.
pub const TLS_BIAS: usize = 0x800;
pub const PLT_HEADER: PltHeader = PltHeader {
    entry: 0,
    object: 8,
    first_slot: 16,
};
/// Whether glibc turns the addresses in a dynamic section into run-time ones.
pub const REBASES_DYNAMIC_SECTION: bool = false;
/// Landing pads are turned on for a whole process, and not page by page.
pub const BRANCH_GUARD: Option<BranchGuard> = None;
/// No far call is known to be slow on this CPU, so the built-in function serves everywhere.
pub const STATIC_DESCRIPTOR_CODE: Option<&[u8]> = None;
/// No GNU property says which extensions a file needs.
pub const REQUIREMENTS: Option<Requirements> = None;

pub fn relocation_kind(number: elf::RelocationType) -> Option<RelocationKind> {
    use {RelocationKind as Kind, Width::*};
    Some(match number {
        elf::R_RISCV_NONE => Kind::None,
        elf::R_RISCV_RELATIVE => Kind::Relative,
        elf::R_RISCV_IRELATIVE => Kind::Irelative,
        // It also fills the GOT, which has no kind of its own.
        elf::R_RISCV_64 => Kind::Absolute(Word),
        elf::R_RISCV_32 => Kind::Absolute(Unsigned32),
        elf::R_RISCV_JUMP_SLOT => Kind::JumpSlot,
        elf::R_RISCV_TLS_DTPMOD64 => Kind::TlsModule,
        elf::R_RISCV_TLS_DTPREL64 => Kind::TlsOffset,
        elf::R_RISCV_TLS_TPREL64 => Kind::TlsStatic(Word),
        elf::R_RISCV_TLSDESC => Kind::TlsDescriptor,
        elf::R_RISCV_COPY => Kind::Copy,
        _ => return None,
    })
}

/// Whether `r_addend` takes part in the result.
#[inline]
pub fn uses_addend(_number: elf::RelocationType) -> bool {
    true
}

/// Whether calls to this symbol use registers that the lazy entry does not preserve.
pub fn needs_eager_binding(other: elf::SymbolOther) -> bool {
    other.contains(elf::STO_RISCV_VARIANT_CC)
}

/// glibc defines no `glibc-hwcaps` subdirectories for this CPU.
pub fn hwcaps_directories() -> &'static [&'static str] {
    &[]
}

/// The kernel names no platform, so `$PLATFORM` has no value.
pub fn platforms() -> &'static [&'static str] {
    &[]
}

/// `prelink` does not know this CPU, so every slot is as the linker left it.
pub fn unbound_slot(first: usize, _distance: usize) -> usize {
    first
}

#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mv {}, tp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

/// The offset of the vector word from the thread pointer. The arena ends there.
#[inline]
pub fn vector_offset() -> usize {
    let offset;
    // SAFETY: reads a GOT entry that the linker or the system loader has filled.
    unsafe {
        asm!(
            concat!("la.tls.ie {}, ", area_symbol!()),
            out(reg) offset,
            options(nostack, nomem, pure, preserves_flags),
        );
    }
    offset
}

/// # Safety
/// `resolver` must be an ifunc resolver whose library is relocated.
pub unsafe fn call_ifunc(resolver: usize, hwcaps: impl FnOnce() -> Hwcaps) -> usize {
    /// The last argument is reserved.
    type Resolver = extern "C" fn(u64, linux::Probe, usize) -> usize;
    // SAFETY: that is a resolver's type on this CPU.
    let resolver = unsafe { core::mem::transmute::<usize, Resolver>(resolver) };
    resolver(hwcaps()[0], linux::probe_hardware, 0)
}

/// Makes code written to this range visible to instruction fetch. `fence.i` would reach only the core
/// that the thread is on at the moment, so the kernel has to do it.
///
/// # Safety
/// The range must be mapped and readable.
pub unsafe fn flush_instructions(start: usize, length: usize) {
    // SAFETY: the call changes no memory.
    unsafe { linux::syscall(linux::FLUSH_ICACHE, [start, start + length, 0, 0]) };
}

/// The baseline has no vectors, so names are read a word at a time.
pub fn vector_name_reader<T>(_mean_length: usize) -> Option<super::NameReader<T>> {
    None
}

/// Starts to bring a cache line in. Any address will do: it never faults.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: this is `prefetch.r`, which a CPU without it takes for an instruction with no effect.
    unsafe { asm!("ori zero, {}, 1", in(reg) address, options(readonly, nostack, preserves_flags)) }
}
