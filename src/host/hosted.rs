//! What every C library offers.

use super::{Arguments, Destructor, Launch};
use crate::arch::Hwcaps;
use crate::error::Result;
use crate::os;
use crate::sync::SetOnce;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};

unsafe extern "C" {
    static mut environ: *const *const c_char;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    fn getenv(name: *const c_char) -> *const c_char;
    fn pthread_key_create(key: *mut c_uint, destructor: Option<Destructor>) -> c_int;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

struct Start {
    thread: usize,
    count: c_int,
    values: usize,
    library_path: Option<Vec<u8>>,
    /// Where the kernel does not know it.
    program_path: Option<Vec<u8>>,
}

static START: SetOnce<Start> = SetOnce::new();

/// The count and the address of the arguments of a program that has taken the process over.
pub static PROGRAM_ARGUMENTS: SetOnce<(c_int, usize)> = SetOnce::new();

/// Keeps the arguments, and `LD_LIBRARY_PATH` as it is before `main`, which is when ld.so reads it.
///
/// # Safety
/// Call it from `.init_array`, with what that passes.
pub unsafe fn record_start(count: c_int, values: *const *const c_char) {
    // SAFETY: no other thread changes the environment this early.
    let path = unsafe { getenv(c"LD_LIBRARY_PATH".as_ptr()) };
    // SAFETY: `getenv` gives null or a C string.
    let library_path =
        (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes().to_vec());
    // musl passes nothing, and sograft as much as glibc.
    let (count, values) = if cfg!(target_env = "musl") && super::outer().is_none() {
        // SAFETY: no other thread changes the environment this early.
        unsafe { arguments_before(environ) }
    } else {
        (count, values)
    };
    super::tool_settings::record();
    const AT_BASE: c_ulong = 7;
    let launch = Launch::read(getauxval(AT_BASE) as usize);
    START.set_with(|| {
        Some(Start {
            thread: os::current_thread(),
            count,
            values: values as usize,
            library_path: launch.library_path.or(library_path),
            program_path: launch.program,
        })
    });
}

/// The initial stack holds the count, the arguments, a null, then the environment.
///
/// # Safety
/// `environment` must be the value of `environ`.
unsafe fn arguments_before(environment: *const *const c_char) -> (c_int, *const *const c_char) {
    const AT_RANDOM: c_ulong = 25;
    let mut count = 0;
    // A constructor that ran before ours may have moved the environment to the heap.
    if !(&raw const count as usize..getauxval(AT_RANDOM) as usize).contains(&(environment as usize))
    {
        return (0, Arguments::none().values);
    }
    // SAFETY: the walk stops at the count, the only small number among the pointers.
    unsafe {
        while environment.sub(count + 2).read() as usize != count {
            count += 1;
        }
        (count as c_int, environment.sub(count + 1))
    }
}

pub fn arguments() -> Arguments {
    let mut arguments = Arguments::none();
    if let Some(start) = START.get() {
        (arguments.count, arguments.values) = (start.count, start.values as *const _);
    }
    if let Some(&(count, values)) = PROGRAM_ARGUMENTS.get() {
        (arguments.count, arguments.values) = (count, values as *const _);
    }
    // SAFETY: reads a pointer, as any C code may.
    arguments.environment = unsafe { environ };
    arguments
}

/// Whether the program has more privilege than its caller, as after set-user-ID.
pub fn is_secure() -> bool {
    const AT_SECURE: c_ulong = 23;
    getauxval(AT_SECURE) != 0
}

pub fn library_path() -> Option<&'static [u8]> {
    START
        .get()?
        .library_path
        .as_deref()
        .filter(|_| !is_secure())
}

/// Whether the calling thread is the one that started the program, or that loaded us into it.
pub fn is_first_thread() -> bool {
    START
        .get()
        .is_some_and(|start| start.thread == os::current_thread())
}

pub fn program_path() -> Option<Vec<u8>> {
    let launched = START.get().and_then(|start| start.program_path.clone());
    launched.or_else(os::process::program_path)
}

/// The ELF header of the vDSO, or 0.
#[cfg(target_feature = "crt-static")]
pub fn vdso_header() -> usize {
    const AT_SYSINFO_EHDR: c_ulong = 33;
    getauxval(AT_SYSINFO_EHDR) as usize
}

std::thread_local! {
    static TICKET: core::cell::Cell<usize> = const { core::cell::Cell::new(0) };
}

/// Sets the calling thread's ticket for running constructors, and gives the previous one.
pub fn replace_ticket(ticket: usize) -> usize {
    TICKET.replace(ticket)
}

pub fn ticket() -> usize {
    TICKET.get()
}

pub fn hwcaps() -> Hwcaps {
    const AT_HWCAP: c_ulong = 16;
    const AT_HWCAP2: c_ulong = 26;
    [getauxval(AT_HWCAP), getauxval(AT_HWCAP2)]
}

/// libc has given every thread its thread pointer.
pub fn enter() -> Result<()> {
    Ok(())
}

/// Runs a function when a thread that has armed it ends.
#[derive(Clone, Copy)]
pub struct ThreadKey(c_uint);

impl ThreadKey {
    pub fn new(destructor: Destructor) -> Result<Self> {
        let mut key = 0;
        // SAFETY: `key` is writable.
        match unsafe { pthread_key_create(&mut key, Some(destructor)) } {
            0 => Ok(Self(key)),
            code => Err(os::failed("pthread_key_create", os::Errno(code))),
        }
    }

    pub fn arm(self) {
        // SAFETY: the key is never deleted, and its destructor ignores the value.
        unsafe { pthread_setspecific(self.0, core::ptr::dangling()) };
    }
}

/// musl has no `__cxa_finalize` that works, so the loader keeps exit and fork handlers itself.
#[inline]
pub fn cannot_forget_handlers() -> bool {
    super::libc().is_musl()
}
