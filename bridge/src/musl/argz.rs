//! `argz` vectors, which are strings laid end to end in one block from `malloc`, and `envz`
//! vectors, whose strings are `name=value`.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_uint};
use core::ptr::null_mut;

use crate::c_text::{bytes, strings};

exports! {
    argz_add argz_add_sep argz_append argz_count argz_create argz_create_sep argz_delete
    argz_extract argz_insert argz_next argz_replace argz_stringify envz_add envz_entry envz_get
    envz_merge envz_remove envz_strip
}

unsafe fn block<'a>(start: *const c_char, len: usize) -> &'a [u8] {
    if len == 0 {
        &[]
    } else {
        core::slice::from_raw_parts(start.cast(), len)
    }
}

/// Each string, with its terminator.
unsafe fn entries<'a>(start: *const c_char, len: usize) -> impl Iterator<Item = &'a [u8]> {
    block(start, len).split_inclusive(|&byte| byte == 0)
}

unsafe fn terminated<'a>(text: *const c_char) -> &'a [u8] {
    block(text, bytes(text).len() + 1)
}

/// Inserts `new` at `offset`. It may lie in the vector itself.
unsafe fn insert(start: &mut *mut c_char, len: &mut usize, offset: usize, new: &[u8]) -> c_int {
    if new.is_empty() {
        return 0;
    }
    let new = new.to_vec();
    let grown = libc::realloc(start.cast(), *len + new.len()).cast::<u8>();
    if grown.is_null() {
        return libc::ENOMEM;
    }
    grown
        .add(offset + new.len())
        .copy_from(grown.add(offset), *len - offset);
    grown.add(offset).copy_from(new.as_ptr(), new.len());
    (*start, *len) = (grown.cast(), *len + new.len());
    0
}

unsafe fn append(start: &mut *mut c_char, len: &mut usize, new: &[u8]) -> c_int {
    insert(start, len, *len, new)
}

unsafe extern "C" fn argz_append(
    start: &mut *mut c_char,
    len: &mut usize,
    more: *const c_char,
    more_len: usize,
) -> c_int {
    append(start, len, block(more, more_len))
}

unsafe extern "C" fn argz_add(
    start: &mut *mut c_char,
    len: &mut usize,
    text: *const c_char,
) -> c_int {
    append(start, len, terminated(text))
}

/// Empty parts are left out, but for the last.
unsafe extern "C" fn argz_add_sep(
    start: &mut *mut c_char,
    len: &mut usize,
    text: *const c_char,
    separator: c_int,
) -> c_int {
    let mut parts = bytes(text).split(|&byte| byte == separator as u8);
    let last = parts.next_back().filter(|_| *text != 0);
    let parts = parts.filter(|part| !part.is_empty()).chain(last);
    append(
        start,
        len,
        &parts
            .flat_map(|part| [part, b"\0"].concat())
            .collect::<Vec<_>>(),
    )
}

unsafe extern "C" fn argz_create_sep(
    text: *const c_char,
    separator: c_int,
    start: *mut *mut c_char,
    len: *mut usize,
) -> c_int {
    (*start, *len) = (null_mut(), 0);
    argz_add_sep(&mut *start, &mut *len, text, separator)
}

unsafe extern "C" fn argz_create(
    words: *const *mut c_char,
    start: *mut *mut c_char,
    len: *mut usize,
) -> c_int {
    (*start, *len) = (null_mut(), 0);
    let all: Vec<u8> = strings(words)
        .flat_map(|word| [word, b"\0"].concat())
        .collect();
    append(&mut *start, &mut *len, &all)
}

unsafe extern "C" fn argz_count(start: *const c_char, len: usize) -> usize {
    entries(start, len).count()
}

unsafe extern "C" fn argz_extract(start: *const c_char, len: usize, words: *mut *const u8) {
    let pointers = entries(start, len)
        .map(<[u8]>::as_ptr)
        .chain([core::ptr::null()]);
    pointers
        .enumerate()
        .for_each(|(index, word)| *words.add(index) = word);
}

unsafe extern "C" fn argz_stringify(start: *mut u8, len: usize, separator: c_int) {
    for byte in (1..len)
        .map(|index| start.add(index - 1))
        .filter(|&byte| *byte == 0)
    {
        *byte = separator as u8;
    }
}

unsafe extern "C" fn argz_next(
    start: *const c_char,
    len: usize,
    entry: *const c_char,
) -> *const c_char {
    let end = start.wrapping_add(len);
    let next = match entry {
        _ if entry.is_null() => start,
        _ if entry < end => entry.add(terminated(entry).len()),
        _ => end,
    };
    if next < end { next } else { core::ptr::null() }
}

unsafe extern "C" fn argz_delete(start: &mut *mut c_char, len: &mut usize, entry: *mut c_char) {
    if entry.is_null() {
        return;
    }
    let gone = terminated(entry).len();
    *len -= gone;
    entry.copy_from(entry.add(gone), *len - (entry.addr() - start.addr()));
    if *len == 0 {
        libc::free(core::mem::replace(start, null_mut()).cast());
    }
}

unsafe extern "C" fn argz_insert(
    start: &mut *mut c_char,
    len: &mut usize,
    before: *const c_char,
    text: *const c_char,
) -> c_int {
    if before.is_null() {
        return argz_add(start, len, text);
    }
    let Some(inside) = before
        .addr()
        .checked_sub(start.addr())
        .filter(|it| it < len)
    else {
        return libc::EINVAL;
    };
    let previous_end = block(*start, inside).iter().rposition(|&byte| byte == 0);
    insert(
        start,
        len,
        previous_end.map_or(0, |end| end + 1),
        terminated(text),
    )
}

/// Counts the strings that changed, as glibc does, and not the replacements.
unsafe extern "C" fn argz_replace(
    start: &mut *mut c_char,
    len: &mut usize,
    old: *const c_char,
    new: *const c_char,
    count: Option<&mut c_uint>,
) -> c_int {
    if old.is_null() || *old == 0 {
        return 0;
    }
    let (old, mut result, mut changed) = (bytes(old), Vec::new(), 0);
    for mut rest in entries(*start, *len) {
        let whole = rest.len();
        while let Some(at) = rest.windows(old.len()).position(|it| it == old) {
            result.extend(rest[..at].iter().chain(bytes(new)));
            rest = &rest[at + old.len()..];
        }
        result.extend(rest);
        changed += c_uint::from(rest.len() != whole);
    }
    let (mut replaced, mut replaced_len) = (null_mut(), 0);
    if changed > 0 {
        if append(&mut replaced, &mut replaced_len, &result) != 0 {
            return libc::ENOMEM;
        }
        libc::free(start.cast());
        (*start, *len) = (replaced, replaced_len);
    }
    count.into_iter().for_each(|count| *count += changed);
    0
}

fn name_of(entry: &[u8]) -> &[u8] {
    entry
        .split(|byte| b"=\0".contains(byte))
        .next()
        .unwrap_or_default()
}

unsafe extern "C" fn envz_entry(
    start: *const c_char,
    len: usize,
    name: *const c_char,
) -> *mut c_char {
    let entry = entries(start, len).find(|entry| name_of(entry) == name_of(bytes(name)));
    entry.map_or(null_mut(), |it| {
        start.with_addr(it.as_ptr().addr()).cast_mut()
    })
}

unsafe extern "C" fn envz_get(
    start: *const c_char,
    len: usize,
    name: *const c_char,
) -> *mut c_char {
    let entry = envz_entry(start, len, name);
    let sign = if entry.is_null() {
        entry
    } else {
        libc::strchr(entry, b'='.into())
    };
    if sign.is_null() { sign } else { sign.add(1) }
}

unsafe extern "C" fn envz_remove(start: &mut *mut c_char, len: &mut usize, name: *const c_char) {
    argz_delete(start, len, envz_entry(*start, *len, name));
}

unsafe extern "C" fn envz_add(
    start: &mut *mut c_char,
    len: &mut usize,
    name: *const c_char,
    value: *const c_char,
) -> c_int {
    let entry = if value.is_null() {
        terminated(name).to_vec()
    } else {
        [bytes(name), b"=", terminated(value)].concat()
    };
    envz_remove(start, len, name);
    append(start, len, &entry)
}

unsafe extern "C" fn envz_merge(
    start: &mut *mut c_char,
    len: &mut usize,
    more: *const c_char,
    more_len: usize,
    overrides: c_int,
) -> c_int {
    for entry in entries(more, more_len) {
        let old = envz_entry(*start, *len, entry.as_ptr().cast());
        if old.is_null() || overrides != 0 {
            argz_delete(start, len, old);
            if append(start, len, entry) != 0 {
                return libc::ENOMEM;
            }
        }
    }
    0
}

unsafe extern "C" fn envz_strip(start: &mut *mut c_char, len: &mut usize) {
    let kept: Vec<u8> = entries(*start, *len)
        .filter(|it| it.contains(&b'='))
        .flatten()
        .copied()
        .collect();
    start.cast::<u8>().copy_from(kept.as_ptr(), kept.len());
    *len = kept.len();
}
