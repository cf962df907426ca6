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
mod handlers;
#[cfg_attr(
    not(all(feature = "std", not(target_feature = "crt-static"))),
    path = "no_host_hooks.rs"
)]
mod host_hooks;
#[cfg(feature = "std")]
mod inner_copies;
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
use crate::sync::SetOnce;
use crate::{arch, host, tls};
use core::ffi::{CStr, c_char};

#[cfg(feature = "dlfcn")]
pub use defaults::set_defaults;
#[cfg(all(feature = "std", target_arch = "x86_64"))]
pub use phdr::iterate as iterate_modules;

pub fn services() -> &'static Services {
    #[cfg(feature = "std")]
    process::keep_hooks();
    #[cfg(all(
        feature = "std",
        any(target_feature = "crt-static", target_env = "musl")
    ))]
    crate::runtime::unwinder::keep();
    #[cfg(all(feature = "bridge", target_feature = "crt-static"))]
    glibc_modules::attach();
    &SERVICES
}

/// Gives what takes the place of the function of libc's, or of ours, that is at `address`. A static
/// host lacks some.
type Adapt = fn(name: &[u8], address: Option<usize>) -> Option<usize>;

/// It is set once there is a program to run.
pub static FOR_PROGRAM: SetOnce<Adapt> = SetOnce::new();

static SERVICES: Services = Services {
    function: |name, importer, original| {
        let ours = function(name, importer, original)?;
        let adapt = |adapt: &Adapt| adapt(name, ours.or(original));
        Ok(FOR_PROGRAM.get().and_then(adapt).or(ours))
    },
    lazy_entry: || arch::lazy_entry(bind_slot),
    stub: |name, importer| {
        importer
            .thunks
            .create(missing as *const () as usize, name.as_ptr() as usize)
    },
    host_import: host_hooks::import,
    ties: ties::of,
    finalising: ties::end_thread_for,
    finalised: |object| {
        if host::cannot_forget_handlers() {
            handlers::finalise(object);
        }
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
    let wrapped = || host_hooks::through_wrapper(name, importer, original);
    let function = match name {
        b"dlopen" => {
            return wrapped().map_or_else(|| thunk(0, dlfcn::open as _), |it| thunk(7, it));
        }
        b"dlmopen" => return thunk(1, dlfcn::open_in as _),
        b"dlsym" => {
            return wrapped().map_or_else(|| thunk(2, dlfcn::symbol as _), |it| thunk(8, it));
        }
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
        b"_r_debug" => host::debug_record_symbol() as _,
        #[cfg(all(feature = "std", target_feature = "crt-static"))]
        b"_dl_get_tls_static_info" => phdr::static_tls_info as _,
        // As in glibc, code in another namespace is never told that the process has one thread.
        b"__libc_single_threaded" if importer.space().is_isolated() && original.is_some() => {
            static NEVER: bool = false;
            (&raw const NEVER).cast()
        }
        #[cfg(feature = "std")]
        host::outer::OUTER_SYMBOL => (&raw const inner_copies::TABLE).cast(),
        b"__tls_get_addr" => tls::get_addr_function()? as _,
        b"__cxa_thread_atexit_impl" => ties::thread_locals::register as _,
        #[cfg(all(
            feature = "std",
            target_env = "musl",
            not(target_feature = "crt-static")
        ))]
        _ if crate::runtime::unwinder::function(name).is_some() => {
            return Ok(crate::runtime::unwinder::function(name));
        }
        _ => {
            let wrapper = original.and_then(|original| ties::wrap(name, importer, original));
            let handler = host::cannot_forget_handlers().then(|| handlers::function(name));
            return Ok(handler.flatten().or(wrapper));
        }
    };
    Ok(Some(function as usize))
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
