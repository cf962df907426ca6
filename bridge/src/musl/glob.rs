//! `glob`, with GNU's flags.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use libc::{GLOB_ABORTED, GLOB_APPEND, GLOB_DOOFFS, GLOB_NOESCAPE, GLOB_NOMATCH};

use super::fnmatch::{self, NO_ESCAPE};
use crate::c_text::bytes;
use crate::errno::{errno, fail};
use crate::export::{Adapter, until};

exports! { glob globfree glob_pattern_p }

pub(super) const BEFORE_2_27: &[Adapter] = &[
    until("2.26", "glob", old_glob as _),
    until("2.26", "glob64", old_glob as _),
];

type Status = unsafe extern "C" fn(*const c_char, *mut libc::stat) -> c_int;

/// How directories are read.
#[derive(Clone, Copy)]
#[repr(C)]
struct Functions {
    close: unsafe extern "C" fn(*mut libc::DIR) -> c_int,
    read: unsafe extern "C" fn(*mut libc::DIR) -> *mut libc::dirent,
    open: unsafe extern "C" fn(*const c_char) -> *mut libc::DIR,
    link_status: Status,
    status: Status,
}

/// `glob_t`.
#[repr(C)]
struct Glob {
    count: usize,
    paths: *mut *mut c_char,
    reserved: usize,
    flags: c_int,
    functions: core::mem::MaybeUninit<Functions>,
}

const PERIOD: c_int = 1 << 7;
const MAGIC_FOUND: c_int = 1 << 8;
const OWN_FUNCTIONS: c_int = 1 << 9;
const BRACE: c_int = 1 << 10;
const NO_MAGIC: c_int = 1 << 11;
const TILDE: c_int = 1 << 12;
const ONLY_DIRECTORIES: c_int = 1 << 13;
const TILDE_CHECK: c_int = 1 << 14;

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

/// The text before the first `byte`, and the rest.
fn split_before(text: &[u8], byte: u8) -> (&[u8], &[u8]) {
    // SAFETY: the range is the slice.
    let found = unsafe { libc::memchr(text.as_ptr().cast(), byte.into(), text.len()) };
    text.split_at(
        found
            .addr()
            .wrapping_sub(text.as_ptr().addr())
            .min(text.len()),
    )
}

fn has_magic(pattern: &[u8], escapes: bool) -> bool {
    let mut open = false;
    b"*?[".iter().any(|byte| pattern.contains(byte))
        && unquoted(pattern, escapes).any(|(_, byte)| {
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

type OnError = unsafe extern "C" fn(*const c_char, c_int) -> c_int;

struct Search {
    flags: c_int,
    on_error: Option<OnError>,
    functions: Functions,
}

fn terminated(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}

impl Search {
    fn has(&self, flag: c_int) -> bool {
        self.flags & flag != 0
    }

    unsafe fn mode(&self, status: Status, path: &[u8]) -> Option<libc::mode_t> {
        let mut facts = core::mem::zeroed();
        (status(terminated(path).as_ptr().cast(), &mut facts) == 0)
            .then_some(facts.st_mode & libc::S_IFMT)
    }

    unsafe fn is_directory(&self, path: &[u8]) -> bool {
        self.mode(self.functions.status, path) == Some(libc::S_IFDIR)
    }

    /// The names in a directory, which is empty or ends in a slash, each with whether it may be a
    /// directory. `None` ends the search.
    unsafe fn list(&self, directory: &[u8]) -> Option<Vec<(Vec<u8>, bool)>> {
        let path = terminated(match directory {
            b"" => b".",
            b"/" => directory,
            _ => &directory[..directory.len() - 1],
        });
        let listing = (self.functions.open)(path.as_ptr().cast());
        if listing.is_null() {
            let error = errno();
            let objects = |on_error: OnError| on_error(path.as_ptr().cast(), error) != 0;
            let is_fatal = error != libc::ENOTDIR
                && (self.on_error.is_some_and(objects) || self.has(libc::GLOB_ERR));
            return (!is_fatal).then(Vec::new);
        }
        let names = core::iter::from_fn(|| {
            let entry = core::ptr::NonNull::new((self.functions.read)(listing))?.as_ptr();
            let kinds = [libc::DT_DIR, libc::DT_LNK, libc::DT_UNKNOWN];
            Some((
                bytes((&raw const (*entry).d_name).cast()).to_vec(),
                kinds.contains(&(*entry).d_type),
            ))
        });
        let names = names.collect();
        (self.functions.close)(listing);
        Some(names)
    }

    fn unescaped(&self, text: &[u8]) -> Vec<u8> {
        let (mut plain, mut rest) = (Vec::new(), text);
        while !self.has(GLOB_NOESCAPE) && !rest.is_empty() {
            let (before, after) = split_before(rest, b'\\');
            plain.extend_from_slice(before);
            plain.extend(after.get(1));
            rest = after.get(2..).unwrap_or_default();
        }
        plain.extend_from_slice(rest);
        plain
    }

    /// The home directory that a pattern begins with, and the rest. `None` if that must be known.
    unsafe fn home<'a>(&self, pattern: &'a [u8]) -> Option<(Vec<u8>, &'a [u8])> {
        served_functions! {
            fn getpwnam_r(name: *const u8, user: *mut libc::passwd, room: *mut u8, size: usize, result: *mut *mut libc::passwd) -> c_int;
            fn getpwuid_r(id: libc::uid_t, user: *mut libc::passwd, room: *mut u8, size: usize, result: *mut *mut libc::passwd) -> c_int;
        }
        let Some(text) = pattern
            .strip_prefix(b"~")
            .filter(|_| self.has(TILDE | TILDE_CHECK))
        else {
            return Some((Vec::new(), pattern));
        };
        let (name, rest) = split_before(text, b'/');
        let own = libc::getenv(c"HOME".as_ptr());
        if name.is_empty() && own.as_ref().is_some_and(|&first| first != 0) {
            return Some((bytes(own).to_vec(), rest));
        }
        let (mut user, mut room, mut found) =
            (core::mem::zeroed(), alloc::vec![0; 16384], null_mut());
        let (start, size) = (room.as_mut_ptr(), room.len());
        match name {
            b"" => getpwuid_r(libc::getuid(), &mut user, start, size, &mut found),
            _ => getpwnam_r(
                terminated(&self.unescaped(name)).as_ptr(),
                &mut user,
                start,
                size,
                &mut found,
            ),
        };
        match found.as_ref() {
            Some(user) => Some((bytes(user.pw_dir).to_vec(), rest)),
            None => (!self.has(TILDE_CHECK)).then_some((Vec::new(), pattern)),
        }
    }

    /// The paths that a pattern without braces matches, or the error.
    unsafe fn find(&self, pattern: &[u8]) -> Result<Vec<Vec<u8>>, c_int> {
        let (home, mut rest) = self.home(pattern).ok_or(GLOB_NOMATCH)?;
        let (mut paths, mut is_listed) = (alloc::vec![home], false);
        while !rest.is_empty() {
            let (name, after) = split_before(rest, b'/');
            let slashes;
            (slashes, rest) =
                after.split_at(after.iter().take_while(|&&byte| byte == b'/').count());
            is_listed = has_magic(name, !self.has(GLOB_NOESCAPE));
            if !is_listed {
                let name = self.unescaped(name);
                paths
                    .iter_mut()
                    .for_each(|path| path.extend(name.iter().chain(slashes).copied()));
                continue;
            }
            let shows_hidden = self.has(PERIOD) && slashes.is_empty();
            let flags = if shows_hidden { 0 } else { fnmatch::PERIOD }
                | if self.has(GLOB_NOESCAPE) {
                    NO_ESCAPE
                } else {
                    0
                };
            let wants_directory = !slashes.is_empty() || self.has(ONLY_DIRECTORIES);
            for directory in core::mem::take(&mut paths) {
                for (entry, may_be_directory) in self.list(&directory).ok_or(GLOB_ABORTED)? {
                    let path = [&directory[..], &entry].concat();
                    if fnmatch::matches(name, &entry, flags)
                        && (!wants_directory || may_be_directory && self.is_directory(&path))
                    {
                        paths.push([&path[..], slashes].concat());
                    }
                }
            }
        }
        paths.retain(|path| is_listed || self.mode(self.functions.link_status, path).is_some());
        for path in paths.iter_mut().filter(|_| self.has(libc::GLOB_MARK)) {
            if !path.ends_with(b"/") && self.is_directory(path) {
                path.push(b'/');
            }
        }
        if !self.has(libc::GLOB_NOSORT) {
            paths.sort();
        }
        Ok(paths)
    }
}

impl Glob {
    unsafe fn append(&mut self, paths: &[Vec<u8>]) -> Option<()> {
        let slots = (self.count + paths.len() + 1).checked_add(self.reserved)?;
        let list = libc::realloc(self.paths.cast(), slots.checked_mul(size_of::<usize>())?);
        let list = core::ptr::NonNull::new(list)?
            .as_ptr()
            .cast::<*mut c_char>();
        let used = if self.paths.is_null() {
            0
        } else {
            self.reserved + self.count
        };
        list.add(used).write_bytes(0, slots - used);
        self.paths = list;
        for path in paths {
            let copy = libc::strndup(path.as_ptr().cast(), path.len());
            *list.add(self.reserved + self.count) = core::ptr::NonNull::new(copy)?.as_ptr();
            self.count += 1;
        }
        Some(())
    }
}

unsafe extern "C" fn glob(
    pattern: *const c_char,
    flags: c_int,
    on_error: Option<OnError>,
    found: Option<&mut Glob>,
) -> c_int {
    let Some(found) = found.filter(|_| !pattern.is_null() && (0..2 * TILDE_CHECK).contains(&flags))
    else {
        return fail(libc::EINVAL, -1);
    };
    let functions = match flags & OWN_FUNCTIONS {
        0 => Functions {
            close: libc::closedir,
            read: libc::readdir,
            open: libc::opendir,
            link_status: libc::lstat,
            status: libc::stat,
        },
        _ => found.functions.assume_init(),
    };
    let search = Search {
        flags,
        on_error,
        functions,
    };
    if !search.has(GLOB_DOOFFS) {
        found.reserved = 0;
    }
    if !search.has(GLOB_APPEND) {
        (found.count, found.paths) = (0, null_mut());
    }
    if search.has(GLOB_DOOFFS) && found.append(&[]).is_none() {
        return libc::GLOB_NOSPACE;
    }
    let (pattern, escapes) = (bytes(pattern), !search.has(GLOB_NOESCAPE));
    let choices = match search.has(BRACE) {
        true => expand_braces(pattern, escapes),
        false => alloc::vec![pattern.into()],
    };
    let mut paths = Vec::new();
    for choice in &choices {
        match search.find(choice) {
            Ok(more) => paths.extend(more),
            Err(GLOB_NOMATCH) if choices.len() > 1 => {}
            Err(status) => return status,
        }
    }
    let is_magic = has_magic(pattern, escapes);
    if paths.is_empty() && (search.has(libc::GLOB_NOCHECK) || search.has(NO_MAGIC) && !is_magic) {
        paths.push(pattern.into());
    }
    found.flags = flags | if is_magic { MAGIC_FOUND } else { 0 };
    match paths.is_empty() {
        true => GLOB_NOMATCH,
        false => found.append(&paths).map_or(libc::GLOB_NOSPACE, |()| 0),
    }
}

unsafe extern "C" fn globfree(found: &mut Glob) {
    let list = core::mem::replace(&mut found.paths, null_mut());
    if !list.is_null() {
        (0..found.count)
            .for_each(|index| libc::free(*list.add(found.reserved + index).cast::<*mut c_void>()));
        libc::free(list.cast());
    }
}

/// Its callers need not give a function for `lstat`.
unsafe extern "C" fn old_glob(
    pattern: *const c_char,
    flags: c_int,
    on_error: Option<OnError>,
    found: *mut Glob,
) -> c_int {
    if flags & OWN_FUNCTIONS != 0 && !found.is_null() {
        let functions = (*found).functions.as_mut_ptr();
        (*functions).link_status = (*functions).status;
    }
    glob(pattern, flags, on_error, found.as_mut())
}
