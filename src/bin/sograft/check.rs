//! `check`: the arguments, output and messages of TensorFlow's `check_cuda_libs.py`.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use goblin::elf::dynamic::DT_SONAME;

use crate::args::Check;
use crate::dynamic::Tables;
use crate::text::Text;
use crate::{Outcome, file};

pub fn check(check: &Check) -> Outcome {
    let (pairs, []) = check.words.as_chunks() else {
        return Err("Expected even number of arguments".into());
    };
    let mut checked = Vec::new();
    for [word, with_soname] in pairs {
        let with_soname = match with_soname.as_bytes() {
            b"True" => true,
            b"False" => false,
            other => return Err(format!("Expected True or False: {}", Text::from(other)).into()),
        };
        let (path, shown) = (Path::new(word), Text::from(&**word));
        if !path.is_file() {
            return Err(format!("No library found under: {shown}").into());
        }
        if with_soname && !is_named_after_its_soname(path) {
            return Err(format!("None of the libraries match their SONAME: {shown}").into());
        }
        checked.extend([word.as_bytes(), b"\n"]);
    }
    io::stdout().write_all(&checked.concat())?;
    Ok(0)
}

/// A file that cannot be read as ELF has no SONAME to match.
fn is_named_after_its_soname(path: &Path) -> bool {
    let soname = file::parse(path, |bytes| {
        Ok(Tables::parse(bytes)?.names(DT_SONAME).next())
    });
    matches!(soname, Ok(Some(soname)) if path.file_name().map(Text::from).as_ref() == Some(&soname))
}
