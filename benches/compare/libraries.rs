//! The six libraries, and the names to look up in them. goblin reads the files, so neither
//! loader chooses its own questions.

use crate::probe::names::shuffle;
use crate::sample::{Subject, scratch};
use goblin::elf::{Elf, sym};
use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;
use std::{env::consts::ARCH, fs};

/// Smallest first, counting their dependencies.
const SONAMES: [&str; 6] = [
    "libz.so.1",
    "libsqlite3.so.0",
    "libstdc++.so.6",
    "libcrypto.so.3",
    "libcurl.so.4",
    "libLLVM-15.so.1",
];

pub struct Library {
    pub subject: Subject,
    /// How many functions it exports.
    pub functions: usize,
    /// How many names it and its dependencies define.
    pub symbols: usize,
    /// How many files that is.
    pub files: usize,
}

pub static LIBRARIES: LazyLock<[Library; 6]> = LazyLock::new(|| SONAMES.map(prepare));

fn read(soname: &str) -> Vec<u8> {
    let directories = [
        &format!("/usr/lib/{ARCH}-linux-gnu"),
        "/usr/lib64",
        "/usr/lib",
    ];
    let mut files = directories
        .iter()
        .map(|d| fs::read(Path::new(d).join(soname)));
    let found = files.find_map(Result::ok);
    found.unwrap_or_else(|| panic!("{soname} is not installed; scripts/test installs it"))
}

/// The symbols that a lookup without a version finds.
fn exports<'a>(elf: &'a Elf) -> impl Iterator<Item = (&'a str, sym::Sym)> {
    let is_hidden = |index| {
        let version = elf.versym.as_ref().and_then(|table| table.get_at(index));
        version.is_some_and(|version| version.is_hidden())
    };
    let symbols = elf.dynsyms.iter().enumerate();
    symbols
        .filter(move |(index, symbol)| {
            symbol.st_shndx != 0 && symbol.st_bind() != sym::STB_LOCAL && !is_hidden(*index)
        })
        .map(|(_, symbol)| (&elf.dynstrtab[symbol.st_name], symbol))
}

fn prepare(soname: &str) -> Library {
    let (mut files, mut defined) = (vec![soname.to_owned()], HashSet::new());
    let (mut present, mut next) = (Vec::new(), 0);
    while let Some(file) = files.get(next) {
        let bytes = read(file);
        let elf = Elf::parse(&bytes).unwrap();
        for (name, symbol) in exports(&elf) {
            let is_function = matches!(symbol.st_type(), sym::STT_FUNC | sym::STT_GNU_IFUNC);
            if defined.insert(name.to_owned()) && next == 0 && is_function {
                present.push(name.to_owned());
            }
        }
        for &needed in &elf.libraries {
            if !files.iter().any(|file| file == needed) {
                files.push(needed.to_owned());
            }
        }
        next += 1;
    }
    shuffle(&mut present, 1);
    let absent: Vec<String> = present
        .iter()
        .map(|name| near_miss(name, &defined))
        .collect();
    let names = scratch().join(format!("{soname}.names"));
    let text = present.iter().chain(&absent).flat_map(|name| [name, "\0"]);
    fs::write(&names, text.collect::<String>()).unwrap();

    let warm_up = 3 * defined.len() + 4096;
    let arguments = [soname, names.to_str().unwrap(), &warm_up.to_string()];
    Library {
        subject: Subject::new(soname.split_once(".so").unwrap().0, &arguments),
        functions: present.len(),
        symbols: defined.len(),
        files: files.len(),
    }
}

/// What a program asks for when it probes for a newer function: `name2`, `name3` and so on.
fn near_miss(name: &str, defined: &HashSet<String>) -> String {
    let mut candidates = (2..).map(|number| format!("{name}{number}"));
    candidates.find(|name| !defined.contains(name)).unwrap()
}
