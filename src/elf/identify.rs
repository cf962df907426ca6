//! Names for the files that people mistake for a shared object.

use alloc::{format, string::String};
use object::elf;

/// What a file without the ELF magic is, and what to do about it.
pub fn not_elf(head: &[u8]) -> &'static str {
    let mentions = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    match head {
        [] => "the file is empty",
        _ if elf::ELFMAG.starts_with(head) => "the file is truncated inside the ELF magic",
        _ if head.starts_with(b"version https://git-lfs") => {
            "the file is a Git LFS pointer, not the library; run `git lfs pull`"
        }
        _ if head.starts_with(b"!<arch>\n") || head.starts_with(b"!<thin>\n") => {
            "the file is a static archive; link it into a shared object first"
        }
        [b'M', b'Z', ..] => "the file is a Windows PE file; use the Linux build",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
        | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
        | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => {
            "the file is a macOS Mach-O file; use the Linux build"
        }
        [0x1f, 0x8b, ..]
        | [b'P', b'K', 3, 4, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..] => "the file is a compressed archive; unpack it first",
        _ if !head.contains(&0)
            && [&b"GROUP"[..], b"INPUT", b"OUTPUT_FORMAT", b"GNU ld script"]
                .into_iter()
                .any(mentions) =>
        {
            "the file is a linker script, which only the static linker reads; \
             open the versioned library that it names"
        }
        _ => "the file is not ELF: e_ident has the wrong magic",
    }
}

pub fn machine(machine: elf::Machine) -> String {
    String::from(match machine {
        elf::EM_X86_64 => "x86-64",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_386 => "i386",
        elf::EM_ARM => "arm",
        elf::EM_RISCV => "riscv",
        elf::EM_PPC64 => "ppc64",
        elf::EM_S390 => "s390",
        elf::EM_MIPS => "mips",
        elf::EM_LOONGARCH => "loongarch",
        other => return format!("e_machine {}", other.0),
    })
}
