//! Opening a library for C code, and giving it a handle or null.
//!
//! # Safety
//! Each function here has `dlopen`'s contract: its caller vouches for the library's code.

use super::flags::{self, Flags};
use super::{SERVICES, caller, home, invalid};
use crate::abi::defaults::Defaults;
use crate::error::{Error, ErrorKind, Result};
use crate::image::Trust;
use crate::link::{Object, Space};
use crate::loader::{self, Request};
use crate::search::Source;
use alloc::sync::Arc;
use core::ffi::{c_int, c_long};

const LM_ID_NEWLM: c_long = -1;

fn invalid_mode(name: &[u8], why: &str) -> Error {
    let error = invalid(&alloc::format!("invalid mode for dlopen(): {why}"));
    error
        .in_glibcs_words("invalid mode for dlopen(): Invalid argument")
        .opening(name)
}

/// `dlopen`, for the object with this id.
pub unsafe fn open_at_home(id: usize, name: &[u8], flags: c_int) -> Result<usize> {
    if Flags(flags).has_private() {
        return Err(invalid_mode(name, "it has an unknown flag"));
    }
    let caller = caller(id)?;
    let space = home(&caller);
    // SAFETY: the caller's promise.
    unsafe { open_for(caller, space, name, flags) }
}

/// `dlmopen`, for the object with this id.
pub unsafe fn open_in(namespace: c_long, id: usize, name: &[u8], flags: c_int) -> Result<usize> {
    let (space, flags) = match Space(namespace as usize) {
        space if name.is_empty() && space != Space::BASE => {
            return Err(invalid("invalid namespace for the main program"));
        }
        // The first library's scope is a new namespace's global scope.
        _ if namespace == LM_ID_NEWLM => (Space::new(), flags | flags::GLOBAL),
        space if loader::is_namespace(space)? => (space, flags),
        _ => return Err(invalid("invalid target namespace in dlmopen()")),
    };
    // SAFETY: the caller's promise.
    unsafe { open_for(caller(id)?, space, name, flags) }
}

pub unsafe fn open_for(
    caller: Arc<Object>,
    space: Space,
    name: &[u8],
    flags: c_int,
) -> Result<usize> {
    let source = Source {
        name: name.to_vec(),
        contents: None,
    };
    // SAFETY: the caller's promise.
    unsafe { open_source(caller, space, source, flags) }
}

pub unsafe fn open_source(
    caller: Arc<Object>,
    space: Space,
    source: Source<'_>,
    flags: c_int,
) -> Result<usize> {
    let flags = Flags(flags);
    // musl takes the lack of both for `RTLD_NOW`.
    if !flags.has_binding_mode() && !caller.is_for_musl {
        return Err(invalid_mode(&source.name, "it needs RTLD_LAZY or RTLD_NOW"));
    }
    if source.name.is_empty() {
        return Ok(loader::program()?.handle());
    }
    // libc's own modules are none of the program's choice.
    let chosen = Defaults::chosen(&caller).filter(|_| !flags.has_private());
    let Defaults {
        mut config,
        mut mode,
    } = chosen.unwrap_or_else(|| Defaults::inherited(&caller));
    // musl never unloads, so code built for it may go on using what it has closed. Where all code is
    // built for musl, only the libraries that stay themselves are taken to count on that.
    let stays = || caller.dynamic.flags_1.contains(object::elf::DF_1_NODELETE);
    mode.no_delete |=
        caller.is_for_musl && caller.is_mapped() && (!crate::host::IS_DYNAMIC_MUSL || stays());
    if config.space != space {
        Arc::make_mut(&mut config).space = space;
    }
    let request = Request {
        source,
        mode: flags.added_to(mode),
        config,
        caller: Some(caller),
        services: &SERVICES,
    };
    // SAFETY: the caller's promise.
    match loader::open(&request, unsafe { Trust::new() }) {
        // glibc gives null and no message for this.
        Err(error) if error.kind() == ErrorKind::NotLoaded => Ok(0),
        opened => opened.map(loader::Handle::into_raw),
    }
}
