//! GNU's spellings in `scanf` formats, rewritten into ones that musl knows.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};

use libc::FILE;

use super::c;
use super::native_printf::Format;
use super::variadic::VaList;
use crate::c_text::bytes;

exports! {
    scanf fscanf sscanf vscanf vfscanf vsscanf __isoc99_scanf __isoc99_fscanf __isoc99_sscanf
    __isoc99_vscanf __isoc99_vfscanf __isoc99_vsscanf
}

/// `format` in musl's spelling, with a terminator. `L` and `q` before an integer conversion become
/// `ll`, and the flags `'` and `I` go. `before_c99` says that `%as` is the old spelling of `%ms`.
fn respell(mut format: &[u8], before_c99: bool) -> Vec<u8> {
    let mut standard = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        standard.push(byte);
        if byte != b'%' {
            continue;
        }
        loop {
            match format {
                [b'\'' | b'I', ..] => {}
                [
                    b'L' | b'q',
                    b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'n',
                    ..,
                ] => standard.extend(b"ll"),
                [b'a', b's' | b'S' | b'[', ..] if before_c99 => standard.push(b'm'),
                [byte, ..] if b"0123456789*$mhlLjzt".contains(byte) => standard.push(*byte),
                _ => break,
            }
            format = &format[1..];
        }
        // A set may hold anything, and a `]` that comes first is a member.
        let len = match format {
            [b'[', b'^', _, rest @ ..] | [b'[', _, rest @ ..] => {
                format.len() - rest.iter().skip_while(|&&byte| byte != b']').count()
            }
            _ => format.len().min(1),
        };
        standard.extend(&format[..len]);
        format = &format[len..];
    }
    standard.push(0);
    standard
}

/// Calls `scan` with a format that musl reads as glibc reads this one. Most need no copy.
unsafe fn with_respelled(
    format: Format,
    before_c99: bool,
    scan: impl FnOnce(Format) -> c_int,
) -> c_int {
    let text = bytes(format);
    if text.iter().any(|byte| b"LqIa'".contains(byte)) {
        scan(respell(text, before_c99).as_ptr().cast())
    } else {
        scan(format)
    }
}

unsafe extern "C" {
    #[link_name = "vsscanf"]
    fn musl_vsscanf(text: *const c_char, format: Format, list: &mut VaList) -> c_int;
    #[link_name = "vfscanf"]
    fn musl_vfscanf(stream: *mut FILE, format: Format, list: &mut VaList) -> c_int;
}

macro_rules! family {
    ($before_c99:literal: $input:ident $file:ident $text:ident,
     $v_input:ident $v_file:ident $v_text:ident) => {
        unsafe extern "C" fn $v_text(
            text: *const c_char,
            format: Format,
            list: &mut VaList,
        ) -> c_int {
            with_respelled(format, $before_c99, |format| musl_vsscanf(text, format, list))
        }

        unsafe extern "C" fn $v_file(file: *mut FILE, format: Format, list: &mut VaList) -> c_int {
            with_respelled(format, $before_c99, |format| musl_vfscanf(file, format, list))
        }

        unsafe extern "C" fn $v_input(format: Format, list: &mut VaList) -> c_int {
            $v_file(c::stdin, format, list)
        }

        variadic!($input(1) => $v_input);
        variadic!($file(2) => $v_file);
        variadic!($text(2) => $v_text);
    };
}

family!(true: scanf fscanf sscanf, vscanf vfscanf vsscanf);
family!(false: __isoc99_scanf __isoc99_fscanf __isoc99_sscanf,
    __isoc99_vscanf __isoc99_vfscanf __isoc99_vsscanf);
