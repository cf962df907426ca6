//! The walks that the ABI defines: the search for a handler, the clean-up on the way to it, forced
//! unwinding and backtraces.
//!
//! # Safety
//!
//! Each function is reached from the exported one that it serves, with a snapshot of that one's
//! caller and with its arguments.

use super::context::{Context, Snapshot};
use super::cpu;
use super::frame::{Frame, Seen};
use core::ffi::c_int;

/// `_Unwind_Reason_Code`.
pub type Reason = c_int;
const NO_REASON: Reason = 0;
const FOREIGN_EXCEPTION_CAUGHT: Reason = 1;
const FATAL_PHASE2_ERROR: Reason = 2;
const FATAL_PHASE1_ERROR: Reason = 3;
const END_OF_STACK: Reason = 5;
const HANDLER_FOUND: Reason = 6;
const INSTALL_CONTEXT: Reason = 7;
const CONTINUE_UNWIND: Reason = 8;

/// `_Unwind_Action`.
type Actions = c_int;
const SEARCH_PHASE: Actions = 1;
const CLEANUP_PHASE: Actions = 2;
const HANDLER_FRAME: Actions = 4;
const FORCE_UNWIND: Actions = 8;
const AT_END_OF_STACK: Actions = 16;

const ABI_VERSION: c_int = 1;

type Personality =
    unsafe extern "C-unwind" fn(c_int, Actions, u64, *mut Exception, &mut Context) -> Reason;
pub type Stop =
    unsafe extern "C-unwind" fn(c_int, Actions, u64, *mut Exception, &mut Context, usize) -> Reason;
pub type Trace = unsafe extern "C-unwind" fn(&mut Context, usize) -> Reason;

/// `struct _Unwind_Exception`.
#[repr(C)]
pub struct Exception {
    class: u64,
    delete: Option<unsafe extern "C-unwind" fn(Reason, *mut Exception)>,
    /// Set if the unwinding is forced.
    stop: Option<Stop>,
    /// The argument of `stop`, or else the identity of the frame that has the handler.
    goal: usize,
}

/// Asks the frame's personality what to do.
///
/// # Safety
/// `frame` must have been made from `context`, and `exception` must be in flight.
#[inline]
unsafe fn ask(
    frame: &Frame<'_>,
    actions: Actions,
    exception: *mut Exception,
    context: &mut Context,
) -> Reason {
    // SAFETY: the tables name a personality or none, and the caller answers for its arguments.
    unsafe {
        match core::mem::transmute::<usize, Option<Personality>>(frame.personality()) {
            Some(it) => it(ABI_VERSION, actions, (*exception).class, exception, context),
            None => CONTINUE_UNWIND,
        }
    }
}

/// Returns only if there is no handler, or on an error.
pub unsafe extern "C-unwind" fn raise(caller: &Snapshot, exception: *mut Exception) -> Reason {
    let seen = &mut Seen::default();
    // SAFETY: see the module.
    unsafe {
        match search(caller, exception, seen) {
            Ok(handler) => ((*exception).stop, (*exception).goal) = (None, handler),
            Err(reason) => return reason,
        }
        clean_up(caller, exception, seen)
    }
}

/// The identity of the frame that will catch `exception`.
#[inline(never)]
unsafe fn search(
    caller: &Snapshot,
    exception: *mut Exception,
    seen: &mut Seen,
) -> Result<usize, Reason> {
    let context = &mut Context::new(caller);
    // SAFETY: see the module. Each step leads from a live frame to its caller.
    unsafe {
        while let Some(frame) = &Frame::of(context, seen) {
            match ask(frame, SEARCH_PHASE, exception, context) {
                HANDLER_FOUND => return Ok(context.identity()),
                CONTINUE_UNWIND => frame.leave(context).ok_or(FATAL_PHASE1_ERROR)?,
                _ => return Err(FATAL_PHASE1_ERROR),
            }
        }
    }
    Err(END_OF_STACK)
}

/// Jumps to the next landing pad. Returns only at the end of a forced unwinding, or on an error.
#[inline(never)]
unsafe fn clean_up(caller: &Snapshot, exception: *mut Exception, seen: &mut Seen) -> Reason {
    let context = &mut Context::new(caller);
    // SAFETY: see the module. Each step leads from a live frame to its caller.
    unsafe {
        let (class, stop, goal) = ((*exception).class, (*exception).stop, (*exception).goal);
        loop {
            let frame = &Frame::of(context, seen);
            let mut actions = CLEANUP_PHASE;
            if let Some(stop) = stop {
                actions |= FORCE_UNWIND | if frame.is_none() { AT_END_OF_STACK } else { 0 };
                if stop(ABI_VERSION, actions, class, exception, context, goal) != NO_REASON {
                    return FATAL_PHASE2_ERROR;
                }
            } else if context.identity() == goal {
                actions |= HANDLER_FRAME;
            }
            let Some(frame) = frame else {
                return stop.map_or(FATAL_PHASE2_ERROR, |_| END_OF_STACK);
            };
            // A copy of libgcc that has yet to unwind by itself can set only registers that are
            // held by value.
            for column in cpu::LANDING_PAD_ARGUMENTS {
                context.set_value(column, context.get(column).unwrap_or(0));
            }
            let call = context.instruction();
            match ask(frame, actions, exception, context) {
                INSTALL_CONTEXT => match frame.arguments_size(call) {
                    Some(size) => context.install(size),
                    None => return FATAL_PHASE2_ERROR,
                },
                CONTINUE_UNWIND if actions & HANDLER_FRAME == 0 => {}
                _ => return FATAL_PHASE2_ERROR,
            }
            if frame.leave(context).is_none() {
                return FATAL_PHASE2_ERROR;
            }
        }
    }
}

pub unsafe extern "C-unwind" fn force(
    caller: &Snapshot,
    exception: *mut Exception,
    stop: Stop,
    argument: usize,
) -> Reason {
    // SAFETY: see the module.
    unsafe {
        ((*exception).stop, (*exception).goal) = (Some(stop), argument);
        clean_up(caller, exception, &mut Seen::default())
    }
}

/// Goes on after a landing pad has cleaned its frame up.
pub unsafe extern "C-unwind" fn resume(caller: &Snapshot, exception: *mut Exception) -> ! {
    // SAFETY: see the module.
    unsafe { clean_up(caller, exception, &mut Seen::default()) };
    crate::os::fatal(format_args!("an exception cannot be unwound any further"))
}

pub unsafe extern "C-unwind" fn rethrow(caller: &Snapshot, exception: *mut Exception) -> Reason {
    // SAFETY: see the module.
    unsafe {
        match (*exception).stop {
            Some(_) => resume(caller, exception),
            None => raise(caller, exception),
        }
    }
}

pub unsafe fn delete(exception: *mut Exception) {
    // SAFETY: see the module.
    unsafe {
        if let Some(delete) = (*exception).delete {
            delete(FOREIGN_EXCEPTION_CAUGHT, exception);
        }
    }
}

pub unsafe extern "C-unwind" fn backtrace(caller: &Snapshot, trace: Trace, state: usize) -> Reason {
    let seen = &mut Seen::default();
    let context = &mut Context::new(caller);
    // SAFETY: see the module. Each step leads from a live frame to its caller.
    unsafe {
        loop {
            let frame = &Frame::of(context, seen);
            if trace(context, state) != NO_REASON {
                return FATAL_PHASE1_ERROR;
            }
            match frame.as_ref().map(|frame| frame.leave(context)) {
                Some(Some(())) => {}
                Some(None) => return FATAL_PHASE1_ERROR,
                None => return END_OF_STACK,
            }
        }
    }
}
