//! The module at an address, and where its unwind tables are.

use super::reader::{Bases, Tables};
use super::records::Fde;
use crate::host::{self, PhdrInfo};
use crate::link::DIRECTORY;
use crate::runtime::copies;
use core::ops::Range;
use object::{LittleEndian as LE, elf};

struct Module {
    memory: Range<usize>,
    /// The address of its `.eh_frame_hdr`.
    header: Option<usize>,
}

/// The FDE that covers `address`, if a module has one.
///
/// # Safety
/// The module there must stay loaded while the result is used.
#[inline(always)]
pub unsafe fn find(address: usize) -> Option<Fde> {
    let module = module_at(address)?;
    // SAFETY: the caller's promise. Tables that point into a gap are their library's own fault,
    // and are read only once that library's code is running.
    let tables = unsafe { Tables::new(module.memory, Bases::default()) };
    Fde::search(&tables, module.header?, address)
}

#[inline]
fn module_at(address: usize) -> Option<Module> {
    let known = DIRECTORY.read(|directory| {
        let image = &directory.by_address(address)?.image;
        let header = image.layout.eh_frame_header;
        Some(Module {
            memory: image.range(),
            header: header.map(|header| image.address(header.start)),
        })
    });
    known.or_else(|| host_module_at(address))
}

/// The directory is empty until the first open, and a program may panic before that.
#[cold]
fn host_module_at(address: usize) -> Option<Module> {
    let module = find_resident(|it| it.module_at(address)).or_else(|| of_inner_copy(address));
    #[cfg(target_env = "gnu")]
    let module = module.or_else(|| opened_by_glibc(address));
    module
}

/// A library that a plugin's own copy of sograft has loaded.
fn of_inner_copy(address: usize) -> Option<Module> {
    let found = copies::find_in_others(address)?;
    Some(Module {
        memory: found.start..found.end,
        header: Some(found.eh_frame_header).filter(|&header| header != 0),
    })
}

/// Whether `section` is in the program, and the program has a search table for it.
pub fn program_indexes(section: usize) -> bool {
    find_resident(|it| it.module_at(section)).is_some_and(|program| {
        // SAFETY: the program stays loaded.
        let tables = unsafe { Tables::new(program.memory, Bases::default()) };
        let first = Fde::all(tables, section).next();
        (first.zip(program.header)).is_some_and(|(first, header)| {
            Fde::search(&tables, header, first.code.start)
                .is_some_and(|found| found.address == first.address)
        })
    })
}

#[cfg(target_env = "musl")]
pub fn is_in_module(address: usize) -> bool {
    module_at(address).is_some()
}

/// The executable segment of one of the host's modules that holds `address`.
#[cfg(target_env = "musl")]
pub fn program_code(address: usize) -> Option<Tables> {
    let code = find_resident(|it| {
        let mut segments = it.segments(elf::PT_LOAD, elf::PF_R | elf::PF_X);
        segments.find(|memory| memory.contains(&address))
    })?;
    // SAFETY: the segment is readable, and stays loaded.
    Some(unsafe { Tables::new(code, Bases::default()) })
}

/// What `ask` says of the first of the host's modules that it has an answer for.
fn find_resident<T>(ask: impl Fn(&Resident<'_>) -> Option<T>) -> Option<T> {
    let mut answer = None;
    host::iterate(&mut |info| {
        answer = ask(&Resident(info));
        answer.is_some().into()
    });
    answer
}

/// A module that the kernel or musl's loader has mapped, for good.
struct Resident<'a>(&'a PhdrInfo);

impl Resident<'_> {
    /// The memory of each segment of this kind that has these flags.
    fn segments(
        &self,
        kind: elf::ProgramType,
        flags: elf::ProgramFlags,
    ) -> impl Iterator<Item = Range<usize>> {
        let info = self.0;
        // SAFETY: the host's record of a module names its headers.
        let headers =
            unsafe { core::slice::from_raw_parts(info.headers, info.header_count.into()) };
        (headers.iter())
            .filter(move |it| it.p_type.get(LE) == kind && it.p_flags.get(LE).contains(flags))
            .map(|header| {
                let start = info.bias.wrapping_add(header.p_vaddr.get(LE) as usize);
                start..start + header.p_memsz.get(LE) as usize
            })
    }

    fn module_at(&self, address: usize) -> Option<Module> {
        let segments = |kind| self.segments(kind, elf::PF_R);
        let whole = segments(elf::PT_LOAD).reduce(|first, last| first.start..last.end)?;
        whole.contains(&address).then(|| Module {
            memory: whole,
            header: segments(elf::PT_GNU_EH_FRAME).next().map(|it| it.start),
        })
    }
}

// The reference is weak, because glibc 2.34 lacks the function.
#[cfg(target_env = "gnu")]
core::arch::global_asm!(
    ".pushsection .data.rel.ro.sograft_glibc_find_object, \"aw\"",
    ".balign 8",
    ".weak _dl_find_object",
    ".globl sograft_glibc_find_object",
    ".hidden sograft_glibc_find_object",
    "sograft_glibc_find_object: .quad _dl_find_object",
    ".popsection",
);

/// A library that the program has opened with glibc's own `dlopen`.
#[cfg(target_env = "gnu")]
fn opened_by_glibc(address: usize) -> Option<Module> {
    /// `struct dl_find_object`, with its reserved tail.
    type Found = [usize; 12];
    unsafe extern "C" {
        safe static sograft_glibc_find_object: Option<extern "C" fn(usize, &mut Found) -> i32>;
    }
    let mut found = Found::default();
    let status = sograft_glibc_find_object?(address, &mut found);
    let [_flags, start, end, _link_map, header, ..] = found;
    (status == 0).then(|| Module {
        memory: start..end,
        header: (header != 0).then_some(header),
    })
}
