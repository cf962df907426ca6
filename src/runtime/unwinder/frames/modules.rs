//! The module at an address, and where its unwind tables are.

use super::reader::{Bases, Tables};
use super::records::Fde;
use crate::elf::ProgramHeader;
use crate::link::DIRECTORY;
use core::ffi::c_ulong;
use core::ops::Range;
use object::{LittleEndian as LE, elf};

unsafe extern "C" {
    /// The program's own ELF header, which every linker provides.
    safe static __ehdr_start: elf::FileHeader64<LE>;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
}

struct Module {
    memory: Range<usize>,
    /// The address of its `.eh_frame_hdr`.
    header: Option<usize>,
}

/// The FDE that covers `address`, if a module has one.
///
/// # Safety
/// The module there must stay loaded while the result is used.
#[inline]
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
fn host_module_at(address: usize) -> Option<Module> {
    let module =
        (Resident::program().module_at(address)).or_else(|| Resident::vdso()?.module_at(address));
    #[cfg(target_env = "gnu")]
    let module = module.or_else(|| opened_by_glibc(address));
    module
}

/// Whether `section` is in the program, and the program has a search table for it.
pub fn program_indexes(section: usize) -> bool {
    (Resident::program().module_at(section)).is_some_and(|program| {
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

/// The executable segment of the program that holds `address`.
#[cfg(target_env = "musl")]
pub fn program_code(address: usize) -> Option<Tables> {
    let program = Resident::program();
    let code = (program.of_type(elf::PT_LOAD))
        .filter(|header| header.p_flags.get(LE).contains(elf::PF_R | elf::PF_X))
        .map(|header| program.memory(header))
        .find(|memory| memory.contains(&address))?;
    // SAFETY: the segment is readable, and the program stays loaded.
    Some(unsafe { Tables::new(code, Bases::default()) })
}

/// A module that the kernel has mapped, for good.
struct Resident {
    bias: usize,
    headers: &'static [ProgramHeader],
}

impl Resident {
    fn program() -> Self {
        // SAFETY: linkers map the program headers with the ELF header.
        unsafe { Self::new(&raw const __ehdr_start) }
    }

    fn vdso() -> Option<Self> {
        const AT_SYSINFO_EHDR: c_ulong = 33;
        let start = getauxval(AT_SYSINFO_EHDR);
        // SAFETY: the kernel maps the whole file.
        (start != 0).then(|| unsafe { Self::new(start as *const _) })
    }

    /// # Safety
    /// `file` must start a module's first segment, which must hold the program headers and stay.
    unsafe fn new(file: *const elf::FileHeader64<LE>) -> Self {
        // SAFETY: the caller's promise.
        let headers = unsafe {
            let start = file.byte_add((*file).e_phoff.get(LE) as usize);
            core::slice::from_raw_parts(start.cast(), (*file).e_phnum.get(LE).into())
        };
        let mut module = Self { bias: 0, headers };
        let first = module.of_type(elf::PT_LOAD).next();
        let linked_at = first.map_or(0, |it| it.p_vaddr.get(LE) - it.p_offset.get(LE));
        module.bias = file.addr().wrapping_sub(linked_at as usize);
        module
    }

    fn of_type(&self, kind: elf::ProgramType) -> impl Iterator<Item = &'static ProgramHeader> {
        (self.headers.iter()).filter(move |header| header.p_type.get(LE) == kind)
    }

    fn memory(&self, header: &ProgramHeader) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr.get(LE) as usize);
        start..start + header.p_memsz.get(LE) as usize
    }

    fn module_at(&self, address: usize) -> Option<Module> {
        let memory = |kind| self.of_type(kind).map(|header| self.memory(header));
        let whole = memory(elf::PT_LOAD).reduce(|first, last| first.start..last.end)?;
        whole.contains(&address).then(|| Module {
            memory: whole,
            header: memory(elf::PT_GNU_EH_FRAME).next().map(|it| it.start),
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
