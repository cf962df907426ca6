//! Reading and writing bytes.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::EOF;

use super::stream::{FAILED, Orientation, Stream};
use crate::c_text::bytes;
use crate::errno::{errno, fail};

exports! {
    fgetc getc getchar fgetc_unlocked getc_unlocked getchar_unlocked __uflow __underflow ungetc
    fgets fgets_unlocked fread fread_unlocked getdelim __getdelim getline gets getw _IO_getc
    fputc putc putchar fputc_unlocked putc_unlocked putchar_unlocked __overflow _IO_putc
    fputs fputs_unlocked puts fwrite fwrite_unlocked putw
}

/// Defines functions as their `_unlocked` twins under the lock of the last argument.
macro_rules! with_lock {
    ($($name:ident = $unlocked:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub(crate) unsafe extern "C-unwind" fn $name(
            $($argument: $type,)*
            stream: &Stream,
        ) -> $result {
            stream.locked(|| $unlocked($($argument,)* stream))
        }
    )*};
}
pub(super) use with_lock;

with_lock! {
    fgetc = fgetc_unlocked() -> c_int;
    fgets = fgets_unlocked(to: *mut c_char, size: c_int) -> *mut c_char;
    fread = fread_unlocked(to: *mut u8, size: usize, count: usize) -> usize;
    fputc = fputc_unlocked(byte: c_int) -> c_int;
    fputs = fputs_unlocked(text: *const c_char) -> c_int;
    fwrite = fwrite_unlocked(from: *const u8, size: usize, count: usize) -> usize;
}

use {
    fgetc as getc, fgetc as _IO_getc, fgetc_unlocked as getc_unlocked, fgetc_unlocked as __uflow,
};
use {fputc as putc, fputc as _IO_putc, fputc_unlocked as putc_unlocked, getdelim as __getdelim};

unsafe extern "C-unwind" fn fgetc_unlocked(stream: &Stream) -> c_int {
    if !stream.orient(Orientation::Narrow) {
        return EOF;
    }
    stream.get().map_or(EOF, c_int::from)
}

unsafe extern "C-unwind" fn __underflow(stream: &Stream) -> c_int {
    stream.available().first().map_or(EOF, |&byte| byte.into())
}

unsafe extern "C-unwind" fn getchar() -> c_int {
    fgetc(Stream::input())
}

unsafe extern "C-unwind" fn getchar_unlocked() -> c_int {
    fgetc_unlocked(Stream::input())
}

unsafe extern "C-unwind" fn ungetc(byte: c_int, stream: &Stream) -> c_int {
    if byte != EOF && stream.locked(|| stream.unget(byte as u8)) {
        byte & 0xff
    } else {
        EOF
    }
}

/// Gives `take` the pieces of the input up to and with `last`, but no more than `most` bytes,
/// each with its offset. Returns their length, or `None` if `take` refuses one.
unsafe fn read_until(
    stream: &Stream,
    last: u8,
    most: usize,
    mut take: impl FnMut(usize, &[u8]) -> bool,
) -> Option<usize> {
    let mut len = 0;
    while len < most && stream.orient(Orientation::Narrow) {
        let available = stream.available();
        let mut piece = &available[..available.len().min(most - len)];
        let found = libc::memchr(piece.as_ptr().cast(), last.into(), piece.len());
        if !found.is_null() {
            piece = &piece[..=found.addr() - piece.as_ptr().addr()];
        }
        if piece.is_empty() {
            break;
        }
        take(len, piece).then_some(())?;
        len += piece.len();
        stream.consume(piece.len());
        if !found.is_null() {
            break;
        }
    }
    Some(len)
}

/// Runs `read`, which counts what it stored of a line, and says whether the line is good. A
/// descriptor that would block ends the line and does not lose it.
pub(super) fn whole_line(stream: &Stream, read: impl FnOnce() -> usize) -> Option<usize> {
    let had_failed = stream.has(FAILED);
    stream.mark(FAILED, false);
    let len = read();
    let is_lost = stream.has(FAILED) && errno() != libc::EAGAIN;
    stream.mark(FAILED, had_failed || stream.has(FAILED));
    (len != 0 && !is_lost).then_some(len)
}

pub(crate) unsafe extern "C-unwind" fn fgets_unlocked(
    to: *mut c_char,
    size: c_int,
    stream: &Stream,
) -> *mut c_char {
    let copy = |at, piece: &[u8]| {
        to.add(at).copy_from(piece.as_ptr().cast(), piece.len());
        true
    };
    let len = match size {
        ..=0 => None,
        1 => Some(0),
        _ => whole_line(stream, || {
            read_until(stream, b'\n', size as usize - 1, copy).unwrap_or(0)
        }),
    };
    len.map_or(null_mut(), |len| {
        *to.add(len) = 0;
        to
    })
}

unsafe extern "C-unwind" fn gets(to: *mut c_char) -> *mut c_char {
    let line = fgets(to, c_int::MAX, Stream::input());
    if !line.is_null() && bytes(line).ends_with(b"\n") {
        *line.add(bytes(line).len() - 1) = 0;
    }
    line
}

unsafe extern "C-unwind" fn getdelim(
    line: Option<&mut *mut u8>,
    size: Option<&mut usize>,
    last: c_int,
    stream: &Stream,
) -> isize {
    const FIRST_SIZE: usize = 120;
    let (Some(line), Some(size)) = (line, size) else {
        return fail(libc::EINVAL, -1);
    };
    if line.is_null() {
        *size = 0;
    }
    let mut store = |at: usize, piece: &[u8]| {
        if at + piece.len() >= *size {
            let wanted = (at + piece.len() + 1).max(*size * 2).max(FIRST_SIZE);
            let grown = libc::realloc(line.cast(), wanted);
            if grown.is_null() {
                return stream.fail(libc::ENOMEM, false);
            }
            (*line, *size) = (grown.cast(), wanted);
        }
        line.add(at).copy_from(piece.as_ptr(), piece.len());
        *line.add(at + piece.len()) = 0;
        true
    };
    stream.locked(|| {
        // Callers use the block even at the end of the file.
        if stream.has(FAILED) || !store(0, b"") {
            return -1;
        }
        match read_until(stream, last as u8, usize::MAX, store) {
            None | Some(0) => -1,
            Some(len) => len as isize,
        }
    })
}

unsafe extern "C-unwind" fn getline(
    line: Option<&mut *mut u8>,
    size: Option<&mut usize>,
    stream: &Stream,
) -> isize {
    getdelim(line, size, b'\n'.into(), stream)
}

pub(crate) unsafe extern "C-unwind" fn fread_unlocked(
    to: *mut u8,
    size: usize,
    count: usize,
    stream: &Stream,
) -> usize {
    let (wanted, mut len) = (size.wrapping_mul(count), 0);
    while len < wanted && stream.orient(Orientation::Narrow) {
        let mut got = stream.unread().len().min(wanted - len);
        if got == 0 {
            got = stream.fetch(to.add(len), wanted - len);
        } else {
            to.add(len).copy_from(stream.unread().as_ptr(), got);
            stream.consume(got);
        }
        if got == 0 {
            break;
        }
        len += got;
    }
    len.checked_div(size).unwrap_or(0)
}

unsafe extern "C-unwind" fn getw(stream: &Stream) -> c_int {
    let mut word = [0; size_of::<c_int>()];
    match fread(word.as_mut_ptr(), word.len(), 1, stream) {
        1 => c_int::from_ne_bytes(word),
        _ => EOF,
    }
}

unsafe extern "C-unwind" fn fputc_unlocked(byte: c_int, stream: &Stream) -> c_int {
    if stream.orient(Orientation::Narrow) {
        stream.put_byte(byte as u8)
    } else if stream.put_wide(&[(byte as u8).into()]) {
        byte & 0xff
    } else {
        EOF
    }
}

unsafe extern "C-unwind" fn __overflow(stream: &Stream, byte: c_int) -> c_int {
    match byte {
        EOF if stream.send_all() => 0,
        EOF => EOF,
        _ => fputc_unlocked(byte, stream),
    }
}

unsafe extern "C-unwind" fn putchar(byte: c_int) -> c_int {
    fputc(byte, Stream::output())
}

unsafe extern "C-unwind" fn putchar_unlocked(byte: c_int) -> c_int {
    fputc_unlocked(byte, Stream::output())
}

unsafe extern "C-unwind" fn fputs_unlocked(text: *const c_char, stream: &Stream) -> c_int {
    let text = bytes(text);
    if stream.orient(Orientation::Narrow) && stream.put(text) == text.len() {
        1
    } else {
        EOF
    }
}

unsafe extern "C-unwind" fn puts(text: *const c_char) -> c_int {
    let stream = Stream::output();
    stream.locked(|| {
        if fputs_unlocked(text, stream) == EOF || stream.put_byte(b'\n') == EOF {
            return EOF;
        }
        (bytes(text).len() + 1).try_into().unwrap_or(c_int::MAX)
    })
}

unsafe extern "C-unwind" fn fwrite_unlocked(
    from: *const u8,
    size: usize,
    count: usize,
    stream: &Stream,
) -> usize {
    let len = size.wrapping_mul(count);
    if len == 0 || !stream.orient(Orientation::Narrow) {
        return 0;
    }
    stream.put(core::slice::from_raw_parts(from, len)) / size
}

unsafe extern "C-unwind" fn putw(word: c_int, stream: &Stream) -> c_int {
    fwrite(word.to_ne_bytes().as_ptr(), size_of::<c_int>(), 1, stream) as c_int - 1
}
