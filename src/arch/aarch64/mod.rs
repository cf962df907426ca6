//! AArch64: relocation kinds, the thread pointer and caches.

#[cfg(target_os = "linux")]
pub mod linux;
pub(super) mod stubs;
pub(super) mod thunk;

#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use thunk::choose_and_jump;
pub use thunk::thunk_code;

use super::{
    BranchGuard, Hwcaps, PltHeader, RelocationKind, Requirements, Width, tls_area::area_symbol,
};
use core::arch::asm;
use object::elf;

pub const MACHINE: elf::Machine = elf::EM_AARCH64;
/// The bits of `e_flags` that say how arguments are passed, and their value in this process.
pub const CALLING_CONVENTION: [u32; 2] = [0, 0];
/// The CPU's name in Debian's library directories.
pub const TRIPLET: &str = "aarch64-linux-gnu";
/// The flags of this CPU's entries in `ld.so.cache`.
pub const CACHE_FLAGS: u32 = 0x0a03;
/// A kernel is built for pages of 4, 16 or 64 KiB.
pub const PAGE_SIZE: Option<usize> = None;
/// The relocation that makes up most of every table.
pub const RELATIVE: elf::RelocationType = elf::R_AARCH64_RELATIVE;
/// Bytes of thread control block between the thread pointer and the first TLS block (variant I).
pub const TLS_GAP: Option<usize> = Some(16);
/// What the ABI takes off the offset that goes to `__tls_get_addr`.
pub const TLS_BIAS: usize = 0;
pub const PLT_HEADER: PltHeader = PltHeader {
    object: 8,
    entry: 16,
    first_slot: 24,
};
/// Whether glibc turns the addresses in a dynamic section into run-time ones.
pub const REBASES_DYNAMIC_SECTION: bool = true;
/// Branch target identification: the BTI bit of the feature property, and `PROT_BTI`.
pub const BRANCH_GUARD: Option<BranchGuard> = Some(BranchGuard {
    property: elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
    bit: 1,
    protection: 0x10,
});
/// No far call is known to be slow on this CPU, so the built-in function serves everywhere.
pub const STATIC_DESCRIPTOR_CODE: Option<&[u8]> = None;
/// Files for this CPU do not say which extensions they need.
pub const REQUIREMENTS: Option<Requirements> = None;

pub fn relocation_kind(number: elf::RelocationType) -> Option<RelocationKind> {
    use {RelocationKind as Kind, Width::*};
    /// The ABI's first number for `R_AARCH64_NONE`, which it still asks loaders to accept.
    const WITHDRAWN_NONE: elf::RelocationType = elf::RelocationType(256);
    Some(match number {
        elf::R_AARCH64_NONE | WITHDRAWN_NONE => Kind::None,
        elf::R_AARCH64_RELATIVE => Kind::Relative,
        elf::R_AARCH64_IRELATIVE => Kind::Irelative,
        elf::R_AARCH64_ABS64 => Kind::Absolute(Word),
        elf::R_AARCH64_ABS32 => Kind::Absolute(Unsigned32),
        elf::R_AARCH64_PREL64 => Kind::PcRelative(Word),
        elf::R_AARCH64_PREL32 => Kind::PcRelative(Signed32),
        elf::R_AARCH64_GLOB_DAT => Kind::GotEntry,
        elf::R_AARCH64_JUMP_SLOT => Kind::JumpSlot,
        elf::R_AARCH64_TLS_DTPMOD => Kind::TlsModule,
        elf::R_AARCH64_TLS_DTPREL => Kind::TlsOffset,
        elf::R_AARCH64_TLS_TPREL => Kind::TlsStatic(Word),
        elf::R_AARCH64_TLSDESC => Kind::TlsDescriptor,
        elf::R_AARCH64_COPY => Kind::Copy,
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
    other.contains(elf::STO_AARCH64_VARIANT_PCS)
}

/// glibc defines no `glibc-hwcaps` subdirectories for this CPU.
pub fn hwcaps_directories() -> &'static [&'static str] {
    &[]
}

/// What `$PLATFORM` stands for.
pub fn platforms() -> &'static [&'static str] {
    &["aarch64"]
}

/// What a PLT slot held before `prelink` bound it, given what that left in `GOT[1]` and the slot's
/// distance in bytes from `GOT[3]`.
pub fn unbound_slot(first: usize, _distance: usize) -> usize {
    first
}

#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags))
    };
    pointer
}

/// The offset of the vector word from the thread pointer. The arena ends there.
#[inline]
pub fn vector_offset() -> usize {
    let offset;
    // SAFETY: reads a GOT entry that the linker or the system loader has filled.
    unsafe {
        asm!(
            concat!("adrp {0}, :gottprel:", area_symbol!()),
            concat!("ldr {0}, [{0}, :gottprel_lo12:", area_symbol!(), "]"),
            out(reg) offset,
            options(nostack, nomem, pure, preserves_flags),
        );
    }
    offset
}

/// # Safety
/// `resolver` must be an ifunc resolver whose library is relocated.
pub unsafe fn call_ifunc(resolver: usize, hwcaps: impl FnOnce() -> Hwcaps) -> usize {
    /// `_IFUNC_ARG_HWCAP`: says that there is a second argument.
    const HAS_RECORD: u64 = 1 << 62;
    /// `__ifunc_arg_t`: its own size, `AT_HWCAP` and `AT_HWCAP2`.
    type Record = [u64; 3];
    let [first, second] = hwcaps();
    // SAFETY: that is a resolver's type on this CPU.
    let resolver =
        unsafe { core::mem::transmute::<usize, extern "C" fn(u64, &Record) -> usize>(resolver) };
    resolver(
        first | HAS_RECORD,
        &[size_of::<Record>() as u64, first, second],
    )
}

/// Makes code written to this range visible to instruction fetch.
///
/// # Safety
/// The range must be mapped and readable.
pub unsafe fn flush_instructions(start: usize, length: usize) {
    // The bits of `CTR_EL0` by which a CPU says that it needs no such step.
    const IDC: usize = 1 << 28;
    const DIC: usize = 1 << 29;
    let caches: usize;
    // SAFETY: Linux lets programs read the register and maintain the caches of readable memory.
    unsafe {
        asm!("mrs {}, ctr_el0", out(reg) caches, options(nostack, nomem, preserves_flags));
        let lines = |field: usize| {
            let size = 4 << (caches >> field & 0xf);
            (start / size * size..start + length).step_by(size)
        };
        if caches & IDC == 0 {
            lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        }
        asm!("dsb ish", options(nostack));
        if caches & DIC == 0 {
            lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
            asm!("dsb ish", options(nostack));
        }
        asm!("isb", options(nostack));
    }
}

/// NEON has no masked load, so names are read a word at a time.
pub fn vector_name_reader<T>(_mean_length: usize) -> Option<super::NameReader<T>> {
    None
}

/// Starts to bring a cache line in. Any address will do: it never faults.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: it is only a hint.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    }
}
