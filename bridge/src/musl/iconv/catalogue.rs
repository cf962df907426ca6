//! The names of character sets, and which of the machine's modules converts each.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::super::database::words;
use super::step::Direction;
use crate::lasting::Lasting;
use crate::machine::Machine;

/// What the modules call `wchar_t`.
pub(super) const INTERNAL: &[u8] = b"INTERNAL";

/// An argument of `iconv_open`, such as `ascii//translit`.
pub(super) struct Code {
    /// As the modules spell it: in capitals, and with two slashes.
    pub(super) name: Vec<u8>,
    pub(super) transliterates: bool,
    pub(super) ignores: bool,
}

impl Code {
    pub(super) fn parse(text: &[u8]) -> Code {
        let counts = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,:/".contains(byte);
        let mut text = text.to_ascii_uppercase();
        text.retain(counts);
        let mut parts = text.splitn(3, |&byte| byte == b'/');
        let [set, form, suffixes] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let has = |suffix: &[u8]| {
            suffixes
                .split(|it| b"/,".contains(it))
                .any(|it| it == suffix)
        };
        Code {
            name: [set, b"/", form, b"/"].concat(),
            transliterates: has(b"TRANSLIT"),
            ignores: has(b"IGNORE"),
        }
    }
}

/// What the `gconv-modules` files say. Of two lines about one name, the first holds.
#[derive(Default)]
struct Catalogue {
    aliases: BTreeMap<Vec<u8>, Vec<u8>>,
    decoders: BTreeMap<Vec<u8>, PathBuf>,
    encoders: BTreeMap<Vec<u8>, PathBuf>,
}

fn catalogue() -> &'static Catalogue {
    static CATALOGUE: Lasting<Catalogue> = Lasting::new();
    CATALOGUE.latest_or(read_catalogue)
}

fn read_catalogue() -> Catalogue {
    let chosen = env::var_os("GCONV_PATH").filter(|_| !super::is_privileged());
    let chosen = chosen.iter().flat_map(env::split_paths);
    let system = Machine::attached().and_then(|machine| (machine.gconv_directory)());
    let system = system.map(|directory| PathBuf::from(OsStr::from_bytes(&directory)));
    let mut catalogue = Catalogue::default();
    for directory in chosen.chain(system).flat_map(std::path::absolute) {
        let more = fs::read_dir(directory.join("gconv-modules.d")).into_iter();
        let more = more.flatten().flatten().map(|entry| entry.path());
        let more = more.filter(|path| path.extension() == Some("conf".as_ref()));
        for file in [directory.join("gconv-modules")].into_iter().chain(more) {
            catalogue.add(&directory, &fs::read(file).unwrap_or_default());
        }
    }
    catalogue
}

impl Catalogue {
    fn add(&mut self, directory: &Path, text: &[u8]) {
        for mut words in text.split(|&byte| byte == b'\n').map(words) {
            let [kind, from, to, file] = [(); 4].map(|()| words.next().unwrap_or_default());
            let (from, to) = (from.to_ascii_uppercase(), to.to_ascii_uppercase());
            let path = || {
                let file = [file.strip_suffix(b".so").unwrap_or(file), b".so"].concat();
                directory.join(OsStr::from_bytes(&file))
            };
            match kind {
                b"alias" => _ = self.aliases.entry(from).or_insert(to),
                b"module" if to == INTERNAL => _ = self.decoders.entry(from).or_insert_with(path),
                b"module" if from == INTERNAL => _ = self.encoders.entry(to).or_insert_with(path),
                _ => {}
            }
        }
    }
}

/// The name under which the modules know a character set.
pub(super) fn canonical(name: &[u8]) -> &[u8] {
    catalogue().aliases.get(name).map_or(name, Vec::as_slice)
}

/// The module for a canonical name.
pub(super) fn module(name: &[u8], direction: Direction) -> Option<&'static Path> {
    let modules = match direction {
        Direction::Decode { .. } => &catalogue().decoders,
        Direction::Encode => &catalogue().encoders,
    };
    modules.get(name).map(PathBuf::as_path)
}
