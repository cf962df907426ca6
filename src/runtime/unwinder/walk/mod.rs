//! The unwinder of a musl host: the `_Unwind_*` functions of the Itanium C++ ABI.
//!
//! Rust's musl target brings LLVM's unwinder, which the linker leaves out once all of its names are
//! defined here. That one cannot serve, because a library linked with `-static-libgcc` has a copy
//! of libgcc's inside, and the two then work on one exception: each hands its contexts to the
//! other's functions, and resumes what the other began. So [`Context`] and the private words of an
//! [`Exception`] are laid out and used as in libgcc.
//!
//! Nothing here takes a lock or allocates.
//!
//! # Safety
//!
//! The exported functions have the contracts that the ABI gives them. All of them trust the unwind
//! tables of the code on the calling thread's stack.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[macro_use]
mod cpu;

mod context;
mod expression;
mod follow;
mod frame;
mod phases;
mod rules;

use super::frames;
use context::Context;
use core::ffi::c_int;
use phases::{Exception, Reason, Stop, Trace};

/// Refers to the functions below, so that a linker takes them out of a static library.
#[inline]
pub fn keep() {
    core::hint::black_box(_Unwind_GetIP as *const ());
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut Exception) -> Reason {
    call_with_snapshot!(phases::raise)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_ForcedUnwind(
    exception: *mut Exception,
    stop: Stop,
    argument: usize,
) -> Reason {
    call_with_snapshot!(phases::force)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_Resume(exception: *mut Exception) -> ! {
    call_with_snapshot!(phases::resume)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_Resume_or_Rethrow(exception: *mut Exception) -> Reason {
    call_with_snapshot!(phases::rethrow)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_Backtrace(trace: Trace, argument: usize) -> Reason {
    call_with_snapshot!(phases::backtrace)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_DeleteException(exception: *mut Exception) {
    // SAFETY: it is an exception that has been caught.
    unsafe { phases::delete(exception) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize {
    // SAFETY: the caller asks about code that is in use.
    unsafe { frames::find(return_address.wrapping_sub(1)) }.map_or(0, |fde| fde.code.start)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_GetGR(context: &Context, column: c_int) -> usize {
    context.get(column as usize).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_SetGR(context: &mut Context, column: c_int, value: usize) {
    context.overwrite(column as usize, value);
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetIP(context: &Context) -> usize {
    context.ip
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_GetIPInfo(context: &Context, is_exact: *mut c_int) -> usize {
    // SAFETY: the caller has room for the answer.
    unsafe { is_exact.write(context.is_interrupted().into()) };
    context.ip
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_SetIP(context: &mut Context, ip: usize) {
    context.ip = ip;
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetCFA(context: &Context) -> usize {
    context.cfa
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetLanguageSpecificData(context: &Context) -> usize {
    context.handlers
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetRegionStart(context: &Context) -> usize {
    context.bases.function
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetTextRelBase(context: &Context) -> usize {
    context.bases.tables.text
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_GetDataRelBase(context: &Context) -> usize {
    context.bases.tables.data
}
