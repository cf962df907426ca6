//! The libraries that a process can have only once, and what stands for them in a static host.

use super::{Chosen, Mapper, Want};
use crate::elf::Purpose;
use crate::error::{Error, ErrorKind};
use crate::event::Rule;
use crate::host;
use crate::link::{Exports, Object};
use crate::loader::graph::Key;
use crate::search::machine;
use alloc::sync::Arc;

impl Mapper<'_> {
    /// What stands for such a library, wherever its file is.
    pub(super) fn runtime_for(&mut self, want: Want<'_>, soname: &[u8]) -> Option<Chosen> {
        let key = || Key::Name(soname.to_vec());
        let Some(name) = host::bridge::stand_in(soname) else {
            return (host::is_libc(soname) || soname == host::UNWINDER)
                .then(|| self.known(key()))?;
        };
        let is_named = |object: &&Arc<Object>| object.is_bridge() && object.name() == name;
        let bridge = (
            self.graph.host().iter().find(is_named)?.clone(),
            Rule::Bridge,
        );
        if soname != host::LIBM {
            return Some(bridge);
        }
        self.known(key()).or_else(|| {
            // As under glibc, it counts as loaded only once something has asked for it.
            if self.request.mode.no_load {
                return None;
            }
            if !self.request.config.may_read_machine() {
                return Some(bridge);
            }
            let chosen = self.machine_libm(want).unwrap_or(bridge);
            self.remember(&chosen.0, key());
            Some(chosen)
        })
    }

    /// The machine's own libm, if the bridge serves all that it imports. It has functions that the
    /// bridge lacks, and gives the results that other programs get on this machine.
    fn machine_libm(&self, want: Want<'_>) -> Option<Chosen> {
        let directory = machine::glibc_directory()?;
        let input = machine::open(&directory, host::LIBM)?;
        let libm = self.admit(want, &input).ok()?;
        let mut imports = (1..libm.symbols.hash.indices().end).filter(|&index| {
            let symbol = libm.symbols.entry(index);
            symbol.is_some_and(|it| !it.is_defined() && it.binding() != object::elf::STB_WEAK)
        });
        let is_served = |index| {
            let query = libm.symbols.query(index, Purpose::Reference);
            query.is_ok_and(|query| self.graph.host().iter().any(|it| it.find(&query).is_some()))
        };
        let is_usable = libm.name() == host::LIBM && imports.all(is_served);
        let loader = (libm.dynamic.dependencies.iter()).find(|it| host::is_loader(&it.name));
        let loader = loader.and_then(|it| Exports::read(&directory, &it.name));
        let knows_cpu = host::bridge::describe_cpu(&|name| loader.as_ref()?.contents(name));
        // Otherwise it is older than the libm in a static glibc, and would run slower.
        (is_usable && (knows_cpu || host::IS_MUSL)).then_some((libm, input.rule))
    }
}

/// The error for a library that needs `soname`, which is a C library that this process lacks.
pub(super) fn no_libc(soname: &[u8]) -> Error {
    let has_glibc = cfg!(feature = "std") && !host::IS_MUSL;
    if has_glibc && host::is_musl(soname) {
        return Error::new(
            ErrorKind::Unsupported,
            "the library needs musl, and this program's C library is glibc",
        )
        .note("use a build of the library for glibc, or build this program for musl");
    }
    let advice = match cfg!(feature = "std") {
        true if host::HAS_BRIDGE || host::IS_DYNAMIC => {
            "use a build of the library for this program's libc"
        }
        true => "build this static program with sograft's `bridge` feature",
        false => "link the plugin with -nostdlib, and supply its imports",
    };
    Error::new(
        ErrorKind::Unsupported,
        "a process cannot load a second C library",
    )
    .note(advice)
}
