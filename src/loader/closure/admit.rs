//! Making a new object of an open file.

use super::{Mapper, Want};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Rule;
use crate::host;
use crate::image::{Image, Parsed, Use};
use crate::link::{Config, DIRECTORY, Kind, Object, Reloading};
use crate::os::{file, path};
use crate::search::{Input, Origin, Paths, machine};
use alloc::{ffi::CString, sync::Arc};
use core::sync::atomic::AtomicUsize;
use object::elf;

impl Mapper<'_> {
    pub(super) fn admit(&self, want: Want<'_>, input: &Input<'_>) -> Result<Arc<Object>> {
        let (config, mode) = (&self.request.config, self.request.mode);
        let path = CString::new(input.path.clone()).map_err(|_| {
            Error::new(
                ErrorKind::InvalidInput,
                "a library's name cannot hold a NUL",
            )
        })?;
        let is_runtime = self.is_runtime_part(input);
        let config = if is_runtime {
            Config::shared()
        } else {
            config.clone()
        };
        let executable = DIRECTORY.read(|directory| directory.ahead.first().cloned());
        // What `dlopen` loads inherits the program's RPATH, and not its caller's.
        let parent = if want.parent.is_some() {
            &want.by.paths
        } else {
            &executable.as_ref().unwrap_or(self.graph.program()).paths
        };
        let is_root = want.parent.is_none() && !is_runtime;
        let reloading = if is_root {
            mode.reloading
        } else {
            Reloading::default()
        };
        let purpose = match self.purpose {
            Use::Running if reloading.is_copied => Use::RunningACopy,
            purpose => purpose,
        };
        let parsed = Parsed::new(Image::map(
            input,
            config.memory.as_ref(),
            purpose,
            mode.base.filter(|_| is_root),
        )?)?;
        Object::new(Kind::Mapped, path, parsed, config, &|object| {
            object.is_executable = is_root && mode.is_executable;
            check_openable(object)?;
            let origin = if input.rule == Rule::Supplied {
                Origin::Unknown
            } else {
                Origin::of(&input.path)
            };
            object.paths = Paths::new(
                &object.dynamic,
                origin,
                parent,
                self.searcher.libc_directory,
            )?;
            if host::IS_MUSL && object.is_for_musl {
                object.paths.follow_musl(parent)?;
                // musl never unloads, so its distributions do not mark the libraries that must stay.
                if input.id.is_some() && machine::is_installed_for_musl(&input.path) {
                    object.dynamic.flags_1 |= elf::DF_1_NODELETE;
                }
            }
            object.is_bridged_libm = host::HAS_BRIDGE && is_runtime && object.name() == host::LIBM;
            object.reloading = reloading;
            // Supplied memory means no `mmap`.
            if is_root && self.request.caller.is_some() && object.config.memory.is_none() {
                object.prepare_handle_for_c();
            }
            object.binds_deep = mode.deep_bind && !is_runtime;
            // A policy on imports has to be enforced before any code runs.
            if mode.lazy
                && !(is_runtime
                    || object.dynamic.binds_now()
                    || object.config.import_filter.is_active())
            {
                object.late_edges = (0..object.relocations.plt_count())
                    .map(|_| AtomicUsize::new(0))
                    .collect();
            }
            Ok(())
        })
    }

    /// Whether this is the system's own copy of a part of libc. A name alone earns no such trust.
    fn is_runtime_part(&self, input: &Input<'_>) -> bool {
        let name = path::split(&input.path).1;
        let beside_libc = || {
            file::status_at(&path::join(self.searcher.libc_directory?, name))
                .map(|status| status.id)
        };
        match input.rule {
            Rule::Runtime => true,
            Rule::Cache | Rule::Default if name == host::UNWINDER => true,
            _ => host::is_glibc_part(name) && input.id.is_some() && beside_libc() == input.id,
        }
    }
}

fn check_openable(object: &Object) -> Result<()> {
    let (flags, config) = (object.dynamic.flags_1, &object.config);
    let needs_glibc = || (object.dynamic.dependencies.iter()).any(|it| *it.name == *b"libc.so.6");
    let (kind, cause) = if flags.contains(elf::DF_1_PIE) && !object.is_executable {
        let cause =
            "the file is an executable (DF_1_PIE), not a shared object; build it with -shared";
        let words = "cannot dynamically load position-independent executable";
        return Err(Error::invalid(cause).in_glibcs_words(words));
    } else if host::IS_DYNAMIC_MUSL && needs_glibc() {
        let cause = "the library needs glibc, and this program's C library is musl";
        return Err(Error::new(ErrorKind::Unsupported, cause).note(
            "use a build of the library for musl, or link this program statically with sograft's \
             `bridge` feature",
        ));
    } else if flags.contains(elf::DF_1_NOOPEN) {
        let error = Error::new(ErrorKind::Denied, "it was linked with -z nodlopen");
        return Err(error.in_glibcs_words("shared object cannot be dlopen()ed"));
    } else if !object.image.suits_cpu() {
        let cause = "it was built for a higher ISA level than this CPU has";
        let error = Error::new(ErrorKind::WrongMachine, cause);
        return Err(error.in_glibcs_words("CPU ISA level is lower than required"));
    } else if config.refuse_text_relocations && object.dynamic.has_text_relocations() {
        (
            ErrorKind::Denied,
            "it has text relocations, which the host refuses; rebuild it with -fPIC",
        )
    } else if config.refuse_executable_stack && object.image.layout.executable_stack {
        (
            ErrorKind::Denied,
            "it asks for an executable stack, which the host refuses; link it with -z noexecstack",
        )
    } else {
        return Ok(());
    };
    Err(Error::new(kind, cause))
}
