//! ELF: exports, versions, thread-local storage and hardening.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use goblin::elf::dynamic::*;
use goblin::elf::header::{EM_AARCH64, machine_to_str};
use goblin::elf::program_header::*;
use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::*;
use goblin::elf::symver::VER_FLG_BASE;
use goblin::elf::{Elf, reloc};
use serde::Serialize;

use super::{Export, Image, field};
use crate::dynamic::Tables;
use crate::file::Parsed;
use crate::text::{Text, list};

pub(super) fn read(bytes: &[u8]) -> Parsed<Image> {
    let tables = Tables::parse(bytes)?;
    Ok(Image {
        format: if tables.elf.is_64 { "ELF64" } else { "ELF32" },
        machine: machine_to_str(tables.elf.header.e_machine).to_lowercase(),
        name: tables.names(DT_SONAME).next(),
        dependencies: tables.names(DT_NEEDED).collect(),
        exports: exports(&tables),
        elf: Some(Details {
            rpath: tables.names(DT_RPATH).collect(),
            runpath: tables.names(DT_RUNPATH).collect(),
            defined_versions: defined_versions(&tables).into_values().collect(),
            needed_versions: needed_versions(&tables),
            tls: Tls::of(&tables),
            hardening: Hardening::of(&tables, bytes),
        }),
        ..Image::default()
    })
}

pub fn exports_of(bytes: &[u8]) -> Parsed<Vec<Export>> {
    Ok(exports(&Tables::parse(bytes)?))
}

fn segment<'a>(elf: &'a Elf<'_>, kind: u32) -> Option<&'a ProgramHeader> {
    elf.program_headers.iter().find(|it| it.p_type == kind)
}

/// By version index, without the one that only names the file.
fn defined_versions(tables: &Tables<'_>) -> BTreeMap<u16, Text> {
    let versions = tables.elf.verdef.iter().flatten();
    let versions = versions.filter(|version| version.vd_flags & VER_FLG_BASE == 0);
    let named = versions.filter_map(|version| {
        let name = version.iter().next()?.vda_name;
        Some((version.vd_ndx, tables.string(name).into()))
    });
    named.collect()
}

fn needed_versions(tables: &Tables<'_>) -> Vec<Needed> {
    let files = tables.elf.verneed.iter().flatten();
    let needed = files.map(|file| Needed {
        library: tables.string(file.vn_file).into(),
        versions: file
            .iter()
            .map(|it| tables.string(it.vna_name).into())
            .collect(),
    });
    needed.collect()
}

fn exports(tables: &Tables<'_>) -> Vec<Export> {
    Vec::from_iter(definitions(tables).into_iter().map(|(_, export)| export))
}

/// Each export, with its entry in the symbol table.
pub fn definitions(tables: &Tables<'_>) -> Vec<(Sym, Export)> {
    let (elf, versions) = (&tables.elf, defined_versions(tables));
    let export = |(index, symbol): (usize, Sym)| {
        let is_defined = symbol.st_shndx != SHN_UNDEF as usize && symbol.st_bind() != STB_LOCAL;
        if !is_defined || !matches!(symbol.st_visibility(), STV_DEFAULT | STV_PROTECTED) {
            return None;
        }
        let mut export = Export::new(tables.string(symbol.st_name));
        if let Some(entry) = elf.versym.as_ref().and_then(|table| table.get_at(index)) {
            export.version = versions.get(&entry.version()).cloned();
            export.hidden = entry.is_hidden();
        }
        export.kind = Some(match symbol.st_type() {
            STT_FUNC => "function",
            STT_GNU_IFUNC => "ifunc",
            STT_OBJECT | STT_COMMON => "variable",
            STT_TLS => "tls",
            _ => "untyped",
        });
        // GNU ld adds a symbol for each version's own name.
        (export.version.as_ref() != Some(&export.name)).then_some((symbol, export))
    };
    elf.dynsyms.iter().enumerate().filter_map(export).collect()
}

#[derive(Serialize)]
pub(super) struct Details {
    rpath: Vec<Text>,
    runpath: Vec<Text>,
    defined_versions: Vec<Text>,
    needed_versions: Vec<Needed>,
    tls: Tls,
    hardening: Hardening,
}

#[derive(Serialize)]
struct Needed {
    library: Text,
    versions: Vec<Text>,
}

#[derive(Serialize)]
struct Tls {
    size: u64,
    align: u64,
    /// How the library's code reaches thread-local variables, its own or those of others.
    models: BTreeSet<&'static str>,
}

impl Tls {
    fn of(tables: &Tables<'_>) -> Tls {
        // Every psABI builds the names of its TLS relocations from the same stems.
        const MODELS: [(&str, &str); 4] = [
            ("_DTPMOD", "dynamic"),
            ("DESC", "descriptors"),
            ("_TPOFF", "initial-exec"),
            ("_TPREL", "initial-exec"),
        ];
        let elf = &tables.elf;
        let kinds: BTreeSet<_> = tables.relocations().map(|it| it.r_type).collect();
        let models = kinds.into_iter().filter_map(|kind| {
            let name = reloc::r_to_str(kind, elf.header.e_machine);
            Some(MODELS.iter().find(|(stem, _)| name.contains(stem))?.1)
        });
        let block = segment(elf, PT_TLS);
        Tls {
            size: block.map_or(0, |block| block.p_memsz),
            align: block.map_or(0, |block| block.p_align),
            models: models.collect(),
        }
    }
}

#[derive(Serialize)]
struct Hardening {
    relro: &'static str,
    executable_stack: bool,
    writable_code: bool,
    text_relocations: bool,
    stack_protector: bool,
    fortified: bool,
    control_flow: Vec<&'static str>,
}

impl Hardening {
    fn of(tables: &Tables<'_>, bytes: &[u8]) -> Hardening {
        let elf = &tables.elf;
        let has_flag = |tag, flag| tables.value(tag).is_some_and(|flags| flags & flag != 0);
        let binds_now = tables.value(DT_BIND_NOW).is_some()
            || has_flag(DT_FLAGS, DF_BIND_NOW)
            || has_flag(DT_FLAGS_1, DF_1_NOW);
        let names = || tables.symbol_names();
        let is_writable_code =
            |it: &ProgramHeader| it.p_type == PT_LOAD && it.is_write() && it.is_executable();
        Hardening {
            relro: match (segment(elf, PT_GNU_RELRO), binds_now) {
                (None, _) => "none",
                (Some(_), false) => "partial",
                (Some(_), true) => "full",
            },
            // Without the header, the default of old toolchains holds, except on AArch64.
            executable_stack: segment(elf, PT_GNU_STACK).map_or(
                elf.header.e_machine != EM_AARCH64,
                ProgramHeader::is_executable,
            ),
            writable_code: elf.program_headers.iter().any(is_writable_code),
            text_relocations: tables.value(DT_TEXTREL).is_some() || has_flag(DT_FLAGS, DF_TEXTREL),
            stack_protector: names().any(|name| name == b"__stack_chk_fail"),
            fortified: names().any(|name| name.starts_with(b"__") && name.ends_with(b"_chk")),
            control_flow: control_flow(elf, bytes),
        }
    }
}

/// The branch and return protections that the GNU property note declares.
fn control_flow(elf: &Elf<'_>, bytes: &[u8]) -> Vec<&'static str> {
    const NT_GNU_PROPERTY_TYPE_0: u32 = 5;
    const X86_FEATURE_1_AND: u32 = 0xc000_0002;
    const AARCH64_FEATURE_1_AND: u32 = 0xc000_0000;
    let (wanted, names) = match elf.header.e_machine {
        EM_AARCH64 => (AARCH64_FEATURE_1_AND, ["BTI", "PAC"]),
        _ => (X86_FEATURE_1_AND, ["IBT", "SHSTK"]),
    };
    let notes = elf.iter_note_headers(bytes).into_iter().flatten();
    let mut notes = notes.map_while(Result::ok);
    let note = notes.find(|note| note.n_type == NT_GNU_PROPERTY_TYPE_0 && note.name == "GNU");
    let words = note.map_or(&[][..], |note| note.desc).as_chunks().0;
    let words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();

    // A property is its type, its size in bytes, and its data padded to a pointer's size.
    let mut rest = &words[..];
    while let [kind, size, data @ ..] = rest {
        if let Some(bits) = data.first().filter(|_| *kind == wanted) {
            let set = (0..).zip(names).filter(|(bit, _)| bits >> bit & 1 != 0);
            return set.map(|(_, name)| name).collect();
        }
        let padded = (*size as usize).next_multiple_of(if elf.is_64 { 8 } else { 4 });
        rest = data.get(padded / 4..).unwrap_or_default();
    }
    Vec::new()
}

impl Details {
    pub(super) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for (label, paths) in [("rpath", &self.rpath), ("runpath", &self.runpath)] {
            if !paths.is_empty() {
                field(out, label, list(paths))?;
            }
        }
        field(out, "versions", list(&self.defined_versions))?;
        for Needed { library, versions } in &self.needed_versions {
            field(
                out,
                "needs",
                format_args!("{} from {library}", list(versions)),
            )?;
        }
        let Tls {
            size,
            align,
            models,
        } = &self.tls;
        match (size, list(models)) {
            (0, models) => field(out, "tls", format_args!("no block; access: {models}"))?,
            (_, models) => field(
                out,
                "tls",
                format_args!("{size} bytes aligned to {align}; access: {models}"),
            )?,
        }
        let hardening = &self.hardening;
        let present = |flags: &[(bool, &'static str)]| -> Vec<&str> {
            flags
                .iter()
                .filter(|flag| flag.0)
                .map(|flag| flag.1)
                .collect()
        };
        let mut strengths = present(&[
            (hardening.relro == "full", "full RELRO"),
            (hardening.relro == "partial", "partial RELRO"),
            (!hardening.executable_stack, "non-executable stack"),
            (hardening.stack_protector, "stack protector"),
            (hardening.fortified, "fortified calls"),
        ]);
        strengths.extend(&hardening.control_flow);
        let weaknesses = present(&[
            (hardening.relro == "none", "no RELRO"),
            (hardening.executable_stack, "executable stack"),
            (hardening.writable_code, "writable code"),
            (hardening.text_relocations, "text relocations"),
        ]);
        field(out, "hardening", list(strengths))?;
        field(out, "weaknesses", list(weaknesses))
    }
}
