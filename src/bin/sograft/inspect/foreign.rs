//! PE and Mach-O: name, dependencies and exports.

use goblin::mach::constants::cputype::get_arch_name_from_types;
use goblin::mach::symbols::N_PEXT;
use goblin::mach::{Mach, MachO, SingleArch};
use goblin::pe::PE;
use goblin::pe::header::machine_to_str;
use goblin::pe::options::ParseOptions;

use super::{Export, Image};
use crate::file::Parsed;
use crate::text::Text;

pub(super) fn read_pe(bytes: &[u8]) -> Parsed<Image> {
    let options = ParseOptions::default().with_parse_resources(false);
    let pe = PE::parse_with_opts(bytes, &options.with_parse_tls_data(false))?;
    let names = pe.exports.iter().filter_map(|export| export.name);
    Ok(Image {
        format: if pe.is_64 { "PE32+" } else { "PE32" },
        machine: machine_to_str(pe.header.coff_header.machine).to_lowercase(),
        name: pe.name.map(Text::from),
        dependencies: pe.libraries.iter().copied().map(Text::from).collect(),
        exports: names.map(Export::new).collect(),
        ..Image::default()
    })
}

/// One image, or each of a universal file's.
pub(super) fn read_mach(bytes: &[u8]) -> Parsed<Vec<Image>> {
    match Mach::parse(bytes)? {
        Mach::Binary(image) => Ok(vec![read_mach_image(&image)?]),
        Mach::Fat(images) => (images.into_iter())
            .map(|image| match image? {
                SingleArch::MachO(image) => read_mach_image(&image),
                SingleArch::Archive(_) => Err("a static library".into()),
            })
            .collect(),
    }
}

fn read_mach_image(image: &MachO<'_>) -> Parsed<Image> {
    // The symbol table, because goblin follows a cycle in the export trie until the stack ends.
    let mut exports = Vec::new();
    for symbol in image.symbols() {
        let (name, entry) = symbol?;
        let is_public = entry.is_global() && entry.n_type & N_PEXT == 0;
        if is_public && !entry.is_stab() && !entry.is_undefined() {
            exports.push(Export::new(name));
        }
    }
    let machine = get_arch_name_from_types(image.header.cputype(), image.header.cpusubtype());
    Ok(Image {
        format: "Mach-O",
        machine: machine.unwrap_or("unknown").into(),
        name: image.name.map(Text::from),
        // goblin puts the image itself first.
        dependencies: image.libs.iter().skip(1).copied().map(Text::from).collect(),
        exports,
        ..Image::default()
    })
}
