//! `malloc` and `free` with a stock of freed blocks in front of musl's, which takes one lock for every
//! call and gives each large block back to the kernel at once.
//!
//! The heap stays one. Every block is musl's own, so the host may free or resize it, and a block of
//! the host's may join the stock. A program that has replaced `malloc` gets no stock.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use super::heap_records::is_musls;
use crate::abort::fatal;

exports! { malloc calloc free }

// musl's slots are multiples of 16 bytes, 4 of which are its own. A class is that multiple.
const STEP: usize = 16;
const HEADER: usize = 4;
const CLASSES: usize = 65;
const MOST_SMALL: usize = (CLASSES - 1) * STEP - HEADER;
/// The bytes that a thread may keep of each class.
const PER_CLASS: usize = 4096;

/// From here musl maps each block by itself.
const LEAST_LARGE: usize = 128 << 10;
/// The bytes that the process may keep in large blocks: what glibc may leave at the top of its heap.
const LARGE_TOTAL: usize = 64 << 20;

/// What a small block holds while it is in stock.
#[repr(C, packed)]
struct Spare {
    next: *mut Spare,
    mark: u32,
}

/// Marks a block that may be in stock, so that freeing it twice is noticed.
const MARK: u32 = 0x9e37_79b9;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unused,
    Open,
    Closed,
}

/// One thread's small blocks.
struct Stock {
    state: Cell<State>,
    first: [Cell<*mut Spare>; CLASSES],
    bytes: [Cell<u16>; CLASSES],
}

std::thread_local! {
    static STOCK: Stock = const {
        Stock {
            state: Cell::new(State::Unused),
            first: [const { Cell::new(null_mut()) }; CLASSES],
            bytes: [const { Cell::new(0) }; CLASSES],
        }
    };
}

/// The key whose destructor empties a thread's stock. There is none beside another allocator.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Addresses and sizes, the latest first. Nobody waits for the lock, so a `fork` cannot strand it.
static LARGE: Mutex<[(usize, usize); 8]> = Mutex::new([(0, 0); 8]);

pub(super) fn prepare() {
    let mut key = 0;
    // SAFETY: the block is ours until it is freed, and the destructor takes any value.
    unsafe {
        let probe = libc::malloc(1);
        if is_musls(probe) && libc::pthread_key_create(&mut key, Some(thread_ended)) == 0 {
            KEY.get_or_init(|| key);
        }
        libc::free(probe);
    }
}

impl Stock {
    #[inline]
    unsafe fn take(&self, class: usize) -> *mut c_void {
        let spare = self.first[class].get();
        if !spare.is_null() {
            self.first[class].set((*spare).next);
            self.bytes[class].update(|bytes| bytes - (class * STEP) as u16);
            (*spare).mark = 0;
        }
        spare.cast()
    }

    /// Says whether there was room.
    #[inline]
    unsafe fn put(&self, class: usize, block: *mut Spare) -> bool {
        if (*block).mark == MARK {
            self.check_absent(class, block);
        }
        let bytes = usize::from(self.bytes[class].get()) + class * STEP;
        if bytes <= PER_CLASS {
            let next = self.first[class].replace(block);
            block.write(Spare { next, mark: MARK });
            self.bytes[class].set(bytes as u16);
        }
        bytes <= PER_CLASS
    }

    #[cold]
    unsafe fn check_absent(&self, class: usize, block: *mut Spare) {
        let mut spare = self.first[class].get();
        while !spare.is_null() {
            if spare == block {
                fatal("free(): double free detected\n");
            }
            spare = (*spare).next;
        }
    }

    #[cold]
    unsafe fn open(&self) -> bool {
        let arm = |&key| libc::pthread_setspecific(key, (&raw const *self).cast()) == 0;
        let is_open = self.state.get() == State::Unused && KEY.get().is_some_and(arm);
        self.state
            .set(if is_open { State::Open } else { State::Closed });
        is_open
    }

    unsafe fn empty(&self) {
        for class in 0..CLASSES {
            while !self.first[class].get().is_null() {
                libc::free(self.take(class));
            }
        }
    }
}

unsafe extern "C" fn thread_ended(_: *mut c_void) {
    STOCK.with(|stock| {
        stock.state.set(State::Closed);
        stock.empty();
    });
}

/// A block of at least `size` bytes, and not much more, or null.
fn take_large(size: usize) -> *mut c_void {
    let Ok(mut blocks) = LARGE.try_lock() else {
        return null_mut();
    };
    let fits = |&(_, room): &(usize, usize)| room >= size && room - size <= size / 4;
    let Some(index) = blocks.iter().position(fits) else {
        return null_mut();
    };
    let (block, _) = core::mem::take(&mut blocks[index]);
    blocks[index..].rotate_left(1);
    block as *mut c_void
}

/// Keeps a block if it can, and frees the oldest ones to make room.
unsafe fn put_large(block: *mut c_void, size: usize) -> bool {
    let Ok(mut blocks) = LARGE.try_lock() else {
        return false;
    };
    if blocks.iter().any(|&(kept, _)| kept == block as usize) {
        fatal("free(): double free detected\n");
    }
    blocks.rotate_right(1);
    let (oldest, _) = core::mem::replace(&mut blocks[0], (block as usize, size));
    libc::free(oldest as *mut c_void);
    free_beyond(LARGE_TOTAL, &mut *blocks);
    true
}

/// Says whether anything was freed.
unsafe fn free_beyond(limit: usize, blocks: &mut [(usize, usize)]) -> bool {
    let mut total = 0;
    for entry in blocks {
        total += entry.1;
        if total > limit {
            libc::free(core::mem::take(entry).0 as *mut c_void);
        }
    }
    total > limit
}

/// Frees this thread's small blocks and all large ones, and says whether there were large ones.
pub(super) unsafe fn release() -> bool {
    STOCK.with(|stock| stock.empty());
    (LARGE.try_lock()).is_ok_and(|mut blocks| free_beyond(0, &mut *blocks))
}

unsafe extern "C" fn malloc(mut size: usize) -> *mut c_void {
    let spare = if size <= MOST_SMALL {
        let class = (size + HEADER).div_ceil(STEP);
        // The whole slot, so that the block comes back to this class.
        size = class * STEP - HEADER;
        STOCK.with(|stock| stock.take(class))
    } else if size >= LEAST_LARGE {
        take_large(size)
    } else {
        null_mut()
    };
    if spare.is_null() {
        return libc::malloc(size);
    }
    spare
}

unsafe extern "C" fn calloc(count: usize, each: usize) -> *mut c_void {
    match count.checked_mul(each) {
        Some(size @ ..=MOST_SMALL) => match malloc(size) {
            block if block.is_null() => block,
            block => super::bytes::memset(block, 0, size),
        },
        // New pages are zero already, and cost nothing until they are used.
        _ => libc::calloc(count, each),
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    let keep = |stock: &Stock| {
        if stock.state.get() != State::Open && !stock.open() {
            return false;
        }
        // This also makes musl's checks on the block.
        match libc::malloc_usable_size(block) {
            size @ 12..=MOST_SMALL => stock.put((size + HEADER) / STEP, block.cast()),
            size if (LEAST_LARGE..=LARGE_TOTAL / 2).contains(&size) => put_large(block, size),
            _ => false,
        }
    };
    if !block.is_null() && !STOCK.with(keep) {
        libc::free(block);
    }
}
