//! `malloc` and `free` with a stock of freed blocks in front of musl's, which takes one lock for every
//! call and gives each large block back to the kernel at once.
//!
//! The heap stays one. Every block is musl's own, so the host may free or resize it, and a block of
//! the host's may join the stock. A program that has replaced `malloc` gets no stock.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use super::heap_records::{is_musls_heap, size_in_group, slot_units};
use super::turns::Turns;
use crate::abort::fatal;

exports! { malloc calloc realloc free }

// musl's slots are multiples of 16 bytes, 4 of which are its own.
const STEP: usize = 16;
const HEADER: usize = 4;
/// A small class is such a multiple.
const SMALL_CLASSES: usize = 64;
const MOST_SMALL: usize = (SMALL_CLASSES - 1) * STEP - HEADER;
/// The medium classes are musl's own, from this one on.
const FIRST_MEDIUM: usize = 20;
const CLASSES: usize = SMALL_CLASSES + 48 - FIRST_MEDIUM;

/// The bytes of a small class that a thread takes from musl at a time.
const RUN: usize = 768;

/// From here musl maps each block by itself.
const LEAST_LARGE: usize = 8191 * STEP - HEADER;
/// The bytes that the process may keep in large blocks: what glibc may leave at the top of its heap.
const LARGE_TOTAL: usize = 64 << 20;

/// The blocks of one size that a thread keeps.
#[derive(Clone, Copy)]
struct Class {
    index: usize,
    /// What each has room for.
    size: usize,
    /// The most bytes in all.
    limit: usize,
}

impl Class {
    #[inline]
    fn small(index: usize) -> Self {
        let size = index * STEP - HEADER;
        Self {
            index,
            size,
            limit: 4 << 10,
        }
    }

    /// From musl's number for it. The last one is never used: its whole slot counts as large.
    fn medium(musls: usize) -> Self {
        let size = usize::from(slot_units()[musls]) * STEP - HEADER;
        let index = SMALL_CLASSES + musls - FIRST_MEDIUM;
        Self {
            index,
            size,
            limit: size.max(32 << 10),
        }
    }

    /// The smallest that has room for `size` bytes.
    #[inline]
    fn above(size: usize) -> Option<Self> {
        if size <= MOST_SMALL {
            return Some(Self::small((size + HEADER).div_ceil(STEP)));
        }
        let musls = slot_units().partition_point(|&it| usize::from(it) * STEP - HEADER < size);
        (musls + 1 < slot_units().len()).then(|| Self::medium(musls))
    }

    /// The largest that a block of `size` bytes can serve.
    #[inline]
    fn below(size: usize) -> Option<Self> {
        if (size_of::<Spare>()..=MOST_SMALL).contains(&size) {
            return Some(Self::small((size + HEADER) / STEP));
        }
        let above = slot_units().partition_point(|&it| usize::from(it) * STEP - HEADER <= size);
        (above > FIRST_MEDIUM && above < slot_units().len()).then(|| Self::medium(above - 1))
    }
}

/// What a block of a class holds while it is in stock.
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

/// One thread's small and medium blocks.
struct Stock {
    state: Cell<State>,
    first: [Cell<*mut Spare>; CLASSES],
    bytes: [Cell<u32>; CLASSES],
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
    // SAFETY: the destructor takes any value.
    if is_musls_heap() && unsafe { libc::pthread_key_create(&mut key, Some(thread_ended)) } == 0 {
        KEY.get_or_init(|| key);
    }
}

impl Stock {
    #[inline]
    unsafe fn take(&self, Class { index, size, .. }: Class) -> *mut c_void {
        let spare = self.first[index].get();
        if !spare.is_null() {
            self.first[index].set((*spare).next);
            self.bytes[index].update(|bytes| bytes - size as u32);
            (*spare).mark = 0;
        }
        spare.cast()
    }

    /// Says whether there was room. The block must not be in stock.
    #[inline]
    unsafe fn put(&self, Class { index, size, limit }: Class, block: *mut Spare) -> bool {
        let bytes = self.bytes[index].get() as usize + size;
        if bytes <= limit {
            let next = self.first[index].replace(block);
            block.write(Spare { next, mark: MARK });
            self.bytes[index].set(bytes as u32);
        }
        bytes <= limit
    }

    unsafe fn check_absent(&self, index: usize, block: *mut Spare) {
        let mut spare = self.first[index].get();
        while (*block).mark == MARK && !spare.is_null() {
            if spare == block {
                fatal("free(): double free detected\n");
            }
            spare = (*spare).next;
        }
    }

    /// Takes a run of neighbouring blocks for an empty class, and hands out the middle ones first.
    /// Those share no cache line with another thread's.
    unsafe fn refill(&self, class: Class) {
        static TURNS: Turns = Turns::new();
        let mut run = [null_mut(); RUN / STEP];
        let run = &mut run[..RUN / (class.size + HEADER)];
        TURNS.take(|| run.fill_with(|| libc::malloc(class.size)));
        let (low, high) = run.split_at(run.len() / 2);
        for &block in low.iter().chain(high.iter().rev()) {
            if !block.is_null() && !self.put(class, block.cast()) {
                libc::free(block);
            }
        }
    }

    #[inline]
    unsafe fn is_open(&self) -> bool {
        self.state.get() == State::Open || self.open()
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
        for (first, bytes) in self.first.iter().zip(&self.bytes) {
            bytes.set(0);
            while !first.get().is_null() {
                let spare = first.replace((*first.get()).next);
                (*spare).mark = 0;
                libc::free(spare.cast());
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

/// Frees this thread's blocks and all large ones, and says whether there were large ones.
pub(super) unsafe fn release() -> bool {
    STOCK.with(|stock| stock.empty());
    (LARGE.try_lock()).is_ok_and(|mut blocks| free_beyond(0, &mut *blocks))
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    if size <= MOST_SMALL {
        let class = Class::small((size + HEADER).div_ceil(STEP));
        let spare = STOCK.with(|stock| stock.take(class));
        if !spare.is_null() {
            return spare;
        }
    }
    take_or_allocate(size)
}

/// The commonest case is apart from this, so that it saves no registers.
#[inline(never)]
unsafe extern "C" fn take_or_allocate(size: usize) -> *mut c_void {
    let take = |stock: &Stock, class: Class| {
        if 2 * class.size <= RUN && stock.is_open() {
            stock.refill(class);
        }
        stock.take(class)
    };
    let (spare, size) = match Class::above(size) {
        // The whole slot, so that the block comes back to this class.
        Some(class) => (STOCK.with(|stock| take(stock, class)), class.size),
        None => (take_large(size), size),
    };
    if spare.is_null() {
        return libc::malloc(size);
    }
    spare
}

unsafe extern "C" fn calloc(count: usize, each: usize) -> *mut c_void {
    let Some(class) = count.checked_mul(each).and_then(Class::above) else {
        // New pages are zero already, and cost nothing until they are used.
        return libc::calloc(count, each);
    };
    match STOCK.with(|stock| stock.take(class)) {
        spare if spare.is_null() => libc::calloc(class.size, 1),
        spare => super::bytes::memset(spare, 0, class.size),
    }
}

/// musl's own would pass the stock by.
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        return malloc(size);
    }
    // glibc frees the block, where musl gives an empty one.
    if size == 0 {
        free(block);
        return null_mut();
    }
    let old = KEY.get().and_then(|_| size_in_group(block.cast()));
    match old.zip(Class::above(size)) {
        Some((old, class)) if (size..=class.size).contains(&old) => block,
        Some((old, _)) if old < size => {
            let new = malloc(size);
            if !new.is_null() {
                super::bytes::memmove(new, block, old);
                free(block);
            }
            new
        }
        _ => libc::realloc(block, size),
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    let keep = |stock: &Stock| {
        let spare = block.cast::<Spare>();
        stock.state.get() == State::Open
            && matches!(size_in_group(block.cast()), Some(size @ 12..=MOST_SMALL)
                if (*spare).mark != MARK && stock.put(Class::small((size + HEADER) / STEP), spare))
    };
    if !block.is_null() && !STOCK.with(keep) {
        keep_or_free(block);
    }
}

#[inline(never)]
unsafe extern "C" fn keep_or_free(block: *mut c_void) {
    let keep = |stock: &Stock| {
        if !stock.is_open() {
            return false;
        }
        let size = size_in_group(block.cast()).unwrap_or_else(|| libc::malloc_usable_size(block));
        match Class::below(size) {
            Some(class) => {
                stock.check_absent(class.index, block.cast());
                stock.put(class, block.cast())
            }
            None => (LEAST_LARGE..=LARGE_TOTAL / 2).contains(&size) && put_large(block, size),
        }
    };
    if !STOCK.with(keep) {
        libc::free(block);
    }
}
