//! A process whose only module, as far as we are concerned, is the program.
//!
//! Static glibc may load a second libc for iconv or NSS. That one must stay out of sight.

use super::{Module, PhdrInfo};
use crate::arch;
use crate::elf::ProgramHeader;
use core::ffi::c_int;
use object::{LittleEndian as LE, elf};

unsafe extern "C" {
    /// The program's own ELF header, which every linker provides.
    safe static __ehdr_start: elf::FileHeader64<LE>;
}

fn headers() -> &'static [ProgramHeader] {
    let start = &raw const __ehdr_start as usize + __ehdr_start.e_phoff.get(LE) as usize;
    // SAFETY: linkers map the program headers with the ELF header, and the program stays loaded.
    unsafe { core::slice::from_raw_parts(start as *const _, __ehdr_start.e_phnum.get(LE).into()) }
}

fn header(kind: elf::ProgramType) -> Option<&'static ProgramHeader> {
    headers()
        .iter()
        .find(|header| header.p_type.get(LE) == kind)
}

fn program() -> PhdrInfo {
    PhdrInfo {
        bias: header(elf::PT_LOAD).map_or(0, |first| {
            let linked_at = first.p_vaddr.get(LE) - first.p_offset.get(LE);
            &raw const __ehdr_start as usize - linked_at as usize
        }),
        path: c"".as_ptr(),
        headers: headers().as_ptr(),
        header_count: headers().len() as u16,
        adds: 1,
        subs: 0,
        tls_module: 1,
        tls_data: 0,
    }
}

/// The offset of the program's TLS block from the thread pointer. It does not allocate, because
/// unwinders and signal handlers come here.
pub(super) fn tls_offset() -> usize {
    header(elf::PT_TLS).map_or(0, |tls| {
        let [start, size, align] =
            [tls.p_vaddr, tls.p_memsz, tls.p_align].map(|field| field.get(LE) as usize);
        match arch::TLS_GAP {
            Some(gap) => gap.next_multiple_of(align),
            None => start.wrapping_sub((start + size).next_multiple_of(align)),
        }
    })
}

pub fn iterate(visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    visit(&PhdrInfo {
        tls_data: tls_address(1, 0),
        ..program()
    })
}

pub fn modules(visit: &mut dyn FnMut(Module<'_>)) {
    let info = program();
    // SAFETY: the program stays loaded.
    visit(unsafe { info.module(0, false) });
}

pub fn tls_address(_module: usize, offset: usize) -> usize {
    arch::thread_pointer()
        .wrapping_add(tls_offset())
        .wrapping_add(offset)
}
