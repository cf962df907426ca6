//! One thread's memory for TLS. It is handed out in order, and given back when the thread is gone.
//!
//! Only that thread allocates, but its signal handlers may do so in the middle of a call.

use crate::host;
use crate::memory::Mapping;
use crate::os::{Access, SignalsBlocked, pages};
use core::alloc::Layout;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Chunks double in size between these bounds, so a thread needs few mappings for many blocks.
const SMALLEST_CHUNK: usize = 16 << 10;
const LARGEST_CHUNK: usize = 8 << 20;

/// Zeroed first chunks of threads that have gone, or 0. They spare a new thread its page faults.
static SPARE_CHUNKS: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];

fn smallest_chunk() -> usize {
    SMALLEST_CHUNK.next_multiple_of(pages::size())
}

fn new_chunk(size: usize) -> Option<usize> {
    let spares = SPARE_CHUNKS.iter().filter(|_| size == smallest_chunk());
    let spare = spares.map(|it| it.swap(0, SeqCst)).find(|&it| it != 0);
    spare.or_else(|| Some(Mapping::anonymous(size, 1, Access::WRITE).ok()?.leak()))
}

/// # Safety
/// The chunk must have that size, be zeros from `used` bytes on, and not be used again.
unsafe fn free_chunk(chunk: usize, size: usize, used: usize) {
    let keep = |it: &AtomicUsize| it.compare_exchange(0, chunk, SeqCst, SeqCst).is_ok();
    // SAFETY: the caller's promise.
    unsafe {
        if size == smallest_chunk() {
            (chunk as *mut u8).write_bytes(0, used);
            if SPARE_CHUNKS.iter().any(keep) {
                return;
            }
        }
        let _ = pages::unmap(chunk, size);
    }
}

/// What a chunk starts with.
#[derive(Clone, Copy, Default)]
struct Header {
    earlier: usize,
    size: usize,
}

#[derive(Default)]
pub struct Heap {
    newest: AtomicUsize,
    /// What is left of the newest chunk.
    next: AtomicUsize,
    end: AtomicUsize,
}

impl Heap {
    /// The address of zeroed memory that nothing has used.
    pub fn allocate(&self, layout: Layout) -> Option<usize> {
        self.take(layout).or_else(|| {
            let _signals = SignalsBlocked::new();
            self.add_chunk(layout)?;
            self.take(layout)
        })
    }

    /// A handler that comes in between moves `next`, and so makes this start over.
    fn take(&self, layout: Layout) -> Option<usize> {
        let start = |next: usize| next.next_multiple_of(layout.align());
        let after = |next| {
            Some(start(next) + layout.size().max(1)).filter(|&end| end <= self.end.load(SeqCst))
        };
        self.next
            .fetch_update(SeqCst, SeqCst, after)
            .ok()
            .map(start)
    }

    fn add_chunk(&self, layout: Layout) -> Option<()> {
        let earlier = self.newest.load(SeqCst);
        let size = (2 * (self.end.load(SeqCst) - earlier))
            .clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
            .max(size_of::<Header>() + layout.align() + layout.size())
            .next_multiple_of(pages::size());
        let chunk = new_chunk(size)?;
        // SAFETY: the chunk is new, and has room for it.
        unsafe { (chunk as *mut Header).write(Header { earlier, size }) };
        host::add_leak_root(chunk..chunk + size);
        self.newest.store(chunk, SeqCst);
        self.next.store(chunk + size_of::<Header>(), SeqCst);
        self.end.store(chunk + size, SeqCst);
        Some(())
    }

    /// Gives back all of its memory.
    ///
    /// # Safety
    /// None of that is used again.
    pub unsafe fn release(self) {
        let mut chunk = self.newest.into_inner();
        let mut used = Some(self.next.into_inner() - chunk);
        while chunk != 0 {
            // SAFETY: `add_chunk` mapped it and wrote the header; and the caller's promise.
            unsafe {
                let header = (chunk as *const Header).read();
                host::remove_leak_root(chunk..chunk + header.size);
                free_chunk(chunk, header.size, used.take().unwrap_or(header.size));
                chunk = header.earlier;
            }
        }
    }
}
