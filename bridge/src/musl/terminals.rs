//! BSD's list of terminals, `/etc/ttys`.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;

use super::database::{Buffer, Cursor, Entry, Shared};
use crate::c_text::bytes;

exports! { setttyent endttyent getttyent getttynam ttyslot }

/// `struct ttyent`.
#[repr(C)]
struct Terminal {
    name: *mut c_char,
    getty: *mut c_char,
    kind: *mut c_char,
    status: c_int,
    window: *mut c_char,
    comment: *mut c_char,
}

/// Takes the next field off `line`, without its quotes. `None` at a comment or the end.
fn field(line: &mut &[u8]) -> Option<Vec<u8>> {
    *line = line.trim_ascii_start();
    line.first().filter(|&&byte| byte != b'#')?;
    let (mut text, mut is_quoted) = (Vec::new(), false);
    loop {
        *line = match **line {
            [b'\\', b'"', ref rest @ ..] if is_quoted => {
                text.push(b'"');
                rest
            }
            [b'"', ref rest @ ..] => {
                is_quoted = !is_quoted;
                rest
            }
            [byte, ref rest @ ..] if is_quoted || !b" \t#".contains(&byte) => {
                text.push(byte);
                rest
            }
            _ => return Some(text),
        };
    }
}

impl Entry for Terminal {
    const PATH: &CStr = c"/etc/ttys";

    fn parse(mut line: &[u8], buffer: &mut Buffer) -> Option<Terminal> {
        const ON: c_int = 1;
        const SECURE: c_int = 2;
        let name = buffer.text(&field(&mut line)?);
        let [getty, kind] =
            [(); 2].map(|()| field(&mut line).map_or(null_mut(), |it| buffer.text(&it)));
        let (mut status, mut window, mut ahead) = (0, null_mut(), line);
        while let Some(word) = field(&mut ahead) {
            match (&word[..], word.strip_prefix(b"window=")) {
                (b"on", _) => status |= ON,
                (b"off", _) => status &= !ON,
                (b"secure", _) => status |= SECURE,
                (_, Some(command)) => window = buffer.text(command),
                _ => break,
            }
            line = ahead;
        }
        // Whatever is left is the comment.
        let rest = line.trim_ascii_start();
        let rest = rest.strip_prefix(b"#").unwrap_or(rest).trim_ascii_start();
        let comment = if rest.is_empty() {
            null_mut()
        } else {
            buffer.text(rest)
        };
        Some(Terminal {
            name,
            getty,
            kind,
            status,
            window,
            comment,
        })
    }
}

static CURSOR: Cursor = Cursor::new();
static SHARED: Shared = Shared::new();

unsafe extern "C" fn setttyent() -> c_int {
    CURSOR.close();
    (libc::access(Terminal::PATH.as_ptr(), libc::R_OK) == 0).into()
}

extern "C" fn endttyent() -> c_int {
    CURSOR.close();
    1
}

unsafe extern "C" fn getttyent() -> *mut Terminal {
    SHARED.answer(|answer| answer.next(&CURSOR))
}

unsafe extern "C" fn getttynam(name: *const c_char) -> *mut Terminal {
    // The name may be that of the last answer.
    let name = bytes(name).to_vec();
    CURSOR.close();
    SHARED.answer(|answer| answer.find(|it: &Terminal| bytes(it.name) == name))
}

/// The position of the process's terminal in the list, from 1, or 0.
unsafe extern "C" fn ttyslot() -> c_int {
    let mut path = [0; 256];
    if !(0..3).any(|fd| libc::ttyname_r(fd, path.as_mut_ptr(), path.len()) == 0) {
        return 0;
    }
    let name = bytes(path.as_ptr()).rsplit(|&byte| byte == b'/').next();
    CURSOR.close();
    let slot =
        core::iter::from_fn(|| getttyent().as_ref()).position(|it| Some(bytes(it.name)) == name);
    CURSOR.close();
    slot.map_or(0, |index| index as c_int + 1)
}
