//! glibc's reports on the heap, for a host with another allocator. It counts as one arena.

use alloc::format;
use core::ffi::c_int;

use libc::FILE;

exports! { malloc_info malloc_stats }

/// `struct mallinfo2`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Totals {
    pub(super) arena: usize,
    pub(super) free_slots: usize,
    _fast_slots: usize,
    pub(super) mappings: usize,
    pub(super) mapped: usize,
    _unused: [usize; 2],
    pub(super) used: usize,
    pub(super) free: usize,
    _trimmable: usize,
}

served_functions! {
    fn mallinfo2() -> Totals;
}

fn totals() -> Totals {
    // SAFETY: no preconditions.
    unsafe { mallinfo2() }
}

extern "C" fn malloc_stats() {
    unsafe extern "C" {
        static stderr: *mut FILE;
    }
    let heap = totals();
    let sizes = |mapped| {
        let (system, used) = (heap.arena + mapped, heap.used + mapped);
        format!("system bytes     = {system:10}\nin use bytes     = {used:10}\n")
    };
    let report = format!(
        "Arena 0:\n{}Total (incl. mmap):\n{}max mmap regions = {:10}\nmax mmap bytes   = {:10}\n",
        sizes(0),
        sizes(heap.mapped),
        heap.mappings,
        heap.mapped
    );
    // SAFETY: the buffer is `report`, and the stream is libc's own.
    unsafe { libc::fwrite(report.as_ptr().cast(), 1, report.len(), stderr) };
}

unsafe extern "C" fn malloc_info(options: c_int, stream: *mut FILE) -> c_int {
    if options != 0 {
        return libc::EINVAL;
    }
    let heap = totals();
    let total =
        |kind, count, size| format!("<total type=\"{kind}\" count=\"{count}\" size=\"{size}\"/>\n");
    let free = total("fast", 0, 0) + &total("rest", heap.free_slots, heap.free);
    let mapped = total("mmap", heap.mappings, heap.mapped);
    let space = [
        ("system", "current"),
        ("system", "max"),
        ("aspace", "total"),
        ("aspace", "mprotect"),
    ]
    .map(|(tag, kind)| format!("<{tag} type=\"{kind}\" size=\"{}\"/>\n", heap.arena))
    .concat();
    let report = format!(
        "<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n</sizes>\n{free}{space}</heap>\n\
         {free}{mapped}{space}</malloc>\n"
    );
    // SAFETY: the buffer is `report`, and the caller passes a stream.
    unsafe { libc::fwrite(report.as_ptr().cast(), 1, report.len(), stream) };
    0
}
