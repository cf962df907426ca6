//! The C functions that loaded code calls, and the table that hands them to the linker.

#[cfg(feature = "std")]
mod backtrace;
#[cfg(feature = "capi")]
mod capi;
mod defaults;
mod dladdr;
mod dlfcn;
mod dlinfo;
#[cfg(all(feature = "bridge", target_feature = "crt-static"))]
mod glibc_modules;
#[cfg(any(not(feature = "std"), target_env = "musl"))]
mod handlers;
mod phdr;
#[cfg(feature = "std")]
mod process;
#[cfg(all(feature = "dlfcn", target_feature = "crt-static"))]
mod program_dlfcn;
#[cfg_attr(not(feature = "std"), path = "no_ties.rs")]
mod ties;

use crate::error::{Result, Text};
use crate::link::{Id, Object, Services};
use crate::os;
use crate::{arch, tls};
use core::ffi::{CStr, c_char};

#[cfg(feature = "dlfcn")]
pub use defaults::set_defaults;

pub fn services() -> &'static Services {
    #[cfg(feature = "std")]
    process::keep_hooks();
    #[cfg(all(feature = "std", target_feature = "crt-static"))]
    crate::runtime::unwinder::keep();
    #[cfg(all(feature = "bridge", target_feature = "crt-static"))]
    glibc_modules::attach();
    &SERVICES
}

static SERVICES: Services = Services {
    function,
    lazy_entry: || arch::lazy_entry(bind_slot),
    stub: |name, importer| {
        importer
            .thunks
            .create(missing as *const () as usize, name.as_ptr() as usize)
    },
    host_import,
    ties: ties::of,
    finalising: ties::end_thread_for,
    finalised: |object| {
        #[cfg(any(not(feature = "std"), target_env = "musl"))]
        handlers::finalise(object);
        // Its destructors may have used its thread-local objects again.
        ties::end_thread_for(object);
    },
    removed: ties::release,
};

fn function(name: &[u8], importer: &Object, original: Option<usize>) -> Result<Option<usize>> {
    // A return address cannot say who called, since compilers turn calls into jumps. So these get
    // a thunk for each importer, which adds its id as a fourth argument.
    let thunk = |slot, target: *const ()| {
        importer
            .thunks
            .get_or_create(slot, target as usize, importer.id.0)
            .map(Some)
    };
    let function = match name {
        b"dlopen" => return thunk(0, dlfcn::open as _),
        b"dlmopen" => return thunk(1, dlfcn::open_in as _),
        b"dlsym" => return thunk(2, dlfcn::symbol as _),
        b"dlvsym" => return thunk(3, dlfcn::versioned_symbol as _),
        b"dlclose" => dlfcn::close as *const (),
        b"dlerror" => dlfcn::error as _,
        b"dladdr" => dladdr::address as _,
        b"dladdr1" => dladdr::address_with_extra as _,
        b"dlinfo" => return thunk(6, dlinfo::info as _),
        b"dl_iterate_phdr" => phdr::iterate as _,
        b"_dl_find_object" => phdr::find_object as _,
        #[cfg(feature = "std")]
        b"backtrace_symbols" => backtrace::symbols as _,
        #[cfg(feature = "std")]
        b"backtrace_symbols_fd" => backtrace::symbols_to_file as _,
        #[cfg(all(feature = "std", target_feature = "crt-static"))]
        b"_r_debug" => crate::host::debug_record_symbol() as _,
        // As in glibc, code in another namespace is never told that the process has one thread.
        b"__libc_single_threaded" if importer.space().is_isolated() && original.is_some() => {
            static NEVER: bool = false;
            (&raw const NEVER).cast()
        }
        b"__tls_get_addr" => tls::get_addr_function()? as _,
        b"__cxa_thread_atexit_impl" => ties::thread_locals::register as _,
        _ => {
            let wrapper = original.and_then(|original| ties::wrap(name, importer, original));
            #[cfg(any(not(feature = "std"), target_env = "musl"))]
            let wrapper = handlers::function(name).or(wrapper);
            return Ok(wrapper);
        }
    };
    Ok(Some(function as usize))
}

/// Our replacement for an import of one of a dynamic host's own modules.
fn host_import(name: &[u8], module: &Object, current: usize) -> Option<usize> {
    let holds = |address| module.image.range().contains(&address);
    match name {
        b"_dl_find_object" => Some(phdr::find_object as *const () as usize),
        // In the module that we are a part of, it is also the one that we call.
        b"dl_iterate_phdr" => Some(phdr::iterate as *const () as usize)
            .filter(|&ours| module.symbols.defines_unwinder() && !holds(ours)),
        // A slot that has yet to be bound leads into the module, and would be overwritten.
        b"pthread_create" if module.is_program() && !holds(current) => {
            ties::wrap_programs_create(name, current)
        }
        _ => None,
    }
}

extern "C" fn bind_slot(object: usize, index: usize) -> usize {
    crate::loader::bind_slot(Id(object), index, &SERVICES)
}

/// What a stubbed import leads to.
unsafe extern "C" fn missing(_: usize, _: usize, _: usize, name: *const c_char) -> ! {
    let name = if name.is_null() {
        c""
    } else {
        // SAFETY: the thunk passes a string of its library, or null once that is unloaded.
        unsafe { CStr::from_ptr(name) }
    };
    os::fatal(format_args!(
        "a library called {}, which nothing in this process defines",
        Text(name.to_bytes())
    ))
}
