//! Immutable bytes that keep their memory alive.

use super::Mapping;
use crate::os::{Access, Offset, file, pages};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Deref;

type Owner = Arc<dyn Send + Sync>;

/// A shared, read-only view: a table in a mapped image, or a copy of one.
#[derive(Clone, Default)]
pub struct Bytes {
    /// Lives as long as `owner`, and is never lent for longer than `self`.
    bytes: &'static [u8],
    owner: Option<Owner>,
}

impl Bytes {
    /// # Safety
    /// The range must stay readable and unchanged while `owner` lives or, without an owner,
    /// for as long as the view is read.
    pub unsafe fn new(start: usize, length: usize, owner: Option<Owner>) -> Self {
        // SAFETY: the caller's promise.
        let bytes = unsafe { core::slice::from_raw_parts(start as *const u8, length) };
        Self { bytes, owner }
    }

    /// A view of a system file that is replaced by renaming, and never rewritten.
    pub fn of_file(file: file::Borrowed<'_>, size: usize) -> Option<Self> {
        let length = size.next_multiple_of(pages::size());
        let mapping = Mapping::new(0, length, Access::READ, Some((file, Offset(0)))).ok()?;
        // SAFETY: the mapping covers the file, which does not change.
        Some(unsafe { Self::new(mapping.start(), size, Some(Arc::new(mapping))) })
    }

    /// The part from `offset` on.
    pub fn skip(&self, offset: usize) -> Option<Self> {
        Some(Self {
            bytes: self.bytes.get(offset..)?,
            owner: self.owner.clone(),
        })
    }

    /// A copy on the heap of at most `length` bytes.
    pub fn copy(&self, length: usize) -> Self {
        Vec::from(&self.bytes[..length.min(self.bytes.len())]).into()
    }

    /// The first `length` bytes.
    pub fn take(self, length: usize) -> Option<Self> {
        Some(Self {
            bytes: self.bytes.get(..length)?,
            owner: self.owner,
        })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(vector: Vec<u8>) -> Self {
        let owner = Arc::new(vector);
        // SAFETY: nothing else can reach the vector, so its buffer neither moves nor changes.
        unsafe { Self::new(owner.as_ptr() as usize, owner.len(), Some(owner)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

/// 64-bit words whose number is a power of two, so that an index wraps around and needs no check.
pub struct WordRing {
    words: Bytes,
    /// One less than their number.
    mask: usize,
}

impl WordRing {
    pub fn new(words: Bytes) -> Option<Self> {
        let count = words.len() / 8;
        (count.is_power_of_two()).then(|| Self {
            words,
            mask: count - 1,
        })
    }

    /// The same word at every index.
    pub fn of(word: &'static [u8; 8]) -> Self {
        let words = Bytes {
            bytes: word,
            owner: None,
        };
        Self { words, mask: 0 }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        // SAFETY: the masked index is below the number of words.
        u64::from_le_bytes(unsafe { *self.words.as_chunks().0.get_unchecked(index & self.mask) })
    }

    pub fn copy(&self) -> Self {
        Self {
            words: self.words.copy(usize::MAX),
            ..*self
        }
    }
}
