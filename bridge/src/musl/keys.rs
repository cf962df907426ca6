//! Thread keys. musl has 128 for the whole process, and would run their destructors in no order
//! with those of `thread_local` objects. Loaded code's keys are numbered after musl's, which it may
//! use too if the host hands one over.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::OnceLock;

use libc::pthread_key_t;

use super::threads::c11_result;

exports! {
    pthread_key_create pthread_key_delete pthread_getspecific pthread_setspecific tss_create
    tss_delete tss_get tss_set
}

const MUSL_KEYS: pthread_key_t = 128;
/// glibc's `PTHREAD_KEYS_MAX`.
pub(super) const OWN_KEYS: usize = 1024;

type Destructor = unsafe extern "C" fn(*mut c_void);

struct Key {
    /// Odd while the key exists. A value that was set under another generation is null.
    generation: AtomicUsize,
    destructor: AtomicPtr<c_void>,
}

static KEYS: [Key; OWN_KEYS] = [const {
    Key {
        generation: AtomicUsize::new(0),
        destructor: AtomicPtr::new(null_mut()),
    }
}; OWN_KEYS];

/// For each key, a generation and a value.
type Values = [Cell<(usize, *mut c_void)>; OWN_KEYS];

std::thread_local! {
    static VALUES: Cell<*mut Values> = const { Cell::new(null_mut()) };
}

/// The one key of musl's whose destructor runs all of these.
static HUB: OnceLock<Option<pthread_key_t>> = OnceLock::new();
// Its values.
const FIRST_ROUND: *mut c_void = core::ptr::without_provenance_mut(1);
const SECOND_ROUND: *mut c_void = core::ptr::without_provenance_mut(2);

unsafe fn arm(round: *mut c_void) {
    if let Some(&Some(hub)) = HUB.get() {
        libc::pthread_setspecific(hub, round);
    }
}

unsafe extern "C" fn thread_ended(round: *mut c_void) {
    const ROUNDS: usize = 4;
    // `thread_local` objects are destroyed in musl's first round, and glibc has them go first.
    if round == FIRST_ROUND {
        return arm(SECOND_ROUND);
    }
    for _ in 0..ROUNDS {
        let mut has_run = false;
        for (key, slot) in KEYS.iter().zip(&*VALUES.get()) {
            let (generation, value) = slot.replace((0, null_mut()));
            // SAFETY: it is null or what `pthread_key_create` was given.
            let destructor: Option<Destructor> = core::mem::transmute(key.destructor.load(Acquire));
            let is_live = !value.is_null() && generation == key.generation.load(Acquire);
            if let Some(destructor) = destructor.filter(|_| is_live) {
                destructor(value);
                has_run = true;
            }
        }
        if !has_run {
            break;
        }
    }
    libc::free(VALUES.replace(null_mut()).cast());
}

/// `pthread_key_create`, as loaded code has it.
///
/// # Safety
/// As for the C function.
pub unsafe extern "C" fn pthread_key_create(
    to: *mut pthread_key_t,
    destructor: Option<Destructor>,
) -> c_int {
    let create_hub = || {
        let mut hub = 0;
        (libc::pthread_key_create(&mut hub, Some(thread_ended)) == 0).then_some(hub)
    };
    let claim = |key: &Key| {
        let next = |generation| (generation % 2 == 0).then_some(generation + 1);
        key.generation.fetch_update(AcqRel, Relaxed, next).is_ok()
    };
    let Some(index) = HUB
        .get_or_init(create_hub)
        .and_then(|_| KEYS.iter().position(claim))
    else {
        return libc::EAGAIN;
    };
    KEYS[index].destructor.store(
        destructor.map_or(null_mut(), |it| it as *mut c_void),
        Release,
    );
    *to = MUSL_KEYS + index as pthread_key_t;
    0
}

/// The index and generation of a key that exists. Libraries use -1 for one not yet created.
fn own(key: pthread_key_t) -> Option<(usize, usize)> {
    let index = key.wrapping_sub(MUSL_KEYS) as usize;
    let generation = KEYS.get(index)?.generation.load(Relaxed);
    (generation % 2 == 1).then_some((index, generation))
}

/// `pthread_key_delete`, as loaded code has it.
///
/// # Safety
/// As for the C function.
pub unsafe extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    match own(key) {
        Some((index, generation)) => KEYS[index].generation.store(generation + 1, Release),
        None if key < MUSL_KEYS => return libc::pthread_key_delete(key),
        None => return libc::EINVAL,
    }
    0
}

/// `pthread_getspecific`, as loaded code has it.
///
/// # Safety
/// As for the C function.
pub unsafe extern "C" fn pthread_getspecific(key: pthread_key_t) -> *mut c_void {
    match (own(key), VALUES.get().as_ref()) {
        (Some((index, generation)), Some(values)) if values[index].get().0 == generation => {
            values[index].get().1
        }
        _ if key < MUSL_KEYS => libc::pthread_getspecific(key),
        _ => null_mut(),
    }
}

/// `pthread_setspecific`, as loaded code has it.
///
/// # Safety
/// As for the C function.
pub unsafe extern "C" fn pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int {
    if key < MUSL_KEYS {
        return libc::pthread_setspecific(key, value);
    }
    let Some((index, generation)) = own(key) else {
        return libc::EINVAL;
    };
    if VALUES.get().is_null() && !value.is_null() {
        VALUES.set(libc::calloc(1, size_of::<Values>()).cast());
        if VALUES.get().is_null() {
            return libc::ENOMEM;
        }
        arm(FIRST_ROUND);
    }
    if let Some(values) = VALUES.get().as_ref() {
        values[index].set((generation, value.cast_mut()));
    }
    0
}

unsafe extern "C" fn tss_create(to: *mut pthread_key_t, destructor: Option<Destructor>) -> c_int {
    c11_result(pthread_key_create(to, destructor))
}

unsafe extern "C" fn tss_set(key: pthread_key_t, value: *const c_void) -> c_int {
    c11_result(pthread_setspecific(key, value))
}

use {pthread_getspecific as tss_get, pthread_key_delete as tss_delete};
