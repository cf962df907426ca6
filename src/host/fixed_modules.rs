//! The modules of a process that has no ld.so: the program, and the kernel's vDSO.

use super::{Identity, Lease, Module, PhdrInfo};
use crate::arch;
use crate::elf::ProgramHeader;
use core::ffi::{CStr, c_int};
use object::{LittleEndian as LE, elf};

unsafe extern "C" {
    /// The program's own ELF header, which every linker provides.
    safe static __ehdr_start: elf::FileHeader64<LE>;
}

type Header = elf::FileHeader64<LE>;

/// # Safety
/// `header` must start a module that stays loaded.
unsafe fn headers_of(header: &'static Header) -> &'static [ProgramHeader] {
    let start = core::ptr::from_ref(header) as usize + header.e_phoff.get(LE) as usize;
    // SAFETY: linkers map the program headers with the ELF header; and the caller's promise.
    unsafe { core::slice::from_raw_parts(start as *const _, header.e_phnum.get(LE).into()) }
}

fn find(headers: &[ProgramHeader], kind: elf::ProgramType) -> Option<&ProgramHeader> {
    headers.iter().find(|header| header.p_type.get(LE) == kind)
}

/// # Safety
/// As for [`headers_of`].
unsafe fn describe(header: &'static Header, path: &'static CStr) -> PhdrInfo {
    // SAFETY: the caller's promise.
    let headers = unsafe { headers_of(header) };
    PhdrInfo {
        bias: find(headers, elf::PT_LOAD).map_or(0, |first| {
            let linked_at = first.p_vaddr.get(LE) - first.p_offset.get(LE);
            (core::ptr::from_ref(header) as usize).wrapping_sub(linked_at as usize)
        }),
        path: path.as_ptr(),
        headers: headers.as_ptr(),
        header_count: headers.len() as u16,
        adds: 1,
        subs: 0,
        tls_module: 0,
        tls_data: 0,
    }
}

fn all() -> impl Iterator<Item = PhdrInfo> {
    let program = PhdrInfo {
        tls_module: 1,
        // SAFETY: the program stays loaded.
        ..unsafe { describe(&__ehdr_start, c"") }
    };
    // SAFETY: so does the vDSO.
    let vdso = || unsafe {
        let header = (super::vdso_header() as *const Header).as_ref()?;
        Some(describe(header, super::VDSO))
    };
    core::iter::once(program).chain(core::iter::once_with(vdso).flatten())
}

/// The offset of the program's TLS block from the thread pointer. It does not allocate, because
/// unwinders and signal handlers come here.
pub(super) fn tls_offset() -> usize {
    // SAFETY: the program stays loaded.
    find(unsafe { headers_of(&__ehdr_start) }, elf::PT_TLS).map_or(0, |tls| {
        let [start, size, align] =
            [tls.p_vaddr, tls.p_memsz, tls.p_align].map(|field| field.get(LE) as usize);
        match arch::TLS_GAP {
            Some(gap) => gap.next_multiple_of(align),
            None => start.wrapping_sub((start + size).next_multiple_of(align)),
        }
    })
}

pub fn iterate(visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    let mut statuses = all().map(|info| {
        let tls_data = if info.tls_module == 0 { 0 } else { own_tls(0) };
        visit(&PhdrInfo { tls_data, ..info })
    });
    statuses.find(|&status| status != 0).unwrap_or(0)
}

/// Calls `scan` with the modules.
pub fn modules(scan: &mut dyn FnMut(&[Module<'_>])) {
    // SAFETY: they stay loaded.
    let mut modules: alloc::vec::Vec<_> = all().map(|info| unsafe { Module::new(&info) }).collect();
    modules[0].tls_offset = Some(tls_offset());
    scan(&modules);
}

fn own_tls(offset: usize) -> usize {
    arch::thread_pointer()
        .wrapping_add(tls_offset())
        .wrapping_add(offset)
}

/// The calling thread's address of one of the program's variables.
pub fn tls_address(module: Identity, offset: usize, _lease: Option<&Lease>) -> Option<usize> {
    (module.tls_module != 0).then(|| own_tls(offset))
}

/// # Safety
/// It is unsafe only to match the dynamic host.
pub unsafe fn tls_address_by_id(_module: usize, offset: usize) -> usize {
    own_tls(offset)
}
