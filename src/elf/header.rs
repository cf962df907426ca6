//! The file header: is this a shared object for this machine?

use super::{LE, ProgramHeader, identify, read};
use crate::error::{Error, ErrorKind, Result};
use crate::os::Errno;
use crate::{arch, limits};
use alloc::format;
use core::ops::Range;
use object::{LittleEndian, elf};

/// What a file is opened as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// For a library, which gets no more than glibc would give it.
    Library,
    /// For the host.
    LibraryOrObject,
    /// To be run, so it may be linked for a fixed address.
    Program,
}

/// Whether `head` starts an object file for this machine.
pub fn is_object_file(head: &[u8]) -> bool {
    read(head, 0).is_some_and(|header: &elf::FileHeader64<LittleEndian>| {
        head.starts_with(&elf::ELFMAG)
            && header.e_type.get(LE) == elf::ET_REL
            && header.e_ident.version == elf::EV_CURRENT
            && check_machine(header).is_ok()
    })
}

/// Checks the header at the start of `head`, and gives the program headers' place in the file.
pub fn program_headers(head: &[u8], file_size: usize, role: Role) -> Result<Range<usize>> {
    let is_short = head.len() < size_of::<elf::FileHeader64<LittleEndian>>();
    let words = if is_short {
        "file too short"
    } else {
        "invalid ELF header"
    };
    if !head.starts_with(&elf::ELFMAG) {
        return Err(Error::invalid(identify::not_elf(head)).in_glibcs_words(words));
    }
    let header: &elf::FileHeader64<LittleEndian> = read(head, 0).ok_or_else(|| {
        Error::invalid("the file is truncated inside the ELF header").in_glibcs_words(words)
    })?;
    check_machine(header)?;
    const ONLY: &str = "only ET_DYN and ET_EXEC can be loaded";
    let fault = match header.e_type.get(LE) {
        _ if header.e_ident.version != elf::EV_CURRENT => Some((
            "e_ident holds an unknown ELF version",
            "ELF file version ident does not match current one",
        )),
        elf::ET_DYN => None,
        elf::ET_EXEC if role == Role::Program => None,
        elf::ET_EXEC => Some((
            "the file is an executable (e_type), not a shared object; build it with -shared",
            "cannot dynamically load executable",
        )),
        elf::ET_REL => Some((
            "the file is an object file (e_type), which only the host can open; link it with -shared",
            ONLY,
        )),
        _ => Some(("e_type is not that of a shared object", ONLY)),
    };
    if let Some((fault, words)) = fault {
        return Err(Error::invalid(fault).in_glibcs_words(words));
    }
    if usize::from(header.e_phentsize.get(LE)) != size_of::<ProgramHeader>() {
        return Err(Error::invalid(
            "e_phentsize is not the size of a program header",
        ));
    }
    let count = usize::from(header.e_phnum.get(LE));
    if count > limits::PROGRAM_HEADERS {
        return Err(Error::limit("e_phnum", limits::PROGRAM_HEADERS));
    }
    let start = header.e_phoff.get(LE) as usize;
    match start.checked_add(count * size_of::<ProgramHeader>()) {
        Some(end) if end <= file_size => Ok(start..end),
        _ => Err(Error::invalid(format!(
            "the file is truncated: it has {file_size} bytes, and e_phoff puts the \
             program headers past them"
        ))
        .in_glibcs_words("cannot read file data")),
    }
}

fn check_machine(header: &elf::FileHeader64<LittleEndian>) -> Result<()> {
    let (ident, machine) = (&header.e_ident, header.e_machine.get(LE));
    let (flags, [convention, own_convention]) =
        (header.e_flags.get(LE).0, arch::CALLING_CONVENTION);
    let built_for = match (ident.class, ident.data) {
        (elf::ELFCLASS64, elf::ELFDATA2LSB) if machine != arch::MACHINE => {
            identify::machine(machine)
        }
        (elf::ELFCLASS64, elf::ELFDATA2LSB) if flags & convention != own_convention => {
            format!("another calling convention (e_flags {flags:#x})")
        }
        (elf::ELFCLASS64, elf::ELFDATA2LSB) => match ident.os_abi {
            elf::ELFOSABI_NONE | elf::ELFOSABI_GNU => return Ok(()),
            other => format!("another operating system (EI_OSABI {})", other.0),
        },
        (elf::ELFCLASS32, elf::ELFDATA2LSB) => format!("32-bit {}", identify::machine(machine)),
        (elf::ELFCLASS32 | elf::ELFCLASS64, elf::ELFDATA2MSB) => {
            format!(
                "big-endian {}",
                identify::machine(elf::Machine(machine.0.swap_bytes()))
            )
        }
        _ => {
            return Err(Error::invalid(
                "e_ident holds an unknown class or byte order",
            ));
        }
    };
    let cause = format!(
        "built for {built_for}, this process is {}",
        identify::machine(arch::MACHINE)
    );
    let words = match (ident.class, ident.data) {
        (elf::ELFCLASS32, _) => "wrong ELF class: ELFCLASS32".into(),
        (_, elf::ELFDATA2MSB) => "ELF file data encoding not little-endian".into(),
        _ if machine == arch::MACHINE && flags & convention == own_convention => {
            "ELF file OS ABI invalid".into()
        }
        // glibc takes a file for another CPU for no file at all.
        _ => Errno::NOENT.as_glibcs_failed_open(),
    };
    Err(Error::new(ErrorKind::WrongMachine, cause).in_glibcs_words(words))
}
