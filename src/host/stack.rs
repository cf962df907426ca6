//! Where the calling thread's stack lies. It makes no system call and does not allocate.

use core::cell::Cell;
use core::ffi::c_ulong;
use core::ops::Range;

unsafe extern "C" {
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    safe fn pthread_self() -> usize;
}

std::thread_local! {
    static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// The bytes left below `pointer`, or 0 if that lies on a stack of unknown size, such as a fiber's.
#[inline]
pub fn stack_left(pointer: usize) -> usize {
    let (low, high) = KNOWN.get().unwrap_or_else(|| find(pointer));
    if pointer < high {
        pointer.saturating_sub(low)
    } else {
        0
    }
}

/// Notes that the thread is moving to another stack, and gives what puts that back.
pub fn enter_stack(stack: Range<usize>) -> impl Drop {
    struct Restore(Option<(usize, usize)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            KNOWN.set(self.0);
        }
    }
    Restore(KNOWN.replace(Some((stack.start, stack.end))))
}

#[cold]
fn find(pointer: usize) -> (usize, usize) {
    /// The main thread's stack grows on demand, and nothing is mapped this close below its top.
    const MAIN_REACH: usize = 64 << 20;
    const AT_RANDOM: c_ulong = 25;
    let top = getauxval(AT_RANDOM) as usize;
    let bounds = if pointer < top && top - pointer < MAIN_REACH {
        Some((top - MAIN_REACH, top))
    } else {
        in_descriptor(pointer)
    };
    KNOWN.set(bounds);
    bounds.unwrap_or((0, 0))
}

/// libc keeps a thread's stack in its descriptor as two words: an address and a size. No other pair
/// gives a range that holds the stack pointer and ends that close to the descriptor, or is named
/// by its top. `pthread_getattr_np` would make a system call and need stack of its own.
fn in_descriptor(pointer: usize) -> Option<(usize, usize)> {
    const LARGEST: usize = 1 << 32;
    let is_musl = super::libc().is_musl();
    let words = if is_musl { 24 } else { 220 };
    let descriptor = pthread_self();
    let mut index = 0;
    while index < words {
        let pair = (descriptor as *const usize).wrapping_add(index);
        // SAFETY: a descriptor is longer than that.
        let [address, size] = unsafe { pair.cast::<[usize; 2]>().read() };
        // glibc has the lowest address, and puts the descriptor at the top. musl has the top.
        let (low, high) = match is_musl {
            true => (address.wrapping_sub(size), address),
            false => (address, address.wrapping_add(size)),
        };
        let fits = is_musl || high.wrapping_sub(descriptor) < 8192;
        if fits && size < LARGEST && low < pointer && pointer < high {
            return Some((low, high));
        }
        index += 1;
    }
    None
}
