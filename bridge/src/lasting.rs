//! What a process learns once and keeps. It takes no lock, so a child that was forked at any moment
//! can use it, and so can a constructor that runs while a value is being made.

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

/// A list that only grows.
pub(crate) struct Lasting<T>(AtomicPtr<Node<T>>);

struct Node<T> {
    value: T,
    earlier: *const Node<T>,
}

impl<T: Sync + 'static> Lasting<T> {
    pub(crate) const fn new() -> Self {
        Lasting(AtomicPtr::new(null_mut()))
    }

    /// The latest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> {
        // SAFETY: a node is never changed or freed once it is in the list.
        let follow = |node: *const Node<T>| unsafe { node.as_ref() };
        core::iter::successors(follow(self.0.load(Acquire)), move |it| follow(it.earlier))
            .map(|it| &it.value)
    }

    pub(crate) fn push(&self, value: T) -> &'static T {
        let earlier = null_mut();
        let node = Box::into_raw(Box::new(Node { value, earlier }));
        _ = self.0.fetch_update(AcqRel, Acquire, |latest| {
            // SAFETY: no other thread can see the node yet.
            unsafe { (*node).earlier = latest };
            Some(node)
        });
        // SAFETY: it is in the list now.
        unsafe { &(*node).value }
    }

    /// The latest value. Threads that race for the first may each make one.
    pub(crate) fn latest_or(&self, make: impl FnOnce() -> T) -> &'static T {
        self.iter().next().unwrap_or_else(|| self.push(make()))
    }
}
