//! What libc calls at start, around `fork`, and at exit.

use super::ties;
use crate::loader::{self, ForkGuard};
use crate::{host, tls};
use core::cell::Cell;
use core::ffi::{c_char, c_int};
use core::mem::ManuallyDrop;

unsafe extern "C" {
    pub safe fn pthread_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
    ) -> c_int;
}

/// Its priority puts it ahead of the program's own constructors, which may open libraries.
#[used]
#[unsafe(link_section = ".init_array.00099")]
static START: unsafe extern "C" fn(c_int, *const *const c_char) = start;

/// Like ld.so's own hook, it runs after the program's exit handlers and destructors.
#[used]
#[unsafe(link_section = ".fini_array.00099")]
static STOP: extern "C" fn() = stop;

/// Refers to the hooks, so that a linker takes them out of a static library.
#[inline]
pub fn keep_hooks() {
    core::hint::black_box((&START, &STOP));
}

unsafe extern "C" fn start(count: c_int, values: *const *const c_char) {
    // SAFETY: libc calls this from `.init_array`.
    unsafe { host::record_start(count, values) };
    pthread_atfork(before_fork, after_fork, in_child);
    // The first use tries again, and can report a failure.
    let _ = tls::create_key();
    ties::create_key();
}

extern "C" fn stop() {
    loader::finalise_all(&super::SERVICES);
}

type Locks = (tls::ForkGuard, ties::ForkGuard, ForkGuard);

std::thread_local! {
    // With no destructor, it can be used at any stage of a thread's life.
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let loader = ForkGuard::take();
    HELD.set(Some(ManuallyDrop::new((
        tls::ForkGuard::take(),
        ties::ForkGuard::take(),
        loader,
    ))));
}

extern "C" fn after_fork() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    // SAFETY: this is the child, and no read calls out to code that could fork.
    unsafe {
        crate::link::DIRECTORY.forget_readers();
        #[cfg(any(target_feature = "crt-static", target_env = "musl"))]
        crate::runtime::unwinder::forget_readers();
        host::reset_after_fork();
    }
    super::phdr::WALK.forget_other_threads();
    if let Some((mut tls, mut ties, mut loader)) = HELD.take().map(ManuallyDrop::into_inner) {
        // SAFETY: as above.
        unsafe { tls.forget_other_threads() };
        ties.forget_other_threads();
        loader.forget_other_threads();
    }
}
