//! GNU's flags for `glob`.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};

use crate::c_text::bytes;

exports! { glob glob_pattern_p }

/// The start of `glob_t`, on which the libcs agree; musl ignores `flags`.
#[repr(C)]
struct Glob {
    count: usize,
    paths: *mut *mut c_char,
    reserved: usize,
    flags: c_int,
}

// glibc's flags that musl ignores.
const MAGIC_FOUND: c_int = 1 << 8;
const OWN_DIRECTORY_FUNCTIONS: c_int = 1 << 9;
const BRACE: c_int = 1 << 10;
const NO_MAGIC: c_int = 1 << 11;
const ONLY_DIRECTORIES: c_int = 1 << 13;
const UNSUPPORTED: c_int = 4;

/// The bytes of `pattern` that no backslash quotes, with their places.
fn unquoted(pattern: &[u8], escapes: bool) -> impl Iterator<Item = (usize, u8)> {
    let mut quoted = false;
    pattern
        .iter()
        .copied()
        .enumerate()
        .filter(move |&(_, byte)| {
            let was_quoted = quoted;
            quoted = !quoted && escapes && byte == b'\\';
            !was_quoted && !quoted
        })
}

fn has_magic(pattern: &[u8], escapes: bool) -> bool {
    let mut open = false;
    unquoted(pattern, escapes).any(|(_, byte)| {
        open |= byte == b'[';
        byte == b'*' || byte == b'?' || (open && byte == b']')
    })
}

unsafe extern "C" fn glob_pattern_p(pattern: *const c_char, escapes: c_int) -> c_int {
    has_magic(bytes(pattern), escapes != 0).into()
}

/// The patterns that `a{b,c}d` stands for, in order.
fn expand_braces(pattern: &[u8], escapes: bool) -> Vec<Vec<u8>> {
    let (mut depth, mut cuts) = (0, Vec::new());
    for (at, byte) in unquoted(pattern, escapes) {
        match (byte, depth) {
            (b'{', 0) | (b',' | b'}', 1) => cuts.push(at),
            _ => {}
        }
        match (byte, depth) {
            (b'{', _) => depth += 1,
            (b'}', 1) => {
                let choose = |cut: &[usize]| {
                    [
                        &pattern[..cuts[0]],
                        &pattern[cut[0] + 1..cut[1]],
                        &pattern[at + 1..],
                    ]
                    .concat()
                };
                return cuts
                    .windows(2)
                    .flat_map(|cut| expand_braces(&choose(cut), escapes))
                    .collect();
            }
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    alloc::vec![pattern.into()]
}

unsafe extern "C" fn glob(
    pattern: *const c_char,
    flags: c_int,
    on_error: Option<extern "C" fn(*const c_char, c_int) -> c_int>,
    found: *mut Glob,
) -> c_int {
    if flags & OWN_DIRECTORY_FUNCTIONS != 0 {
        return UNSUPPORTED;
    }
    let search = move |pattern: &[u8], flags| {
        libc::glob(
            [pattern, b"\0"].concat().as_ptr().cast(),
            flags,
            on_error,
            found.cast(),
        )
    };
    let (pattern, escapes) = (bytes(pattern), flags & libc::GLOB_NOESCAPE == 0);
    let choices = if flags & BRACE != 0 {
        expand_braces(pattern, escapes)
    } else {
        alloc::vec![pattern.into()]
    };
    let before = if flags & libc::GLOB_APPEND != 0 {
        (*found).count
    } else {
        0
    };
    let mut next = flags & !libc::GLOB_NOCHECK;
    for choice in choices {
        let status = search(&choice, next);
        if status != 0 && status != libc::GLOB_NOMATCH {
            return status;
        }
        next |= libc::GLOB_APPEND;
    }
    let magic = has_magic(pattern, escapes);
    if flags & ONLY_DIRECTORIES != 0 && magic {
        keep_directories(&mut *found, before, flags);
    }
    (*found).flags = flags | if magic { MAGIC_FOUND } else { 0 };
    match (*found).count > before {
        true => 0,
        false if flags & libc::GLOB_NOCHECK != 0 || (flags & NO_MAGIC != 0 && !magic) => {
            search(pattern, next | libc::GLOB_NOCHECK)
        }
        false => libc::GLOB_NOMATCH,
    }
}

/// Drops the paths after the first `before` that are not directories.
unsafe fn keep_directories(found: &mut Glob, before: usize, flags: c_int) {
    let (start, mut kept) = (
        if flags & libc::GLOB_DOOFFS != 0 {
            found.reserved
        } else {
            0
        },
        before,
    );
    for index in before..found.count {
        let path = found
            .paths
            .add(start + index)
            .replace(core::ptr::null_mut());
        if rustix::fs::stat(core::ffi::CStr::from_ptr(path))
            .is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFDIR)
        {
            *found.paths.add(start + kept) = path;
            kept += 1;
        } else {
            // Only musl knows how it allocated the path, so it frees a list of this one.
            let list = libc::malloc(size_of::<*mut c_char>()).cast::<*mut c_char>();
            if !list.is_null() {
                *list = path;
                // SAFETY: `globfree` reads only these fields, and takes the list and its one path,
                // which is no longer in `found`.
                libc::globfree(
                    (&mut Glob {
                        count: 1,
                        paths: list,
                        reserved: 0,
                        flags: 0,
                    } as *mut Glob)
                        .cast(),
                );
            }
        }
    }
    found.count = kept;
}
