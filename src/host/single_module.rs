//! A process whose only module, as far as we are concerned, is the program.
//!
//! Static glibc may load a second libc for iconv or NSS. That one must stay out of sight.

use super::{FoundObject, Module, PhdrInfo, Stamp};
use crate::elf::{Layout, ProgramHeader};
use alloc::vec::Vec;
use core::ffi::c_int;
use object::{LittleEndian as LE, elf};

unsafe extern "C" {
    /// The program's own ELF header, which every linker provides.
    safe static __ehdr_start: elf::FileHeader64<LE>;
}

fn program() -> PhdrInfo {
    let start = &raw const __ehdr_start as usize;
    let mut info = PhdrInfo {
        bias: 0,
        path: c"".as_ptr(),
        headers: (start + __ehdr_start.e_phoff.get(LE) as usize) as *const ProgramHeader,
        header_count: __ehdr_start.e_phnum.get(LE),
        adds: 1,
        subs: 0,
        tls_module: 1,
        tls_data: 0,
    };
    // SAFETY: the program stays loaded.
    let first = unsafe { info.module(0, false) }
        .headers
        .iter()
        .find(|header| header.p_type.get(LE) == elf::PT_LOAD);
    info.bias = first.map_or(0, |first| {
        start - (first.p_vaddr.get(LE) - first.p_offset.get(LE)) as usize
    });
    info
}

/// The program's layout, its bias, and its TLS block's offset from the thread pointer.
pub(super) fn program_tls() -> Option<(Layout, usize, usize)> {
    let info = program();
    // SAFETY: the program stays loaded.
    let layout = Layout::read(unsafe { info.module(0, false) }.headers);
    let tls = layout.tls?;
    let offset = match crate::arch::TLS_GAP {
        Some(gap) => gap.next_multiple_of(tls.align),
        None => tls
            .image
            .start
            .0
            .wrapping_sub((tls.image.start.0 + tls.size).next_multiple_of(tls.align)),
    };
    Some((layout, info.bias, offset))
}

pub fn iterate(visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    visit(&program())
}

pub fn modules(visit: &mut dyn FnMut(Module<'_>)) {
    let info = program();
    // SAFETY: the program stays loaded.
    visit(unsafe { info.module(0, false) });
}

pub fn learn(_find: &dyn Fn(&[u8]) -> Option<usize>) {}

pub fn global_scope() -> Option<Vec<usize>> {
    None
}

pub fn stamp() -> Stamp {
    [1, 0, 0]
}

pub fn find_object(_address: usize) -> Option<Option<FoundObject>> {
    None
}

pub fn static_tls_offset(_link_map: usize) -> Option<usize> {
    program_tls().map(|(_, _, offset)| offset)
}

pub fn tls_address(_module: usize, offset: usize) -> usize {
    crate::arch::thread_pointer()
        .wrapping_add(static_tls_offset(0).unwrap_or(0))
        .wrapping_add(offset)
}
