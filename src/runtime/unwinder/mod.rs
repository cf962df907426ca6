//! Lets the host's unwinder find the frames of our objects.
//!
//! | Host | How |
//! |---|---|
//! | dynamic glibc | its imports of `_dl_find_object` and `dl_iterate_phdr` are pointed at ours |
//! | static glibc | libgcc calls `_Unwind_Find_FDE`, which `frames` defines |
//! | musl | the whole unwinder is ours: `walk`, on `frames` |
//! | no libc | a plugin brings its own unwinder, and imports those two functions from us |

#[cfg(all(feature = "std", target_feature = "crt-static"))]
mod frames;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
mod redirect;
#[cfg(all(feature = "std", target_env = "musl"))]
mod walk;

#[cfg(all(feature = "std", target_feature = "crt-static"))]
pub use frames::forget_readers;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use redirect::redirect;

/// In a static host the linker has done it, provided that something refers to our functions.
#[cfg(not(all(feature = "std", not(target_feature = "crt-static"))))]
pub fn redirect(_module: &crate::link::Object, _ours: [usize; 2]) -> crate::error::Result<()> {
    #[cfg(feature = "std")]
    frames::keep();
    #[cfg(all(feature = "std", target_env = "musl"))]
    walk::keep();
    Ok(())
}
