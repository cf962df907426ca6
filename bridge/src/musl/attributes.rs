//! Attributes of threads, with glibc's defaults and additions.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use libc::{EINVAL, pthread_attr_t, pthread_t, sigset_t};

use super::page_size;
use super::processor::SMALLEST_STACK;
use crate::errno::{errno, fail};

exports! {
    pthread_attr_init pthread_attr_destroy pthread_attr_getstack pthread_attr_setstack
    pthread_attr_setstacksize pthread_attr_setguardsize pthread_attr_setschedpolicy
    pthread_attr_setschedparam pthread_attr_setaffinity_np pthread_attr_getaffinity_np
    pthread_attr_setsigmask_np pthread_attr_getsigmask_np pthread_getattr_np
    pthread_getattr_default_np pthread_setattr_default_np
}

/// musl's `pthread_attr_t`, whose last two words it leaves zero.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Attributes {
    stack_size: usize,
    guard_size: usize,
    stack_top: usize,
    is_detached: c_int,
    has_own_scheduling: c_int,
    policy: c_int,
    priority: c_int,
    pub(super) cpus: Option<Box<Cpus>>,
    pub(super) signal_mask: Option<Box<sigset_t>>,
}

/// A set of any size.
#[derive(Clone)]
pub(super) struct Cpus(pub(super) Vec<u8>);

const _: () = assert!(size_of::<Attributes>() == size_of::<pthread_attr_t>());

/// What `pthread_setattr_default_np` has set. It has no lock, which a `fork` could leave held, and
/// so is never freed.
static DEFAULT: AtomicPtr<Attributes> = AtomicPtr::new(core::ptr::null_mut());

fn chosen_default() -> Option<&'static Attributes> {
    // SAFETY: see above.
    unsafe { DEFAULT.load(Acquire).as_ref() }
}

/// The soft limit on the stack, if there is one.
fn stack_limit() -> Option<usize> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Stack).current?;
    Some(limit as usize & !(page_size() - 1))
}

impl Attributes {
    /// A thread gets as much stack as the main one, or 2 MiB if that is unlimited; musl gives
    /// 128 KiB.
    pub(super) fn usual() -> Attributes {
        Attributes::with_stack(stack_limit().unwrap_or(2 << 20).max(SMALLEST_STACK))
    }

    pub(super) fn with_stack(stack_size: usize) -> Attributes {
        Attributes {
            stack_size,
            guard_size: page_size(),
            stack_top: 0,
            is_detached: 0,
            has_own_scheduling: 0,
            policy: 0,
            priority: 0,
            cpus: None,
            signal_mask: None,
        }
    }

    pub(super) fn detached(self) -> Attributes {
        Attributes {
            is_detached: 1,
            ..self
        }
    }

    fn has_valid_priority(&self, priority: c_int) -> bool {
        // SAFETY: these take any number.
        let range = unsafe {
            libc::sched_get_priority_min(self.policy)..=libc::sched_get_priority_max(self.policy)
        };
        priority >= 0 && range.contains(&priority)
    }
}

impl Default for Attributes {
    fn default() -> Attributes {
        chosen_default().cloned().unwrap_or_else(Attributes::usual)
    }
}

/// Of the process's defaults, only the size of the stack applies.
extern "C" fn pthread_attr_init(attr: &mut MaybeUninit<Attributes>) -> c_int {
    let usual = Attributes::usual();
    let stack_size = chosen_default().map_or(usual.stack_size, |it| it.stack_size);
    attr.write(Attributes {
        stack_size,
        ..usual
    });
    0
}

extern "C" fn pthread_attr_destroy(attr: &mut Attributes) -> c_int {
    (attr.cpus, attr.signal_mask) = (None, None);
    0
}

extern "C" fn pthread_getattr_default_np(attr: &mut MaybeUninit<Attributes>) -> c_int {
    attr.write(Attributes::default());
    0
}

extern "C" fn pthread_setattr_default_np(attr: &Attributes) -> c_int {
    if attr.stack_top != 0 || attr.priority != 0 && !attr.has_valid_priority(attr.priority) {
        return EINVAL;
    }
    DEFAULT.store(Box::leak(Box::new(attr.clone())), Release);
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

extern "C" fn pthread_attr_setstack(attr: &mut Attributes, base: usize, size: usize) -> c_int {
    let status = pthread_attr_setstacksize(attr, size);
    if status == 0 {
        attr.stack_top = base.wrapping_add(size);
    }
    status
}

/// Unlike musl's, keeps the stack's address. A size that no mapping can have fails later.
extern "C" fn pthread_attr_setstacksize(attr: &mut Attributes, size: usize) -> c_int {
    if size < SMALLEST_STACK {
        return EINVAL;
    }
    attr.stack_size = size.min(usize::MAX / 4);
    0
}

extern "C" fn pthread_attr_setguardsize(attr: &mut Attributes, size: usize) -> c_int {
    attr.guard_size = size.min(usize::MAX / 8);
    0
}

extern "C" fn pthread_attr_setschedpolicy(attr: &mut Attributes, policy: c_int) -> c_int {
    if ![libc::SCHED_OTHER, libc::SCHED_FIFO, libc::SCHED_RR].contains(&policy) {
        return EINVAL;
    }
    attr.policy = policy;
    0
}

extern "C" fn pthread_attr_setschedparam(attr: &mut Attributes, priority: &c_int) -> c_int {
    if !attr.has_valid_priority(*priority) {
        return EINVAL;
    }
    attr.priority = *priority;
    0
}

unsafe extern "C" fn pthread_attr_setaffinity_np(
    attr: &mut Attributes,
    size: usize,
    set: *const u8,
) -> c_int {
    let copy = || Box::new(Cpus(core::slice::from_raw_parts(set, size).to_vec()));
    attr.cpus = (!set.is_null() && size != 0).then(copy);
    0
}

unsafe extern "C" fn pthread_attr_getaffinity_np(
    attr: &Attributes,
    size: usize,
    set: *mut u8,
) -> c_int {
    let Some(Cpus(cpus)) = attr.cpus.as_deref() else {
        set.write_bytes(0xff, size);
        return 0;
    };
    if cpus.iter().skip(size).any(|&byte| byte != 0) {
        return EINVAL;
    }
    set.write_bytes(0, size);
    set.copy_from(cpus.as_ptr(), size.min(cpus.len()));
    0
}

extern "C" fn pthread_attr_setsigmask_np(attr: &mut Attributes, mask: Option<&sigset_t>) -> c_int {
    attr.signal_mask = mask.copied().map(Box::new);
    0
}

unsafe extern "C" fn pthread_attr_getsigmask_np(attr: &Attributes, to: *mut sigset_t) -> c_int {
    const NO_MASK: c_int = -1;
    *to = attr
        .signal_mask
        .as_deref()
        .copied()
        .unwrap_or(core::mem::zeroed());
    if attr.signal_mask.is_some() {
        0
    } else {
        NO_MASK
    }
}

/// Room for as many CPUs as Linux can have.
pub(super) type AnyCpus = [libc::cpu_set_t; 8];

/// For the main thread musl reports the stack used so far, and glibc what it may grow to.
unsafe extern "C" fn pthread_getattr_np(thread: pthread_t, attr: *mut Attributes) -> c_int {
    let (error, status) = (errno(), libc::pthread_getattr_np(thread, attr.cast()));
    let attr = &mut *attr;
    // The kernel puts these bytes just above the auxiliary vector, where musl ends the main stack.
    let near_top = libc::getauxval(libc::AT_RANDOM) as usize;
    if attr.stack_top.abs_diff(near_top) <= page_size()
        && let Some(stack) = super::maps::mapping_of(near_top)
    {
        let size = stack_limit()
            .unwrap_or(usize::MAX)
            .min(stack.end - stack.previous_end);
        attr.stack_size = size
            .saturating_sub(stack.end - attr.stack_top)
            .max(attr.stack_size);
    }
    let mut scheduling: libc::sched_param = core::mem::zeroed();
    libc::pthread_getschedparam(thread, &raw mut attr.policy, &mut scheduling);
    attr.priority = scheduling.sched_priority;
    let mut cpus: AnyCpus = core::mem::zeroed();
    if libc::pthread_getaffinity_np(thread, size_of::<AnyCpus>(), cpus.as_mut_ptr()) == 0 {
        pthread_attr_setaffinity_np(attr, size_of::<AnyCpus>(), cpus.as_ptr().cast());
    }
    fail(error, status)
}
