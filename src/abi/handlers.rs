//! Exit and fork handlers, for hosts whose libc cannot forget one, or that have no libc.

use crate::host::Destructor;
use crate::link::{DIRECTORY, Object};
use crate::os::Mutex;
use alloc::vec::Vec;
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
    /// An address in the library that it goes with.
    owner: usize,
}

static HANDLERS: Mutex<Vec<Handler>> = Mutex::new(Vec::new());

pub fn function(name: &[u8]) -> Option<usize> {
    let function = match name {
        b"__cxa_atexit" => at_exit as *const (),
        b"atexit" => plain_at_exit as _,
        b"__cxa_at_quick_exit" | b"at_quick_exit" => at_quick_exit as _,
        b"__register_atfork" | b"pthread_atfork" => at_fork as _,
        b"__cxa_finalize" => finalise_owner as _,
        _ => return None,
    };
    Some(function as usize)
}

fn add(moment: Moment, function: Option<Destructor>, argument: usize, owner: usize) -> c_int {
    #[cfg(feature = "std")]
    hooks::install();
    let owner = |function| if owner == 0 { function as usize } else { owner };
    HANDLERS.lock().extend(function.map(|function| Handler {
        moment,
        function,
        argument,
        owner: owner(function),
    }));
    0
}

extern "C" fn at_exit(function: Option<Destructor>, argument: usize, owner: usize) -> c_int {
    add(Moment::Exit, function, argument, owner)
}

extern "C" fn plain_at_exit(function: Option<Destructor>) -> c_int {
    add(Moment::Exit, function, 0, 0)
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

/// Runs and forgets the chosen handlers, newest first. They may add more.
fn drain(is_chosen: impl Fn(&Handler) -> bool) {
    let take = || {
        let mut handlers = HANDLERS.lock();
        let position = handlers.iter().rposition(&is_chosen)?;
        Some(handlers.remove(position))
    };
    core::iter::from_fn(take).for_each(Handler::call);
}

extern "C" fn finalise_owner(owner: usize) {
    DIRECTORY
        .read(|directory| directory.by_address(owner).cloned())
        .inspect(|object| finalise(object));
}

/// Runs an object's exit handlers, and forgets its others.
pub fn finalise(object: &Object) {
    let range = object.image.range();
    drain(|handler| handler.moment == Moment::Exit && range.contains(&handler.owner));
    HANDLERS
        .lock()
        .retain(|handler| !range.contains(&handler.owner));
}

/// One handler of each kind is registered with libc, and runs ours.
#[cfg(feature = "std")]
mod hooks {
    use super::{HANDLERS, Handler, Moment, drain};
    use crate::os::Guard;
    use crate::sync::SetOnce;
    use alloc::vec::Vec;
    use core::{cell::Cell, ffi::c_int, mem::ManuallyDrop};

    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> c_int;
        safe fn at_quick_exit(function: extern "C" fn()) -> c_int;
    }

    /// The list's lock, and the handlers as they were when the fork began.
    type Fork = (Guard<'static, Vec<Handler>>, Vec<Handler>);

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
        drain(|handler| handler.moment == Moment::Exit);
    }

    extern "C" fn quick_exit() {
        drain(|handler| handler.moment == Moment::QuickExit);
    }

    extern "C" fn before_fork() {
        let handlers: Vec<_> = HANDLERS
            .lock()
            .iter()
            .filter(|handler| !matches!(handler.moment, Moment::Exit))
            .copied()
            .collect();
        handlers
            .iter()
            .rev()
            .filter(|handler| handler.moment == Moment::BeforeFork)
            .for_each(|handler| handler.call());
        FORK.set(Some(ManuallyDrop::new((HANDLERS.lock(), handlers))));
    }

    fn after_fork(moment: Moment) {
        let handlers = FORK.take().map(|fork| ManuallyDrop::into_inner(fork).1);
        handlers
            .into_iter()
            .flatten()
            .filter(|handler| handler.moment == moment)
            .for_each(Handler::call);
    }

    extern "C" fn in_parent() {
        after_fork(Moment::InParent);
    }

    extern "C" fn in_child() {
        after_fork(Moment::InChild);
    }
}
