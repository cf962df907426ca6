//! Functions that stand between loaded code and one of libc's.

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// One name can mean two functions: an old version and a new, or the bridge's for glibc-built code
/// and musl's own. Each gets a wrapper of its own.
pub struct Originals(pub [AtomicUsize; 2]);

impl Originals {
    /// Which of the two `original` is. `None` if it is a third.
    pub fn place_of(&self, original: usize) -> Option<usize> {
        self.0.iter().position(|place| {
            let stored = place.compare_exchange(0, original, SeqCst, SeqCst);
            stored.is_ok() || stored == Err(original)
        })
    }
}

/// Defines `wrap`, which gives a wrapper for each of the names. A wrapper calls its handler with
/// libc's function and then its own arguments. The handler has that function's contract.
macro_rules! wrappers {
    ($vis:vis fn $wrap:ident; $($($name:literal)|+ => $handler:ident $parameters:tt $(-> $result:ty)?;)*) => {
        $vis fn $wrap(name: &[u8], original: usize) -> Option<usize> {
            match name {
                $($($name)|+ => wrappers!(@one name original [$($name)+] $handler $parameters $($result)?),)*
                _ => None,
            }
        }
    };
    // Each name has statics of its own, since they may be different functions of one type.
    (@one $asked:ident $original:ident [$first:literal $($rest:literal)*] $($function:tt)*) => {
        if $asked == $first {
            wrappers!(@define $original $($function)*)
        } else {
            wrappers!(@one $asked $original [$($rest)*] $($function)*)
        }
    };
    (@one $asked:ident $original:ident [] $($function:tt)*) => { None };
    (@define $original:ident $handler:ident ($($parameter:ident: $type:ty),*) $($result:ty)?) => {{
        use core::sync::atomic::{AtomicUsize, Ordering::Acquire};
        type Function = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
        static ORIGINALS: super::wrappers::Originals =
            super::wrappers::Originals([const { AtomicUsize::new(0) }; 2]);
        unsafe extern "C-unwind" fn wrapper<const PLACE: usize>($($parameter: $type),*) $(-> $result)? {
            // SAFETY: libc's function of this type was stored before the wrapper was handed out,
            // and the caller keeps its contract.
            unsafe {
                let original = core::mem::transmute::<usize, Function>(ORIGINALS.0[PLACE].load(Acquire));
                $handler(original, $($parameter),*)
            }
        }
        let wrappers: [Function; 2] = [wrapper::<0>, wrapper::<1>];
        ORIGINALS.place_of($original).map(|place| wrappers[place] as usize)
    }};
}
