//! The thread keys that libraries make. One whose destructor is due in some thread holds its
//! library, and all are deleted when that is unloaded.

use super::owner_of;
use super::thread_locals::Hold;
use crate::host::{self, Destructor};
use crate::link::{Id, Object};
use crate::memory::OwnedThunks;
use crate::os::Mutex;
use alloc::{boxed::Box, collections::VecDeque, vec::Vec};
use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

type Delete = unsafe extern "C-unwind" fn(c_uint) -> c_int;
type Set = unsafe extern "C-unwind" fn(c_uint, *const c_void) -> c_int;

mod libc {
    use super::{Destructor, c_int, c_uint, c_void};

    #[allow(dead_code, reason = "the bridge may stand in for some")]
    unsafe extern "C" {
        pub fn pthread_key_create(key: *mut c_uint, destructor: Option<Destructor>) -> c_int;
        pub fn pthread_key_delete(key: c_uint) -> c_int;
        pub fn pthread_getspecific(key: c_uint) -> *mut c_void;
        pub fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    }
}

// On musl, code that was built for glibc has the bridge's keys. Its functions take musl's too.
#[cfg(not(all(feature = "bridge", target_env = "musl", target_feature = "crt-static")))]
use libc as for_glibc;
#[cfg(all(feature = "bridge", target_env = "musl", target_feature = "crt-static"))]
use sograft_bridge::keys as for_glibc;

use for_glibc::{pthread_getspecific, pthread_key_delete, pthread_setspecific};

pub struct Key {
    number: c_uint,
    /// The library that made it.
    maker: Option<Id>,
    /// If its destructor is in one of our libraries.
    watch: Option<&'static Watch>,
}

/// What libc calls in place of a destructor. It is used again for other keys, and never freed.
#[derive(Default)]
pub struct Watch {
    thunk: AtomicUsize,
    /// The destructor and its library's id, or zeros once the key is deleted.
    destructor: AtomicUsize,
    library: AtomicUsize,
    /// How many threads have a value.
    due: AtomicUsize,
}

pub static KEYS: Mutex<Vec<Key>> = Mutex::new(Vec::new());

/// By key. glibc has 1,024, and the bridge as many after musl's 128.
static WATCHES: [AtomicPtr<Watch>; 1152] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 1152];

/// Unused watches, oldest first. An ending thread may have read a key's destructor just before the
/// key was deleted, so a watch rests for this many other deletions before it serves again.
pub type Spare = VecDeque<&'static Watch>;
pub static SPARE: Mutex<Spare> = Mutex::new(Spare::new());
const REST: usize = 32;

static THUNKS: OwnedThunks = OwnedThunks::new();

wrappers! {
    fn wrap_use;
    b"pthread_key_delete" | b"tss_delete" => delete(key: c_uint) -> c_int;
    b"pthread_setspecific" | b"__pthread_setspecific" | b"tss_set" => set(key: c_uint, value: *const c_void) -> c_int;
}

pub fn wrap(name: &[u8], importer: &Object, original: usize) -> Option<usize> {
    let (slot, target) = match name {
        b"pthread_key_create" if importer.is_for_musl => (4, create::<true> as *const ()),
        b"pthread_key_create" | b"__pthread_key_create" => (4, create::<false> as _),
        b"tss_create" if importer.is_for_musl => (5, create_c11::<true> as _),
        b"tss_create" => (5, create_c11::<false> as _),
        _ => return wrap_use(name, original),
    };
    // Where no more thunks can be made, its keys are its own business.
    (importer
        .thunks
        .get_or_create(slot, target as usize, importer.id.0))
    .ok()
}

unsafe extern "C" fn create_c11<const IS_FOR_MUSL: bool>(
    key: *mut c_uint,
    destructor: Option<Destructor>,
    _: usize,
    maker: usize,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    // SAFETY: `tss_create`'s contract is the same.
    if unsafe { create::<IS_FOR_MUSL>(key, destructor, 0, maker) } == 0 {
        0
    } else {
        THRD_ERROR
    }
}

unsafe extern "C" fn create<const IS_FOR_MUSL: bool>(
    key: *mut c_uint,
    destructor: Option<Destructor>,
    _: usize,
    maker: usize,
) -> c_int {
    let watch = destructor.and_then(Watch::new);
    let mut number = 0;
    // SAFETY: `pthread_key_create`'s contract. A watch's thunk takes what a destructor does.
    let status = unsafe {
        let thunk =
            watch.map(|it| core::mem::transmute::<usize, Destructor>(it.thunk.load(SeqCst)));
        if IS_FOR_MUSL {
            libc::pthread_key_create(&mut number, thunk.or(destructor))
        } else {
            for_glibc::pthread_key_create(&mut number, thunk.or(destructor))
        }
    };
    if status != 0 {
        watch.inspect(|watch| watch.retire());
        return status;
    }
    // Code that we do not see may have deleted a key with the same number.
    forget(|key| key.number == number);
    let mut keys = KEYS.lock();
    if let Some((place, watch)) = WATCHES.get(number as usize).zip(watch) {
        place.store(core::ptr::from_ref(watch).cast_mut(), SeqCst);
    }
    let maker = (maker != 0).then_some(Id(maker));
    keys.push(Key {
        number,
        maker,
        watch,
    });
    // SAFETY: `pthread_key_create`'s contract.
    unsafe { key.write(number) };
    0
}

unsafe fn delete(original: Delete, number: c_uint) -> c_int {
    forget(|key| key.number == number);
    // SAFETY: `pthread_key_delete`'s contract.
    unsafe { original(number) }
}

/// It takes no lock, since allocators and signal handlers set keys.
unsafe fn set(original: Set, number: c_uint, value: *const c_void) -> c_int {
    // SAFETY: a watch is never freed.
    let watch = (WATCHES.get(number as usize)).and_then(|it| unsafe { it.load(SeqCst).as_ref() });
    // SAFETY: a watched key exists; and `pthread_setspecific`'s contract.
    unsafe {
        let was_set = watch.is_some() && !pthread_getspecific(number).is_null();
        let status = original(number, value);
        if let Some(watch) = watch.filter(|_| status == 0 && was_set == value.is_null()) {
            watch.count(!was_set);
        }
        status
    }
}

/// Takes the chosen keys out of the list, and gives their numbers.
fn forget(is_chosen: impl Fn(&Key) -> bool) -> Vec<c_uint> {
    let mut keys = KEYS.lock();
    let chosen = keys.extract_if(.., |key| is_chosen(key)).inspect(|key| {
        if let Some((place, watch)) = WATCHES.get(key.number as usize).zip(key.watch) {
            place.store(core::ptr::null_mut(), SeqCst);
            watch.retire();
        }
    });
    chosen.map(|key| key.number).collect()
}

impl Watch {
    fn new(destructor: Destructor) -> Option<&'static Self> {
        let library = owner_of(destructor as usize)?;
        let rested = Some(SPARE.lock())
            .filter(|it| it.len() > REST)
            .and_then(|mut it| it.pop_front());
        let watch = rested.or_else(|| {
            let watch = Box::<Self>::default();
            let thunk = THUNKS.create(destroy as *const () as usize, &raw const *watch as usize);
            watch.thunk.store(thunk.ok()?, SeqCst);
            Some(Box::leak(watch))
        })?;
        watch.due.store(0, SeqCst);
        watch.destructor.store(destructor as usize, SeqCst);
        watch.library.store(library.id.0, SeqCst);
        Some(watch)
    }

    fn retire(&'static self) {
        self.library.store(0, SeqCst);
        SPARE.lock().push_back(self);
    }

    /// The calling thread has gained a value, or lost it. The first thread ends with the process,
    /// which runs no key destructors, so it does not count.
    fn count(&self, has_value: bool) {
        let change = |due: usize| {
            if has_value {
                due.checked_add(1)
            } else {
                due.checked_sub(1)
            }
        };
        if !host::is_first_thread() {
            let _ = self.due.fetch_update(SeqCst, SeqCst, change);
        }
    }

    /// # Safety
    /// The library must be loaded, and `value` must be one of this key's.
    unsafe fn run(&self, value: *mut c_void) {
        // SAFETY: it was stored as a destructor; and the caller's promise.
        unsafe { core::mem::transmute::<usize, Destructor>(self.destructor.load(SeqCst))(value) }
    }
}

/// What an ending thread calls, through a watch's thunk.
unsafe extern "C" fn destroy(value: *mut c_void, _: usize, _: usize, watch: &Watch) {
    let hold = Hold::on(Id(watch.library.load(SeqCst)));
    watch.count(false);
    if hold.is_some() {
        // SAFETY: the library is held, and libc passes the key's value.
        unsafe { watch.run(value) };
    }
}

impl Key {
    fn watch_in(&self, library: &Object) -> Option<&'static Watch> {
        self.watch
            .filter(|watch| watch.library.load(SeqCst) == library.id.0)
    }

    fn own_value(&self) -> *mut c_void {
        // SAFETY: a listed key exists.
        unsafe { pthread_getspecific(self.number) }
    }

    fn counts_here(&self) -> bool {
        !self.own_value().is_null() && !host::is_first_thread()
    }
}

/// How many of `library`'s key destructors are due in other threads. The one that closes it has
/// done with it, so its own values are dropped, as they are when a key is deleted.
pub fn count_due(library: &Object) -> usize {
    if library.reloading.releases_thread_locals {
        return 0;
    }
    let due = |key: &Key| {
        let all = key.watch_in(library)?.due.load(SeqCst);
        Some(all.saturating_sub(key.counts_here().into()))
    };
    KEYS.lock().iter().filter_map(due).sum()
}

/// Runs the calling thread's destructors for `library`'s keys, as the end of the thread would.
pub fn run_own(library: &Object) {
    const ROUNDS: usize = 4;
    let own = |key: &Key| Some((key.number, key.watch_in(library)?));
    for _ in 0..ROUNDS {
        let keys: Vec<_> = KEYS.lock().iter().filter_map(own).collect();
        // A destructor may delete another key.
        let is_listed = |key: &(_, &Watch)| key.1.library.load(SeqCst) == library.id.0;
        for (number, watch) in keys.into_iter().filter(is_listed) {
            // SAFETY: the key exists, the library is loaded, and that is the key's value.
            unsafe {
                let value = pthread_getspecific(number);
                if !value.is_null() {
                    pthread_setspecific(number, core::ptr::null());
                    watch.count(false);
                    watch.run(value);
                }
            }
        }
    }
}

/// Gives back the keys that `library` made, and those that would call it.
pub fn delete_all(library: &Object) {
    for number in forget(|key| key.maker == Some(library.id) || key.watch_in(library).is_some()) {
        // SAFETY: the key exists, and whatever used it is going.
        unsafe { pthread_key_delete(number) };
    }
}

/// In a forked child.
pub fn forget_others(keys: &[Key]) {
    for key in keys {
        key.watch
            .inspect(|watch| watch.due.store(key.counts_here().into(), SeqCst));
    }
}
