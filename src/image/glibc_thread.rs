//! Adapting code that was built for glibc to musl's record of a thread.
//!
//! Some code reads glibc's record with no call that the bridge could answer: Qt takes the thread's
//! address from it, and Julia the pointer guard. The offsets in those instructions are changed.

use super::Image;
use crate::arch;
use crate::elf::{Symbols, Vaddr};
use crate::error::Result;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Once a library has such code, any that uses its headers may have it too.
static HAS_BEEN_SEEN: AtomicBool = AtomicBool::new(false);

impl Image {
    /// Reading all code would double the cost of an open. A library that relies on the record also
    /// calls the functions whose results it takes apart, and is not one of the giants.
    pub fn may_read_thread(&self, symbols: &Symbols) -> bool {
        const LARGEST: usize = 16 << 20;
        const CALLS: [&[u8]; 3] = [b"pthread_self", b"_setjmp", b"__sigsetjmp"];
        let entries = (1..).map_while(|index| symbols.entry(index));
        let mut imports = entries.take_while(|symbol| !symbol.is_defined());
        let is_call = |symbol| symbols.name(symbol).is_some_and(|it| CALLS.contains(&it));
        self.code().map(|segment| segment.file_size).sum::<usize>() <= LARGEST
            && (HAS_BEEN_SEEN.load(Relaxed) || imports.any(is_call))
    }

    /// Says whether there were any. None of the image's code may be running.
    pub fn adapt_thread_reads(&self) -> Result<bool> {
        let mut changes = Vec::new();
        for segment in self.code().filter(|segment| segment.access.read) {
            let start = segment.memory.start;
            // SAFETY: the segment is mapped and readable, and nothing writes to it meanwhile.
            let code = unsafe {
                core::slice::from_raw_parts(self.address(start) as *const u8, segment.file_size)
            };
            self.prefault(code);
            arch::find_thread_reads(code, |at, byte| changes.push((Vaddr(start.0 + at), byte)));
        }
        if changes.is_empty() {
            return Ok(false);
        }
        HAS_BEEN_SEEN.store(true, Relaxed);
        self.relocate(true, |mut writer| {
            (changes.into_iter()).try_for_each(|(place, byte)| writer.write(place, [byte]))
        })?;
        Ok(true)
    }
}
