//! Lets the host's unwinder find the frames of our objects.
//!
//! | Host | How |
//! |---|---|
//! | dynamic glibc | its imports of `_dl_find_object` and `dl_iterate_phdr` are pointed at ours |
//! | static glibc | each object's frames are registered with it |
//! | musl | it calls `dl_iterate_phdr`, which we define |
//! | no libc | a plugin brings its own unwinder, and imports those two functions from us |

#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
mod eh_frame;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
mod redirect;
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
mod register;

#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use redirect::redirect;
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
pub use register::Frames;

#[cfg(not(all(feature = "std", not(target_feature = "crt-static"))))]
pub fn redirect(_module: &crate::link::Object, _ours: [usize; 2]) -> crate::error::Result<()> {
    Ok(())
}

#[cfg(not(all(feature = "std", target_env = "gnu", target_feature = "crt-static")))]
pub struct Frames;

#[cfg(not(all(feature = "std", target_env = "gnu", target_feature = "crt-static")))]
impl Frames {
    pub fn register(_object: &alloc::sync::Arc<crate::link::Object>) -> Self {
        Self
    }
}
