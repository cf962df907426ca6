//! Where the machine keeps its own C libraries. A static program has to find that out.

use super::{Contents, Input, default_directories};
use crate::arch;
use crate::elf::{self, ProgramHeader};
use crate::event::Rule;
use crate::memory::Bytes;
use crate::os::{Offset, file, path};
use alloc::{format, vec::Vec};
use object::LittleEndian as LE;

fn contents(path: &[u8]) -> Option<Bytes> {
    let file = file::open(path).ok()?;
    let size = file::status(file::borrow(&file)).ok()?.size;
    Bytes::of_file(file::borrow(&file), size)
}

pub fn open(directory: &[u8], name: &[u8]) -> Option<Input<'static>> {
    let path = path::join(directory, name);
    Input::new(
        Contents::File(file::open(&path).ok()?, Offset(0)),
        &path,
        Rule::Runtime,
    )
    .ok()
}

/// The directory of `libc.so.6`. Neither the environment nor a library has a say in it.
///
/// NixOS and Guix have no directory for all libraries. There it is beside the shell's ld.so.
pub fn glibc_directory() -> Option<Vec<u8>> {
    let beside_loader = core::iter::once_with(|| Some(path::split(&shells_loader()?).0.to_vec()));
    default_directories()
        .chain(beside_loader.flatten())
        .find(|directory| open(directory, b"libc.so.6").is_some())
}

fn shells_loader() -> Option<Vec<u8>> {
    let shell = contents(b"/bin/sh")?;
    let headers = shell.get(elf::program_headers(&shell, shell.len(), elf::Role::Program).ok()?)?;
    let headers: &[ProgramHeader] = object::pod::slice_from_all_bytes(headers).ok()?;
    let header = (headers.iter()).find(|it| it.p_type.get(LE) == object::elf::PT_INTERP)?;
    let text = shell.get(header.p_offset.get(LE) as usize..)?;
    let text = core::ffi::CStr::from_bytes_until_nul(text).ok()?.to_bytes();
    text.starts_with(b"/").then(|| text.to_vec())
}

/// The directories that musl's loader searches last.
pub fn musl_directories() -> Vec<Vec<u8>> {
    let cpu = arch::TRIPLET.split('-').next().unwrap_or_default();
    let path = format!("/etc/ld-musl-{cpu}.path");
    if file::status_at(path.as_bytes()).is_none() {
        return ["/lib", "/usr/local/lib", "/usr/lib"].map(Vec::from).into();
    }
    let list = contents(path.as_bytes());
    let entries = list
        .iter()
        .flat_map(|list| list.split(|byte| b":\n".contains(byte)));
    entries
        .filter(|entry| !entry.is_empty())
        .map(Vec::from)
        .collect()
}

/// Whether a file is in one of [`musl_directories`], or below one.
pub fn is_installed_for_musl(file: &[u8]) -> bool {
    let holds = |directory: &Vec<u8>| file.starts_with(&path::join(directory, b""));
    musl_directories().iter().any(holds)
}
