//! A static linker for one object file. It gives the bytes of the shared object that `cc -shared`
//! would, which then loads like any other.
//!
//! What a linker makes up, such as the PLT, is added to the object as ordinary sections, symbols
//! and relocations. So the later steps know nothing about it.
#![forbid(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(
    not(any(target_arch = "aarch64", target_arch = "x86_64")),
    path = "other.rs"
)]
mod cpu;
mod frames;
mod got;
mod layout;
mod model;
mod needed;
mod output;
mod read;
mod relocate;
mod rule;
mod stubs;
mod support;
mod symbols;

use crate::error::{Error, ErrorKind, Result};
use alloc::vec::Vec;

/// `file` must start with the header of an object file for this machine.
pub fn link(file: &[u8], page: usize) -> Result<Vec<u8>> {
    let cpu = cpu::CPU.as_ref().ok_or_else(|| {
        let cause = "the file is an object file, which cannot be loaded on this CPU; \
                     link it with -shared";
        Error::new(ErrorKind::Unsupported, cause)
    })?;
    let mut object = read::object(file, cpu)?;
    let libraries = needed::libraries(&object);
    let frames = frames::Index::add_to(&mut object)?;
    support::add_to(&mut object);
    stubs::add_to(&mut object)?;
    let slots = got::add_to(&mut object);
    let layout = layout::place(&mut object, page)?;
    let symbols = symbols::Tables::of(&mut object, &layout)?;
    frames.fill(&mut object)?;
    let image = relocate::image(&object, &layout, &slots)?;
    let frames = frames.span(&object);
    Ok(output::shared_object(
        &object, &layout, image, symbols, &libraries, frames,
    ))
}
