//! The line-per-entry files under `/etc`, read into a caller's buffer as the `_r` functions do.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use std::sync::Mutex;

use libc::{ENOENT, ERANGE, FILE};

use super::lock;
use crate::errno::{errno, fail};

/// While it lives, the thread cannot be cancelled. musl would end it at the next read of a file,
/// with its locks held.
pub(super) struct Uncancellable(c_int);

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

impl Uncancellable {
    pub(super) fn new() -> Uncancellable {
        const DISABLE: c_int = 1;
        let mut before = 0;
        pthread_setcancelstate(DISABLE, &mut before);
        Uncancellable(before)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

/// The caller's buffer, handed out from its start.
pub(super) struct Buffer {
    next: *mut u8,
    left: usize,
    pub(super) overflowed: bool,
}

impl Buffer {
    /// # Safety
    /// `start` is valid for writing `size` bytes for as long as the buffer is used.
    pub(super) unsafe fn new(start: *mut c_char, size: usize) -> Buffer {
        Buffer {
            next: start.cast(),
            left: size,
            overflowed: false,
        }
    }

    /// Copies `items` in, or notes that they did not fit and returns null.
    pub(super) fn put<T: Copy>(&mut self, items: &[T]) -> *mut T {
        let padding = self.next.align_offset(align_of::<T>());
        let Some(left) = self.left.checked_sub(padding + size_of_val(items)) else {
            self.overflowed = true;
            return null_mut();
        };
        let place = self.next.wrapping_add(padding).cast::<T>();
        // SAFETY: the padding and the items fit in what is left of the memory given to `new`.
        unsafe { place.copy_from(items.as_ptr(), items.len()) };
        (self.next, self.left) = (place.wrapping_add(items.len()).cast(), left);
        place
    }

    pub(super) fn text(&mut self, text: &[u8]) -> *mut c_char {
        self.put(&[text, b"\0"].concat()).cast()
    }

    /// A null-terminated array of strings.
    pub(super) fn texts<'a>(
        &mut self,
        texts: impl IntoIterator<Item = &'a [u8]>,
    ) -> *mut *mut c_char {
        let mut pointers: Vec<_> = texts.into_iter().map(|text| self.text(text)).collect();
        pointers.push(null_mut());
        self.put(&pointers)
    }
}

/// An entry of one of the files.
pub(super) trait Entry: Sized {
    const PATH: &CStr;

    /// `None` for a line that is not an entry.
    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<Self>;
}

/// The words of a line, up to any comment.
pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let before_comment = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    before_comment
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

pub(super) fn number<T: core::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Where an `_r` function puts its answer.
pub(super) struct Answer<E> {
    pub(super) entry: *mut E,
    pub(super) buffer: *mut c_char,
    pub(super) size: usize,
    pub(super) result: *mut *mut E,
}

impl<E: Entry> Answer<E> {
    pub(super) fn new(
        entry: *mut E,
        buffer: *mut c_char,
        size: usize,
        result: *mut *mut E,
    ) -> Self {
        Answer {
            entry,
            buffer,
            size,
            result,
        }
    }

    /// Reads up to the next entry that is `wanted`. One that does not fit is left for a retry.
    pub(super) unsafe fn read(&self, stream: *mut FILE, wanted: impl Fn(&E) -> bool) -> c_int {
        *self.result = null_mut();
        let (mut line, mut capacity) = (null_mut(), 0);
        let status = loop {
            let Ok(len) = usize::try_from(libc::getline(&mut line, &mut capacity, stream)) else {
                break if libc::feof(stream) != 0 {
                    ENOENT
                } else {
                    errno()
                };
            };
            // SAFETY: `getline` has stored `len` bytes there.
            let text = core::slice::from_raw_parts(line.cast::<u8>(), len).trim_ascii_start();
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            let mut buffer = Buffer::new(self.buffer, self.size);
            match E::parse(text, &mut buffer).filter(|_| !text.starts_with(b"#")) {
                Some(_) if buffer.overflowed => {
                    libc::fseek(stream, -(len as i64), libc::SEEK_CUR);
                    break ERANGE;
                }
                Some(entry) if wanted(&entry) => {
                    self.entry.write(entry);
                    *self.result = self.entry;
                    break 0;
                }
                _ => {}
            }
        };
        libc::free(line.cast());
        if status == 0 { 0 } else { fail(status, status) }
    }

    /// Makes the entry that of `line`.
    pub(super) unsafe fn take(&self, line: &[u8]) -> c_int {
        let mut buffer = Buffer::new(self.buffer, self.size);
        match E::parse(line, &mut buffer) {
            Some(_) if buffer.overflowed => ERANGE,
            Some(entry) => {
                self.entry.write(entry);
                0
            }
            None => libc::EINVAL,
        }
    }

    /// Searches the whole file. Finding nothing is not an error.
    pub(super) unsafe fn find(&self, wanted: impl Fn(&E) -> bool) -> c_int {
        let cursor = Cursor::new();
        let status = self.next_where(&cursor, wanted);
        cursor.close();
        if status == ENOENT { 0 } else { status }
    }

    /// Passes `status` on, having told the network functions' callers why there is no entry.
    pub(super) unsafe fn with_h_errno(&self, status: c_int, h_errno: *mut c_int) -> c_int {
        const INTERNAL: c_int = -1;
        const NOT_FOUND: c_int = 1;
        if (*self.result).is_null() {
            *h_errno = if status == 0 || status == ENOENT {
                NOT_FOUND
            } else {
                INTERNAL
            };
        }
        status
    }

    pub(super) unsafe fn next(&self, cursor: &Cursor) -> c_int {
        self.next_where(cursor, |_| true)
    }

    pub(super) unsafe fn next_where(&self, cursor: &Cursor, wanted: impl Fn(&E) -> bool) -> c_int {
        let mut stream = lock(&cursor.0);
        if *stream == 0 {
            *stream = libc::fopen(E::PATH.as_ptr(), c"re".as_ptr()) as usize;
        }
        *self.result = null_mut();
        if *stream == 0 {
            errno()
        } else {
            self.read(*stream as *mut FILE, wanted)
        }
    }
}

/// The process's place in a file, for `set*ent`, `get*ent` and `end*ent`.
pub(super) struct Cursor(Mutex<usize>);

impl Cursor {
    pub(super) const fn new() -> Cursor {
        Cursor(Mutex::new(0))
    }

    pub(super) fn close(&self) {
        match core::mem::take(&mut *lock(&self.0)) {
            0 => {}
            // SAFETY: the cursor opened this stream, and has just given it up.
            stream => _ = unsafe { libc::fclose(stream as *mut FILE) },
        }
    }
}

/// Storage for the answer of a function that is not reentrant.
pub(super) struct Shared(Mutex<Vec<u64>>);

impl Shared {
    pub(super) const fn new() -> Shared {
        Shared(Mutex::new(Vec::new()))
    }

    /// Calls the reentrant function `ask` with ever more room until its answer fits.
    pub(super) fn answer<E>(&self, ask: impl Fn(Answer<E>) -> c_int) -> *mut E {
        let _uncancellable = Uncancellable::new();
        let (mut storage, mut result) = (lock(&self.0), null_mut());
        let mut words = storage.len().max(128);
        loop {
            storage.resize(words, 0);
            let entry = storage.as_mut_ptr().cast::<E>();
            let size = size_of_val(&**storage) - size_of::<E>();
            if ask(Answer {
                entry,
                buffer: entry.wrapping_add(1).cast(),
                size,
                result: &mut result,
            }) != ERANGE
            {
                return result;
            }
            words *= 2;
        }
    }
}

/// Defines the functions that go through a file entry by entry. Closing the file also rewinds it.
macro_rules! enumeration {
    ($entry:ty: $set:ident $end:ident $next:ident $next_r:ident $(, $h_errno:ident)?) => {
        mod $next {
            pub(super) static CURSOR: super::Cursor = super::Cursor::new();
        }

        extern "C" fn $set() {
            $next::CURSOR.close();
        }

        use $set as $end;

        unsafe extern "C" fn $next_r(
            entry: *mut $entry,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut $entry,
            $($h_errno: *mut c_int,)?
        ) -> c_int {
            let answer = Answer::new(entry, buffer, size, result);
            let status = answer.next(&$next::CURSOR);
            $(answer.with_h_errno(status, $h_errno);)?
            status
        }

        unsafe extern "C" fn $next() -> *mut $entry {
            static SHARED: Shared = Shared::new();
            let before = crate::errno::errno();
            let entry = SHARED.answer(|answer| answer.next(&$next::CURSOR));
            // Neither the end of the file nor a retry with more room is an error.
            match crate::errno::errno() {
                libc::ENOENT | libc::ERANGE => crate::errno::fail(before, entry),
                _ => entry,
            }
        }
    };
}
