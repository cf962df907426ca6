//! `stubs`: a static archive that stands in for a shared library at link time.
//!
//! Its functions open the library at first use, through the program's `dlopen`. That is the
//! system's in a dynamic program, and sograft's in a static one with the feature `dlfcn`.

mod aarch64;
mod archive;
mod cpu;
mod interface;
mod objects;
mod x86_64;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Outcome;
use crate::args::Stubs;
use crate::file::{self, Parsed};
use crate::survey::Survey;
use crate::text::Text;
use interface::Interface;

pub fn stubs(stubs: &Stubs) -> Outcome {
    let lib = Text::from(&*stubs.lib);
    let files = make(stubs).map_err(|cause| format!("cannot make stubs for {lib}: {cause}"))?;
    let failure = |path: &Path, cause| {
        let path = Text::from(path.as_os_str());
        format!("cannot write {path}: {cause}")
    };
    fs::create_dir_all(&stubs.output).map_err(|cause| failure(&stubs.output, cause))?;
    for (name, contents) in files {
        let path = stubs.output.join(name);
        fs::write(&path, contents).map_err(|cause| failure(&path, cause))?;
    }
    Ok(0)
}

/// The name and contents of each file to write.
fn make(stubs: &Stubs) -> Parsed<Vec<(String, Vec<u8>)>> {
    let path = find(stubs)?;
    let interface = file::parse(&path, |bytes| Interface::read(bytes, stubs.lib.as_bytes()))?;
    let (name, version) = interface.name_and_version()?;
    let archive = archive::write(&objects::write(&interface, name)?)?;

    let version = stubs.package_version.as_deref().unwrap_or(version);
    let packages = stubs.packages.iter().map(String::as_str).chain([name]);
    let descriptions = packages.map(|package| {
        let text = format!(
            "Name: {package}\n\
             Description: Stubs that open lib{name} at first use\n\
             Version: {version}\n\
             Libs: -L${{pcfiledir}} -l{name}\n"
        );
        (format!("{package}.pc"), text.into_bytes())
    });
    Ok(Vec::from_iter(
        descriptions.chain([(format!("lib{name}.a"), archive)]),
    ))
}

/// A path is taken as it is, so that it can lead to a library for another CPU.
fn find(stubs: &Stubs) -> Parsed<PathBuf> {
    if stubs.lib.as_bytes().contains(&b'/') {
        return Ok(PathBuf::from(&stubs.lib));
    }
    let survey = Survey::of(&stubs.lib, &stubs.search);
    match survey.edges.first().and_then(|edge| edge.path.as_ref()) {
        Some(path) => Ok(path.as_path().to_owned()),
        None => Err((survey.require_files().err()).unwrap_or("it has no file".into())),
    }
}

/// Accepts text that means only itself in a file's name, a pkg-config file and a command line.
pub fn plain_word(text: &str) -> Result<String, &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "+-._".contains(letter);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err("it may have only letters, digits and the signs + - . _"),
    }
}
