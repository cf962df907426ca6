//! glibc's `iconv`.
//!
//! Text goes through `wchar_t`: one step decodes it, and another encodes it. A step is one that
//! glibc has built in, or else one of the machine's gconv modules, or else musl's own.

mod builtin;
mod catalogue;
mod convert;
mod gconv;
mod native;
mod step;
mod translit;

use core::ffi::{c_char, c_int};
use core::slice;

use libc::iconv_t;

use super::database::Uncancellable;
use crate::c_text::bytes;
use crate::errno::{errno, fail, set_errno};
use catalogue::Code;
use convert::Converter;
use step::{Direction, Step, Stop};

pub(super) use gconv::IMPORTS;

exports! { iconv_open iconv iconv_close }

const NO_CONVERTER: iconv_t = usize::MAX as iconv_t;

/// Whether the calling thread's locale is a UTF-8 one. The only other kind is C.
fn is_utf8_locale() -> bool {
    unsafe extern "C" {
        safe fn __ctype_get_mb_cur_max() -> usize;
    }
    __ctype_get_mb_cur_max() > 1
}

/// Whether the environment comes from a less trusted user.
fn is_privileged() -> bool {
    // SAFETY: it takes any number.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

fn open_step(name: &[u8], direction: Direction) -> Option<Box<dyn Step>> {
    let name: &[u8] = match name {
        b"//" if is_utf8_locale() => b"UTF-8//",
        b"//" => b"ASCII//",
        _ => name,
    };
    builtin::open(name, direction).or_else(|| {
        let name = catalogue::canonical(name);
        builtin::open(name, direction)
            .or_else(|| gconv::open(name, direction))
            .or_else(|| native::open(name, direction))
    })
}

unsafe extern "C" fn iconv_open(to: *const c_char, from: *const c_char) -> iconv_t {
    let _uncancellable = Uncancellable::new();
    let (to, from, before) = (Code::parse(bytes(to)), Code::parse(bytes(from)), errno());
    let decoding = Direction::Decode {
        skips_invalid: to.ignores,
    };
    let converter = open_step(&from.name, decoding).and_then(|decoder| {
        let encoder = open_step(&to.name, Direction::Encode)?;
        Some(Converter::new(decoder, encoder, &to))
    });
    set_errno(before);
    match converter {
        Some(converter) => Box::into_raw(Box::new(converter)).cast(),
        None => fail(libc::EINVAL, NO_CONVERTER),
    }
}

/// One of the caller's buffers: its pointer and its count of bytes, which move on together.
struct Cursor {
    next: *mut *mut u8,
    left: *mut usize,
}

impl Cursor {
    unsafe fn new(next: *mut *mut u8, left: *mut usize) -> Option<Cursor> {
        (!next.is_null() && !(*next).is_null()).then_some(Cursor { next, left })
    }

    /// Callers say `SIZE_MAX` for "enough", which no slice can be.
    unsafe fn len(&self) -> usize {
        (*self.left).min(isize::MAX as usize / 2)
    }

    unsafe fn advance(&self, count: usize) {
        *self.next = (*self.next).add(count);
        *self.left -= count;
    }
}

unsafe extern "C" fn iconv(
    converter: iconv_t,
    input: *mut *mut u8,
    input_left: *mut usize,
    output: *mut *mut u8,
    output_left: *mut usize,
) -> isize {
    if converter == NO_CONVERTER {
        return fail(libc::EBADF, -1);
    }
    let (converter, before) = (&mut *converter.cast::<Converter>(), errno());
    let (input, output) = (
        Cursor::new(input, input_left),
        Cursor::new(output, output_left),
    );
    let text = (input.as_ref()).map(|it| slice::from_raw_parts(*it.next, it.len()));
    let room = (output.as_ref()).map(|it| slice::from_raw_parts_mut(*it.next, it.len()));
    let progress = match (text, room) {
        (Some(text), room) => converter.convert(text, room.unwrap_or_default()),
        (None, Some(room)) => converter.finish(room),
        (None, None) => {
            converter.reset();
            return 0;
        }
    };
    input.inspect(|input| input.advance(progress.read));
    output.inspect(|output| output.advance(progress.written));
    match progress.stop {
        Stop::Done => {
            set_errno(before);
            progress.inexact as isize
        }
        Stop::Full => fail(libc::E2BIG, -1),
        Stop::Illegal => fail(libc::EILSEQ, -1),
        Stop::Incomplete => fail(libc::EINVAL, -1),
    }
}

unsafe extern "C" fn iconv_close(converter: iconv_t) -> c_int {
    if converter == NO_CONVERTER {
        return fail(libc::EBADF, -1);
    }
    drop(Box::from_raw(converter.cast::<Converter>()));
    0
}
