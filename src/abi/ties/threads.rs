//! The threads that libraries have started, and unloading those libraries when the last one ends.

use super::owner_of;
use crate::host::ThreadKey;
use crate::link::Object;
use crate::os::{self, Mutex};
use crate::runtime::stacks::Attributes;
use crate::sync::SetOnce;
use crate::{abi, loader};
use alloc::{collections::BTreeMap, sync::Arc};
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    fn pthread_getattr_np(thread: usize, attributes: *mut Attributes) -> c_int;
    fn pthread_attr_getdetachstate(attributes: *const Attributes, state: &mut c_int) -> c_int;
    fn pthread_attr_destroy(attributes: *mut Attributes) -> c_int;
}

/// A thread that runs the code of some of our libraries.
pub struct Started {
    owners: [Option<Arc<Object>>; 2],
    began_detached: bool,
    /// Its `pthread_t`, or 0 until it runs.
    thread: AtomicUsize,
}

/// By the address of each.
pub type Running = BTreeMap<usize, Arc<Started>>;

/// A thread takes itself out before it ends, so each `pthread_t` is good while this is held.
pub static RUNNING: Mutex<Running> = Mutex::new(Running::new());

static KEY: SetOnce<ThreadKey> = SetOnce::new();

std::thread_local! {
    // With no destructors, they can be used at any stage of a thread's life.
    static OWN: Cell<Option<ManuallyDrop<Arc<Started>>>> = const { Cell::new(None) };
    /// This thread has let go of a library that was closed.
    static HAS_RELEASED: Cell<bool> = const { Cell::new(false) };
    static HAS_WAITED: Cell<bool> = const { Cell::new(false) };
}

/// Call it before any library can have used up the keys.
pub fn create_key() {
    KEY.set_with(|| ThreadKey::new(thread_is_ending).ok());
}

/// # Safety
/// `attributes` must be null or initialised.
pub unsafe fn asks_to_detach(attributes: *const Attributes) -> bool {
    let mut state = 0;
    // SAFETY: the caller's promise.
    !attributes.is_null()
        && unsafe { pthread_attr_getdetachstate(attributes, &mut state) } == 0
        && state != 0
}

/// Notes a thread that is about to be created, if it is going to run one of our libraries.
pub fn enter(start: usize, argument: usize, began_detached: bool) -> Option<Arc<Started>> {
    let starter = owner_of(start);
    // A library that others need may start threads for them, as `std::thread`, Qt and GLib do. The
    // argument is then an object whose first word is the user's table of methods, or its function.
    let works_for_others = starter.as_ref().is_some_and(|it| it.holds.load(SeqCst) > 0);
    let user = works_for_others
        .then(|| owner_of(os::pages::peek(argument)?))
        .flatten();
    let user = user.filter(|user| starter.as_ref().is_some_and(|it| it.id != user.id));
    let started = Arc::new(Started {
        owners: [Some(starter?), user],
        began_detached,
        thread: AtomicUsize::new(0),
    });
    let mut running = RUNNING.lock();
    started
        .owners()
        .for_each(|owner| _ = owner.threads.fetch_add(1, SeqCst));
    running.insert(Arc::as_ptr(&started) as usize, started.clone());
    Some(started)
}

/// Call it first thing in the thread.
pub fn begin(started: Arc<Started>) {
    started.thread.store(pthread_self(), SeqCst);
    OWN.set(Some(ManuallyDrop::new(started)));
    KEY.get().inspect(|key| key.arm());
}

pub fn leave(started: &Arc<Started>) {
    RUNNING.lock().remove(&(Arc::as_ptr(started) as usize));
    for owner in started.owners() {
        owner.threads.fetch_sub(1, SeqCst);
        note_release(owner);
    }
}

/// The calling thread, which is ending, has given up a hold on `object`. If that was closed, the
/// thread's last act is to unload it.
pub fn note_release(object: &Object) {
    if object.is_awaited.load(SeqCst) {
        HAS_RELEASED.set(true);
        KEY.get().inspect(|key| key.arm());
    }
}

extern "C" fn thread_is_ending(_: *mut c_void) {
    // Other keys' destructors may still call a library, so this waits for their second round.
    if !HAS_WAITED.replace(true) {
        return KEY.get().map_or((), |key| key.arm());
    }
    crate::runtime::with_headroom(&mut || {
        _ = OWN.take().map(ManuallyDrop::into_inner).inspect(leave)
    });
    if HAS_RELEASED.take() {
        loader::collect_lingering(&abi::SERVICES);
    }
}

/// How many threads run `object`'s code. With `may_join`, those that its destructors could be going
/// to join are left out, or those destructors would never run.
pub fn count(object: &Object, may_join: bool) -> usize {
    let count = object.threads.load(SeqCst);
    if count == 0 || !may_join || !imports_a_join(object) {
        return count;
    }
    let running = RUNNING.lock();
    let own = (running.values()).filter(|started| started.owners().any(|it| it.id == object.id));
    // SAFETY: they are in the list, which is locked.
    own.filter(|started| unsafe { started.is_detached() })
        .count()
}

/// `pthread_join`, `std::thread::join`, `g_thread_join` and all their kin have it in their names.
fn imports_a_join(object: &Object) -> bool {
    let symbols = &object.symbols;
    let imports = (object.relocations.imports()).filter_map(|it| symbols.entry(it.symbol));
    let mut names = imports
        .filter(|it| !it.is_defined())
        .filter_map(|it| symbols.name(it));
    names.any(|name| name.windows(4).any(|part| part == b"join"))
}

impl Started {
    fn owners(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.owners.iter().flatten()
    }

    /// # Safety
    /// The thread must not end meanwhile.
    unsafe fn is_detached(&self) -> bool {
        let (thread, mut attributes) = (self.thread.load(SeqCst), Attributes::default());
        // SAFETY: the caller's promise; the attributes are set up before they are used.
        unsafe {
            if self.began_detached
                || thread == 0
                || pthread_getattr_np(thread, &mut attributes) != 0
            {
                return self.began_detached;
            }
            let is_detached = asks_to_detach(&attributes);
            pthread_attr_destroy(&mut attributes);
            is_detached
        }
    }
}

/// In a forked child.
pub fn forget_others(running: &mut Running) {
    running.retain(|_, started| {
        let is_own = started.thread.load(SeqCst) == pthread_self();
        if !is_own {
            started
                .owners()
                .for_each(|owner| _ = owner.threads.fetch_sub(1, SeqCst));
        }
        is_own
    });
}
