//! Threads and their keys, with glibc's defaults, attributes and errors.

use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::null;

use libc::{cpu_set_t, pthread_attr_t, pthread_key_t, pthread_t};

use crate::errno::{errno, set_errno};

exports! {
    pthread_attr_init pthread_attr_destroy pthread_attr_getstack pthread_attr_setaffinity_np
    pthread_attr_getaffinity_np pthread_getattr_np pthread_create thrd_create pthread_detach
    pthread_join pthread_getattr_default_np pthread_getspecific pthread_setspecific
    pthread_key_delete
}

/// musl's `pthread_attr_t`, whose last two words it leaves unused.
#[repr(C)]
struct Attributes {
    stack_size: usize,
    guard_size: usize,
    stack_top: usize,
    detached: c_int,
    _scheduling: [c_int; 3],
    cpus: *mut u8,
    cpus_size: usize,
}

const _: () = assert!(size_of::<Attributes>() == size_of::<pthread_attr_t>());

impl Attributes {
    fn as_c(&mut self) -> *mut pthread_attr_t {
        core::ptr::from_mut(self).cast()
    }
}

const PAGE: usize = 4096;

/// The soft limit on the stack, if there is one.
fn stack_limit() -> Option<usize> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Stack).current?;
    Some(limit as usize & !(PAGE - 1))
}

/// A thread gets as much stack as the main one, or 2 MiB if that is unlimited; musl gives 128 KiB.
unsafe extern "C" fn pthread_attr_init(attr: &mut Attributes) -> c_int {
    libc::pthread_attr_init(attr.as_c());
    attr.stack_size = attr.stack_size.max(stack_limit().unwrap_or(2 << 20));
    attr.guard_size = PAGE;
    0
}

use pthread_attr_init as pthread_getattr_default_np;

unsafe extern "C" fn pthread_attr_destroy(attr: &mut Attributes) -> c_int {
    // SAFETY: musl clears the word whenever it fills in attributes, so it is null or was allocated
    // below.
    libc::free(core::mem::take(&mut attr.cpus).cast());
    attr.cpus_size = 0;
    0
}

/// Unlike musl's, succeeds when no stack was set.
extern "C" fn pthread_attr_getstack(
    attr: &Attributes,
    base: &mut usize,
    size: &mut usize,
) -> c_int {
    *size = if attr.stack_top == 0 {
        0
    } else {
        attr.stack_size
    };
    *base = attr.stack_top - *size;
    0
}

unsafe extern "C" fn pthread_attr_setaffinity_np(
    attr: &mut Attributes,
    size: usize,
    set: *const u8,
) -> c_int {
    pthread_attr_destroy(attr);
    if !set.is_null() && size != 0 {
        attr.cpus = libc::malloc(size).cast();
        if attr.cpus.is_null() {
            return libc::ENOMEM;
        }
        attr.cpus.copy_from(set, size);
        attr.cpus_size = size;
    }
    0
}

unsafe extern "C" fn pthread_attr_getaffinity_np(
    attr: &Attributes,
    size: usize,
    set: *mut u8,
) -> c_int {
    if attr.cpus.is_null() {
        set.write_bytes(0xff, size);
        return 0;
    }
    if (size..attr.cpus_size).any(|index| *attr.cpus.add(index) != 0) {
        return libc::EINVAL;
    }
    set.write_bytes(0, size);
    set.copy_from(attr.cpus, size.min(attr.cpus_size));
    0
}

/// For the main thread musl reports the stack used so far, and glibc what it may grow to.
unsafe extern "C" fn pthread_getattr_np(thread: pthread_t, attr: &mut Attributes) -> c_int {
    let status = libc::pthread_getattr_np(thread, attr.as_c());
    // The kernel puts these bytes just above the auxiliary vector, where musl ends the main stack.
    let near_top = libc::getauxval(libc::AT_RANDOM) as usize;
    if attr.stack_top.abs_diff(near_top) <= PAGE
        && let Some(stack) = super::maps::mapping_of(near_top)
    {
        let size = stack_limit()
            .unwrap_or(usize::MAX)
            .min(stack.end - stack.previous_end);
        attr.stack_size = size
            .saturating_sub(stack.end - attr.stack_top)
            .max(attr.stack_size);
    }
    status
}

type Start = extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attr: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: zero is valid for every field, as it is for `cpu_set_t` below.
    let mut default: Attributes = zeroed();
    let attr = attr.as_ref().unwrap_or_else(|| {
        pthread_attr_init(&mut default);
        &default
    });
    let create = || libc::pthread_create(thread, core::ptr::from_ref(attr).cast(), start, argument);
    if attr.cpus.is_null() {
        return create();
    }
    // A thread inherits its creator's CPUs, so it never runs on another and a bad set is reported.
    let mut own: [cpu_set_t; 8] = zeroed();
    if libc::sched_getaffinity(0, size_of_val(&own), own.as_mut_ptr()) != 0
        || libc::sched_setaffinity(0, attr.cpus_size, attr.cpus.cast()) != 0
    {
        return errno();
    }
    let status = create();
    libc::sched_setaffinity(0, size_of_val(&own), own.as_ptr());
    status
}

/// `thrd_join` keeps the low half of the result, which is all that `start` returns.
unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    const ERROR: c_int = 2;
    const NO_MEMORY: c_int = 3;
    match pthread_create(thread, null(), start, argument) {
        0 => 0,
        libc::EAGAIN => NO_MEMORY,
        _ => ERROR,
    }
}

unsafe fn is_detached(thread: pthread_t) -> bool {
    // SAFETY: zero is valid for every field.
    let (mut attr, error): (Attributes, _) = (zeroed(), errno());
    libc::pthread_getattr_np(thread, attr.as_c());
    // musl measures the main thread's stack with calls that fail.
    set_errno(error);
    attr.detached != 0
}

/// Threads often detach themselves whether or not their creator has, on which musl crashes.
unsafe extern "C" fn pthread_detach(thread: pthread_t) -> c_int {
    if is_detached(thread) {
        libc::EINVAL
    } else {
        libc::pthread_detach(thread)
    }
}

/// Reports the two mistakes on which musl crashes or hangs. `std::thread` throws for them.
pub(super) unsafe extern "C-unwind" fn pthread_join(
    thread: pthread_t,
    result: *mut *mut c_void,
) -> c_int {
    if is_detached(thread) {
        libc::EINVAL
    } else if thread == libc::pthread_self() {
        libc::EDEADLK
    } else {
        point!(pthread_join(thread, result)) as c_int
    }
}

/// musl's `PTHREAD_KEYS_MAX`. It indexes by any key, and libraries use -1 for one not yet created.
const KEYS: pthread_key_t = 128;

unsafe extern "C" fn pthread_getspecific(key: pthread_key_t) -> *mut c_void {
    if key < KEYS {
        libc::pthread_getspecific(key)
    } else {
        core::ptr::null_mut()
    }
}

unsafe extern "C" fn pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int {
    if key < KEYS {
        libc::pthread_setspecific(key, value)
    } else {
        libc::EINVAL
    }
}

unsafe extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    if key < KEYS {
        libc::pthread_key_delete(key)
    } else {
        libc::EINVAL
    }
}
