//! What we keep for one thread: its vector of blocks, its message, and its place in a list.
//!
//! Records and vectors are pool memory. "The lock" is the one that guards the pool and the lists.

use super::message::Message;
use crate::arch::{self, VECTOR_HEADER};
use crate::sys::Pool;
use core::alloc::Layout;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::thread::Pid;

/// All zeros is a valid one.
pub struct Thread {
    next: *mut Thread,
    /// The pointer that points here.
    link: *mut *mut Thread,
    /// Outgrown vectors are kept, since an interrupted access may be reading one.
    /// The last is current, and each is twice the size of the one before.
    vectors: [usize; 24],
    vector_count: usize,
    /// Set once the thread has begun to end.
    pub id: Option<Pid>,
    /// Only the thread itself uses it while it runs.
    pub message: Message,
}

/// Words in a thread's first vector.
const FIRST_VECTOR: usize = 16;

fn vector_layout(generation: usize) -> Layout {
    Layout::array::<usize>(FIRST_VECTOR << generation).expect("a vector has at most 2^28 words")
}

/// The word in our static TLS that points to the calling thread's vector.
fn own_vector() -> &'static AtomicUsize {
    // SAFETY: the word lives as long as the thread, and the reference does not leave this module.
    unsafe {
        AtomicUsize::from_ptr(
            arch::thread_pointer().wrapping_add(arch::vector_offset()) as *mut usize
        )
    }
}

/// # Safety
/// `vector` must be a live vector.
unsafe fn blocks<'a>(vector: usize) -> &'a [AtomicUsize] {
    let header = vector as *const usize;
    // SAFETY: the first word counts those after the header.
    unsafe { core::slice::from_raw_parts(header.add(VECTOR_HEADER).cast(), header.read()) }
}

/// The second word of a vector. Null until the thread has needed anything.
pub fn own_thread() -> *mut Thread {
    // SAFETY: the thread's vector is live, and has a header.
    unsafe {
        (own_vector().load(Relaxed) as *const *mut Thread)
            .add(1)
            .read()
    }
}

pub fn own_block(slot: usize) -> Option<usize> {
    // SAFETY: the thread's vector is live.
    let block = unsafe { blocks(own_vector().load(Relaxed)) }
        .get(slot)?
        .load(Relaxed);
    (block != 0).then_some(block)
}

/// # Safety
/// The lock must be held, and `thread` must be in no list.
pub unsafe fn push(head: *mut *mut Thread, thread: *mut Thread) {
    // SAFETY: the caller's promise.
    unsafe {
        ((*thread).next, (*thread).link) = (*head, head);
        if !(*head).is_null() {
            (**head).link = &raw mut (*thread).next;
        }
        *head = thread;
    }
}

/// # Safety
/// The lock must be held, and `thread` must be in a list.
pub unsafe fn unlink(thread: *mut Thread) {
    // SAFETY: the caller's promise.
    unsafe {
        *(*thread).link = (*thread).next;
        if !(*thread).next.is_null() {
            (*(*thread).next).link = (*thread).link;
        }
    }
}

/// Each item's successor is read first, so the item may be freed.
///
/// # Safety
/// The lock must be held while the iterator is used.
pub unsafe fn members(head: *mut Thread) -> impl Iterator<Item = *mut Thread> {
    let present = |thread: *mut Thread| (!thread.is_null()).then_some(thread);
    core::iter::successors(present(head), move |&thread| {
        // SAFETY: the caller's promise.
        present(unsafe { (*thread).next })
    })
}

/// # Safety
/// `thread` must be a live record.
pub unsafe fn blocks_of<'a>(thread: *mut Thread) -> &'a [AtomicUsize] {
    // SAFETY: a record's current vector is live.
    unsafe {
        (*thread)
            .vector_count
            .checked_sub(1)
            .map_or(&[], |last| blocks((*thread).vectors[last]))
    }
}

/// Gives the calling thread a vector twice as long, or its first.
///
/// # Safety
/// The lock must be held, and `thread` must be the calling thread's record.
pub unsafe fn grow_vector(thread: *mut Thread, pool: &mut Pool) -> Option<()> {
    // SAFETY: the caller's promise; the pool gives zeroed memory.
    unsafe {
        let generation = (*thread).vector_count;
        let vector = pool.allocate(vector_layout(generation))?;
        let length = (FIRST_VECTOR << generation) - VECTOR_HEADER;
        (vector as *mut [usize; VECTOR_HEADER]).write([length, thread as usize]);
        for (new, old) in blocks(vector).iter().zip(blocks_of(thread)) {
            new.store(old.load(Relaxed), Relaxed);
        }
        *(*thread).vectors.get_mut(generation)? = vector;
        (*thread).vector_count += 1;
        own_vector().store(vector, Relaxed);
    }
    Some(())
}

/// Frees a record with its vectors and its message, but not the blocks.
///
/// # Safety
/// The record must come from `pool` and be in no list, and its thread must be gone.
pub unsafe fn free(thread: *mut Thread, pool: &mut Pool) {
    // SAFETY: the caller's promise.
    unsafe {
        for generation in 0..(*thread).vector_count {
            pool.release((*thread).vectors[generation], vector_layout(generation));
        }
        (*thread).message.free(pool);
        pool.release(thread as usize, Layout::new::<Thread>());
    }
}
