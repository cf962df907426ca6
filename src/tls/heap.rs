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
        let chunk = Mapping::anonymous(size, 1, Access::WRITE).ok()?.leak();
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
        while chunk != 0 {
            // SAFETY: `add_chunk` mapped it and wrote the header; and the caller's promise.
            unsafe {
                let header = (chunk as *const Header).read();
                host::remove_leak_root(chunk..chunk + header.size);
                let _ = pages::unmap(chunk, header.size);
                chunk = header.earlier;
            }
        }
    }
}
