//! How an adapter calls into musl where the thread may be cancelled.

/// Calls a function of musl's in which the thread may be cancelled. Every argument is an integer
/// or a pointer.
macro_rules! point {
    ($function:ident($($argument:expr),*)) => {{
        define_point!(entry = $function);
        let entry: unsafe extern "C-unwind" fn() = entry;
        // SAFETY: a point passes seven arguments and the result on untouched.
        let entry: unsafe extern "C-unwind" fn(usize, ...) -> isize = core::mem::transmute(entry);
        entry($($argument as usize),*)
    }};
}
