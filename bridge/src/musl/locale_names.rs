//! Which locales exist and what they are called. musl takes any name, has six categories to
//! glibc's twelve, and writes a mixed locale's name in a form that glibc's callers cannot read.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use libc::LC_ALL;

use super::intern::intern;
use super::lock;
use crate::c_text::bytes;
use crate::errno::{errno, fail};

exports! { setlocale }

const CATEGORIES: [&CStr; 13] = [
    c"LC_CTYPE",
    c"LC_NUMERIC",
    c"LC_TIME",
    c"LC_COLLATE",
    c"LC_MONETARY",
    c"LC_MESSAGES",
    c"LC_ALL",
    c"LC_PAPER",
    c"LC_NAME",
    c"LC_ADDRESS",
    c"LC_TELEPHONE",
    c"LC_MEASUREMENT",
    c"LC_IDENTIFICATION",
];

/// The mask of every category.
pub(super) const ALL: c_int = 0x1fbf;

/// A name for each category. That of `LC_ALL` means nothing.
pub(super) type Names = [&'static CStr; 13];

pub(super) fn categories(mask: c_int) -> impl Iterator<Item = usize> + Clone {
    (0..CATEGORIES.len()).filter(move |category| mask >> category & 1 != 0)
}

unsafe fn variable(name: &CStr) -> Option<&'static [u8]> {
    let value = libc::getenv(name.as_ptr());
    (!value.is_null() && *value != 0).then(|| bytes(value))
}

/// `en_US.UTF-8@euro` is kept as `en_US.utf8@euro`.
fn as_stored(name: &[u8]) -> Vec<u8> {
    let end = name
        .iter()
        .position(|&byte| byte == b'@')
        .unwrap_or(name.len());
    let start = name[..end]
        .iter()
        .position(|&byte| byte == b'.')
        .map_or(end, |dot| dot + 1);
    let mut encoding = name[start..end].to_ascii_lowercase();
    encoding.retain(u8::is_ascii_alphanumeric);
    [&name[..start], &encoding, &name[end..]].concat()
}

const LOCALES: &str = "/usr/lib/locale";

/// The names in glibc's archive of locales, each terminated.
fn archived_names() -> Option<Vec<u8>> {
    const MOST: u32 = 1 << 20;
    let file = std::fs::File::open(Path::new(LOCALES).join("locale-archive")).ok()?;
    let word = |index: u64| {
        let mut word = [0; 4];
        file.read_exact_at(&mut word, 4 * index)
            .ok()
            .map(|()| u32::from_ne_bytes(word))
    };
    let mut names = alloc::vec![0; word(6)?.min(MOST) as usize];
    file.read_exact_at(&mut names, word(5)?.into())
        .ok()
        .map(|()| names)
}

/// Whether the machine's glibc would find the locale. On a machine without one, any name will do.
unsafe fn exists(name: &[u8]) -> bool {
    let stored = as_stored(name);
    if matches!(&*stored, b"C" | b"C.utf8") {
        return true;
    } else if name.is_empty() || name.contains(&b'/') || name.contains(&b';') {
        return false;
    }
    let chosen = variable(c"LOCPATH")
        .unwrap_or_default()
        .split(|&byte| byte == b':');
    let mut places = chosen
        .filter(|it| !it.is_empty())
        .chain([LOCALES.as_bytes()]);
    let holds =
        |place: &[u8], name| Path::new(OsStr::from_bytes(&[place, b"/", name].concat())).is_dir();
    places.any(|place| holds(place, name) || holds(place, &stored))
        || archived_names().is_some_and(|all| all.split(|&byte| byte == 0).any(|it| it == stored))
        || !Path::new(LOCALES).exists()
}

/// The locale that `request` gives a category: a name, the environment's if it is empty, or one
/// from a list such as `LC_CTYPE=C.UTF-8;LC_NUMERIC=C;...`.
unsafe fn choose(category: usize, request: &[u8]) -> Option<&'static CStr> {
    let own = CATEGORIES[category];
    let name = match request {
        b"" => [c"LC_ALL", own, c"LANG"]
            .iter()
            .find_map(|it| variable(it))
            .unwrap_or(b"C"),
        _ if request.contains(&b';') => {
            let mut parts = request.split(|&byte| byte == b';');
            parts.find_map(|part| part.strip_prefix(own.to_bytes())?.strip_prefix(b"="))?
        }
        _ => request,
    };
    let name = if name == b"POSIX" { b"C" } else { name };
    exists(name).then(|| intern(name))
}

/// `names` with the categories in `mask` changed as requested. Sets `errno` if it cannot.
pub(super) unsafe fn changed(mut names: Names, mask: c_int, request: &[u8]) -> Option<Names> {
    let error = errno();
    let change = || {
        categories(mask)
            .try_for_each(|category| choose(category, request).map(|name| names[category] = name))
    };
    match super::cancel::uncancellable(change) {
        Some(()) => fail(error, Some(names)),
        None => fail(libc::ENOENT, None),
    }
}

/// The process's locale, with what musl called each of its categories when that was set.
static GLOBAL: Mutex<(Names, [usize; LC_ALL as usize])> = Mutex::new(([c"C"; 13], [0; 6]));

/// Stores `names`, if given, and returns the process's. The host may have changed them in musl.
pub(super) unsafe fn global(wanted: Option<Names>) -> Names {
    let (names, seen) = &mut *lock(&GLOBAL);
    for (category, seen) in seen.iter_mut().enumerate() {
        let new = wanted
            .map(|it| it[category])
            .filter(|it| *it != names[category]);
        let musl = libc::setlocale(category as c_int, new.map_or(null(), CStr::as_ptr));
        if core::mem::replace(seen, musl.addr()) != musl.addr() {
            names[category] = intern(bytes(musl));
        }
    }
    *names = wanted.unwrap_or(*names);
    *names
}

fn whole_name(names: &Names) -> &'static CStr {
    if categories(ALL).all(|category| names[category] == names[0]) {
        return names[0];
    }
    let part = |it: usize| [CATEGORIES[it].to_bytes(), b"=", names[it].to_bytes()].concat();
    intern(&categories(ALL).map(part).collect::<Vec<_>>().join(&b';'))
}

unsafe extern "C" fn setlocale(category: c_int, request: *const c_char) -> *const c_char {
    let mask = match category {
        LC_ALL => ALL,
        0..=12 => 1 << category,
        _ => return fail(libc::EINVAL, null()),
    };
    let mut names = global(None);
    if !request.is_null() {
        match changed(names, mask, bytes(request)) {
            Some(new) => names = global(Some(new)),
            None => return null(),
        }
    }
    if mask == ALL {
        whole_name(&names)
    } else {
        names[category as usize]
    }
    .as_ptr()
}
