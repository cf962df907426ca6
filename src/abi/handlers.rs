//! Exit and fork handlers, for hosts whose libc cannot forget one, or that have no libc.

use crate::host::Destructor;
use crate::link::{DIRECTORY, Id, Object};
use crate::os::Mutex;
use alloc::collections::{BTreeMap, BTreeSet};
use core::ffi::{c_int, c_void};

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Exit,
    QuickExit,
    BeforeFork,
    InParent,
    InChild,
}

#[derive(Clone, Copy)]
struct Handler {
    moment: Moment,
    function: Destructor,
    argument: usize,
    /// The library that it goes with.
    owner: Option<Id>,
}

/// Handlers are numbered in the order of their registration.
struct Handlers {
    by_number: BTreeMap<u64, Handler>,
    by_owner: BTreeSet<(Id, u64)>,
    last_number: u64,
}

static HANDLERS: Mutex<Handlers> = Mutex::new(Handlers {
    by_number: BTreeMap::new(),
    by_owner: BTreeSet::new(),
    last_number: 0,
});

impl Handlers {
    fn add(&mut self, handler: Handler) {
        self.last_number += 1;
        self.by_number.insert(self.last_number, handler);
        (self.by_owner).extend(handler.owner.map(|owner| (owner, self.last_number)));
    }

    fn remove(&mut self, number: u64) -> Option<Handler> {
        let handler = self.by_number.remove(&number)?;
        handler
            .owner
            .inspect(|&id| _ = self.by_owner.remove(&(id, number)));
        Some(handler)
    }

    fn take_newest_of(&mut self, owner: Id) -> Option<Handler> {
        let &(_, number) = self
            .by_owner
            .range((owner, 0)..=(owner, u64::MAX))
            .next_back()?;
        self.remove(number)
    }
}

pub fn function(name: &[u8]) -> Option<usize> {
    let function = match name {
        b"__cxa_atexit" => at_exit as *const (),
        b"atexit" => plain_at_exit as _,
        b"__cxa_at_quick_exit" | b"at_quick_exit" => at_quick_exit as _,
        b"__register_atfork" | b"pthread_atfork" => at_fork as _,
        #[cfg(all(feature = "bridge", target_env = "musl", target_feature = "crt-static"))]
        b"on_exit" => on_exit as _,
        b"__cxa_finalize" => finalise_owner as _,
        _ => return None,
    };
    Some(function as usize)
}

fn owner_of(address: usize) -> Option<Id> {
    DIRECTORY.read(|directory| directory.by_address(address).map(|object| object.id))
}

fn add(moment: Moment, function: Option<Destructor>, argument: usize, owner: usize) -> c_int {
    #[cfg(feature = "std")]
    hooks::install();
    if let Some(function) = function {
        let owner = owner_of(if owner == 0 { function as usize } else { owner });
        HANDLERS.lock().add(Handler {
            moment,
            function,
            argument,
            owner,
        });
    }
    0
}

extern "C" fn at_exit(function: Option<Destructor>, argument: usize, owner: usize) -> c_int {
    add(Moment::Exit, function, argument, owner)
}

extern "C" fn plain_at_exit(function: Option<Destructor>) -> c_int {
    add(Moment::Exit, function, 0, 0)
}

/// Its handler is told the status as well.
#[cfg(all(feature = "bridge", target_env = "musl", target_feature = "crt-static"))]
extern "C" fn on_exit(function: unsafe extern "C" fn(c_int, usize), argument: usize) -> c_int {
    type Call = (unsafe extern "C" fn(c_int, usize), usize);
    unsafe extern "C" fn run(call: *mut c_void) {
        // SAFETY: this is the box below, and a handler runs once, while its library is loaded.
        unsafe {
            let (function, argument) = *alloc::boxed::Box::from_raw(call.cast::<Call>());
            function(crate::host::bridge::exit_status(), argument);
        }
    }
    let call = alloc::boxed::Box::<Call>::into_raw((function, argument).into());
    add(Moment::Exit, Some(run), call as usize, function as usize)
}

extern "C" fn at_quick_exit(function: Option<Destructor>) -> c_int {
    add(Moment::QuickExit, function, 0, 0)
}

extern "C" fn at_fork(
    prepare: Option<Destructor>,
    parent: Option<Destructor>,
    child: Option<Destructor>,
) -> c_int {
    add(Moment::BeforeFork, prepare, 0, 0)
        | add(Moment::InParent, parent, 0, 0)
        | add(Moment::InChild, child, 0, 0)
}

impl Handler {
    fn call(self) {
        // SAFETY: its library registered it, and is still loaded. One that takes no argument
        // ignores it.
        unsafe { (self.function)(self.argument as *mut c_void) };
    }
}

extern "C" fn finalise_owner(owner: usize) {
    owner_of(owner).into_iter().for_each(drain_owner);
}

/// Runs an object's exit handlers, and forgets its others.
pub fn finalise(object: &Object) {
    drain_owner(object.id);
}

/// Newest first. They may add more.
fn drain_owner(owner: Id) {
    let all = core::iter::from_fn(|| HANDLERS.lock().take_newest_of(owner));
    all.filter(|handler| handler.moment == Moment::Exit)
        .for_each(Handler::call);
}

/// One handler of each kind is registered with libc, and runs ours.
#[cfg(feature = "std")]
mod hooks {
    use super::{HANDLERS, Handler, Handlers, Moment};
    use crate::link::{DIRECTORY, Visit};
    use crate::os::Guard;
    use crate::sync::SetOnce;
    use alloc::vec::Vec;
    use core::{cell::Cell, ffi::c_int, mem::ManuallyDrop};

    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> c_int;
        safe fn at_quick_exit(function: extern "C" fn()) -> c_int;
    }

    /// The list's lock, and the numbers of the fork handlers that there were when the fork began.
    type Fork = (Guard<'static, Handlers>, Vec<u64>);

    std::thread_local! {
        static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
    }

    pub fn install() {
        static INSTALLED: SetOnce<()> = SetOnce::new();
        INSTALLED.set_with(|| {
            atexit(exit);
            at_quick_exit(quick_exit);
            super::super::process::pthread_atfork(before_fork, in_parent, in_child);
            Some(())
        });
    }

    extern "C" fn exit() {
        crate::host::run_thread_destructors();
        drain(Moment::Exit);
    }

    extern "C" fn quick_exit() {
        drain(Moment::QuickExit);
    }

    /// Runs and forgets the handlers for `moment`, newest first. They may add more.
    fn drain(moment: Moment) {
        let take = || {
            let mut handlers = HANDLERS.lock();
            let (&number, _) = (handlers.by_number.iter()).rfind(|(_, it)| it.moment == moment)?;
            handlers.remove(number)
        };
        core::iter::from_fn(take).for_each(Handler::call);
    }

    /// Calls a handler, unless an earlier one or another thread has closed its library. That stays
    /// mapped during the call.
    fn call_if_registered(number: u64, moment: Moment) {
        let handler = HANDLERS.lock().by_number.get(&number).copied();
        if let Some(handler) = handler.filter(|handler| handler.moment == moment) {
            let visit = |id| DIRECTORY.read(|directory| directory.get(id).map(Visit::new));
            let owner = handler.owner.map(visit);
            if !matches!(owner, Some(None)) {
                handler.call();
            }
        }
    }

    extern "C" fn before_fork() {
        let is_for_fork = |it: &Handler| !matches!(it.moment, Moment::Exit | Moment::QuickExit);
        let numbers: Vec<_> = (HANDLERS.lock().by_number.iter())
            .filter_map(|(&number, handler)| is_for_fork(handler).then_some(number))
            .collect();
        for &number in numbers.iter().rev() {
            call_if_registered(number, Moment::BeforeFork);
        }
        FORK.set(Some(ManuallyDrop::new((HANDLERS.lock(), numbers))));
    }

    fn after_fork(moment: Moment) {
        let numbers = FORK.take().map(|fork| ManuallyDrop::into_inner(fork).1);
        for number in numbers.into_iter().flatten() {
            call_if_registered(number, moment);
        }
    }

    extern "C" fn in_parent() {
        after_fork(Moment::InParent);
    }

    extern "C" fn in_child() {
        after_fork(Moment::InChild);
    }
}
