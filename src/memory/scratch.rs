//! Arrays outside the heap, for indexes that are built where `malloc` is not allowed.

use super::Mapping;
use crate::os::{Access, Advice};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use object::pod::Pod;

pub const HUGE_PAGE: usize = 2 << 20;

/// A zeroed array in pages of its own.
pub struct Scratch<T> {
    pages: Mapping,
    length: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(length: usize) -> Option<Self> {
        let bytes = length.checked_mul(size_of::<T>())?;
        let align = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let pages = Mapping::anonymous(bytes.max(1), align, Access::WRITE).ok()?;
        if bytes >= HUGE_PAGE {
            // They spare random reads most of their TLB misses.
            pages.hint(pages.start(), bytes, Advice::HugePages);
        }
        pages.hint(pages.start(), bytes, Advice::Populate);
        Some(Self {
            pages,
            length,
            item: PhantomData,
        })
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the pages hold `length` items, and any bytes are a valid `Pod`.
        unsafe { core::slice::from_raw_parts(self.pages.start() as *const T, self.length) }
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `self` is borrowed uniquely.
        unsafe { core::slice::from_raw_parts_mut(self.pages.start() as *mut T, self.length) }
    }
}
