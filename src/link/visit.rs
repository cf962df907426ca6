//! Looking at an object from a signal handler.
//!
//! Whoever drops the last reference to an object frees it, and a handler must not be the one. So
//! the loader keeps an unloaded object for as long as it has visitors.

use super::{Id, Object};
use alloc::sync::Arc;
use core::ops::Deref;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// They lie outside the objects, since a visit ends after its reference is gone. Objects that
/// share a count only wait for each other's visitors.
static VISITORS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

fn visitors(id: Id) -> &'static AtomicUsize {
    &VISITORS[id.0 % VISITORS.len()]
}

/// A reference to an object that is never the last.
pub struct Visit {
    // Fields drop in order.
    object: Arc<Object>,
    _counted: Counted,
}

struct Counted(&'static AtomicUsize);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Visit {
    /// Call it inside a read of the directory, so that an unloading is sure to see it.
    pub fn new(object: &Arc<Object>) -> Self {
        visitors(object.id).fetch_add(1, SeqCst);
        Self {
            object: object.clone(),
            _counted: Counted(visitors(object.id)),
        }
    }

    /// Whether an object that has left the directory may still have a visitor.
    pub fn is_under_way(object: &Object) -> bool {
        visitors(object.id).load(SeqCst) != 0
    }
}

impl Deref for Visit {
    type Target = Arc<Object>;

    fn deref(&self) -> &Arc<Object> {
        &self.object
    }
}
