//! Tells LeakSanitizer of memory that we map ourselves and in which loaded code keeps pointers.

use core::ops::Range;

type Change = extern "C" fn(start: usize, size: usize);

weak_import!(static ADD: Option<Change> = "__lsan_register_root_region", as "add_root");
weak_import!(static REMOVE: Option<Change> = "__lsan_unregister_root_region", as "remove_root");

/// What `memory` points to is in use.
pub fn add_leak_root(memory: Range<usize>) {
    ADD.inspect(|add| add(memory.start, memory.len()));
}

/// Undoes [`add_leak_root`] for the same range.
pub fn remove_leak_root(memory: Range<usize>) {
    REMOVE.inspect(|remove| remove(memory.start, memory.len()));
}
