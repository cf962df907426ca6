//! Lets the host's unwinder find the frames of our objects.
//!
//! | Host | How |
//! |---|---|
//! | dynamic glibc | its imports of `_dl_find_object` and `dl_iterate_phdr` are pointed at ours: see `host_imports` |
//! | static glibc | libgcc calls `_Unwind_Find_FDE`, which `frames` defines |
//! | musl, static or dynamic | the whole unwinder is ours: `walk`, on `frames` |
//! | no libc | a plugin brings its own unwinder, and imports those two functions from us |

#[cfg(not(target_feature = "crt-static"))]
mod exports;
mod frames;
#[cfg(target_env = "musl")]
mod walk;

#[cfg(not(target_feature = "crt-static"))]
pub use exports::function;
pub use frames::forget_readers;

/// Refers to our functions, so that a linker takes them in place of its own unwinder's.
pub fn keep() {
    frames::keep();
    #[cfg(target_env = "musl")]
    walk::keep();
}
