//! The public functions of musl's loader.

use crate::elf::{Purpose, Query, Symbols};
use crate::host::{AddressInfo, Identity, PhdrInfo};
use crate::sync::SetOnce;
use core::ffi::{CStr, c_char, c_int, c_void};

type Visitor<'a> = &'a mut dyn FnMut(&PhdrInfo) -> c_int;
type Forward = extern "C-unwind" fn(&PhdrInfo, usize, &mut Visitor<'_>) -> c_int;
type Iterate = unsafe extern "C-unwind" fn(Forward, *mut c_void) -> c_int;
type Open = unsafe extern "C" fn(*const c_char, c_int) -> usize;

#[allow(improper_ctypes, reason = "libc only passes the data on")]
unsafe extern "C-unwind" {
    fn dl_iterate_phdr(callback: Forward, data: *mut c_void) -> c_int;
}

unsafe extern "C" {
    fn __tls_get_addr(index: &[usize; 2]) -> usize;
    fn dladdr(address: usize, info: &mut AddressInfo) -> c_int;
    safe fn dlerror() -> *const c_char;
}

/// Any copy of sograft may have replaced our module's import. None replaces a variable.
static LINKED_ITERATE: Iterate = dl_iterate_phdr;

/// libc's own definitions, past any wrapper.
static ITERATE: SetOnce<usize> = SetOnce::new();
static OPEN: SetOnce<usize> = SetOnce::new();

/// Notes where libc's functions are. `parts` are libc's modules, each with its own symbols.
pub fn learn<'a>(parts: impl Iterator<Item = (Identity, &'a Symbols)> + Clone) {
    for (name, place) in [(&b"dl_iterate_phdr"[..], &ITERATE), (b"dlopen", &OPEN)] {
        let query = Query::new(name, None, Purpose::Lookup);
        let address = |(module, symbols): (Identity, &Symbols)| {
            Some(module.bias.wrapping_add(symbols.find(&query)?.value().0))
        };
        place.set_with(|| parts.clone().find_map(address));
    }
}

/// Offers `visit` each module until it gives a non-zero result. musl holds its lock only between
/// two calls, where it waits for an open that is under way.
pub fn iterate(mut visit: Visitor<'_>) -> c_int {
    extern "C-unwind" fn forward(info: &PhdrInfo, _size: usize, visit: &mut Visitor<'_>) -> c_int {
        visit(info)
    }
    // SAFETY: that is the function's type, and the data is what `forward` takes.
    unsafe {
        let iterate = match ITERATE.get() {
            Some(&libcs) => core::mem::transmute::<usize, Iterate>(libcs),
            None => (&raw const LINKED_ITERATE).read_volatile(),
        };
        iterate(forward, (&raw mut visit).cast())
    }
}

/// Waits for the module's constructors, if another thread is running them.
pub fn hold(_module: Identity, path: &CStr) -> Option<usize> {
    /// `RTLD_LAZY | RTLD_NOLOAD`.
    const ONLY_WAIT: c_int = 5;
    // SAFETY: that is the function's type.
    let open =
        |&open| unsafe { core::mem::transmute::<usize, Open>(open)(path.as_ptr(), ONLY_WAIT) };
    // musl knows a path by its file, which may be gone. The module is still there.
    if OPEN.get().map(open) == Some(0) {
        dlerror();
    }
    Some(0)
}

/// # Safety
/// It is unsafe only to match glibc.
pub unsafe fn release(_handle: usize) {}

/// libc's own `dladdr`, for an address that may lie in a module that we have yet to see. It has no
/// way to give the symbol's entry or the link map that `which` asks for.
pub fn describe_address(address: usize, which: c_int) -> Option<(AddressInfo, usize)> {
    let mut info = AddressInfo::default();
    // SAFETY: it only compares the address.
    let is_found =
        which == 0 && super::modules::has_grown() && unsafe { dladdr(address, &mut info) != 0 };
    is_found.then_some((info, 0))
}

/// # Safety
/// `module` must be the TLS id of a module.
pub unsafe fn tls_address_by_id(module: usize, offset: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { __tls_get_addr(&[module, offset.wrapping_sub(crate::arch::TLS_BIAS)]) }
}
