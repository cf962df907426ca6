//! Locales as glibc-built code sees them. Its headers, and libstdc++, read a `locale_t` and the
//! case tables directly, and ask `nl_langinfo` for items that musl does not have.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicI32;

use libc::{LC_ALL, locale_t, nl_item, wchar_t};

use super::locale_names::{self, ALL, Names};
use crate::c_text::bytes;
use crate::errno::fail;
use crate::export::Address;

exports! {
    __ctype_tolower_loc __ctype_toupper_loc newlocale duplocale freelocale nl_langinfo
    nl_langinfo_l __newlocale __duplocale __freelocale __nl_langinfo_l;
    _nl_msg_cat_cntr
}

/// Programs raise this to empty gettext's cache, and musl has none.
static _nl_msg_cat_cntr: AtomicI32 = AtomicI32::new(0);

use {duplocale as __duplocale, freelocale as __freelocale};
use {newlocale as __newlocale, nl_langinfo_l as __nl_langinfo_l};

/// Indexed from -128 to 255. musl's tables hold zero outside ASCII, where glibc's change nothing.
const fn case_table(upper: bool) -> [i32; 384] {
    let (mut table, mut index) = ([0; 384], 0);
    while index < table.len() {
        let byte = (index + 128) as u8;
        table[index] = if upper {
            byte.to_ascii_uppercase()
        } else {
            byte.to_ascii_lowercase()
        } as i32;
        index += 1;
    }
    table[127] = libc::EOF;
    table
}

static CASES: [[i32; 384]; 2] = [case_table(false), case_table(true)];
static LOWER: Address = Address(CASES[0].as_ptr().wrapping_add(128).cast());
static UPPER: Address = Address(CASES[1].as_ptr().wrapping_add(128).cast());

extern "C" fn __ctype_tolower_loc() -> &'static Address {
    &LOWER
}

extern "C" fn __ctype_toupper_loc() -> &'static Address {
    &UPPER
}

/// musl's locale, one pointer for each of its categories.
type Categories = [usize; 6];

/// glibc's `struct __locale_struct`. Its first 13 words are private, so musl's whole locale fits
/// there, and every musl function accepts this one as its own.
#[repr(C)]
struct Locale {
    musl: Categories,
    /// Tells this from one that the host has made.
    mark: usize,
    _private: [usize; 6],
    classes: *const c_void,
    lower: Address,
    upper: Address,
    names: [*const c_char; 13],
}

const MARK: usize = usize::from_ne_bytes(*b"sograft\0");
const GLOBAL: locale_t = usize::MAX as locale_t;
/// The item of each category that gives its name.
const NAME: nl_item = 0xffff;

/// musl's categories and glibc's names, for any locale or `LC_GLOBAL_LOCALE`.
unsafe fn parts(locale: locale_t) -> Option<(Categories, Names)> {
    let plain = libc::duplocale(locale);
    // SAFETY: `plain` is one of musl's locales, which is `Categories`.
    let categories = *plain.cast::<Categories>().as_ref()?;
    let names = if locale == GLOBAL {
        locale_names::global(None)
    // SAFETY: a locale of musl's is smaller, but its allocator and the linker put more after it.
    } else if (*locale.cast::<Locale>()).mark == MARK {
        (*locale.cast::<Locale>())
            .names
            .map(|name| CStr::from_ptr(name))
    } else {
        // musl never frees a name.
        core::array::from_fn(|category| match category as c_int {
            category @ ..LC_ALL => {
                CStr::from_ptr(libc::nl_langinfo_l(category << 16 | NAME, plain))
            }
            _ => c"C",
        })
    };
    libc::freelocale(plain);
    Some((categories, names))
}

unsafe fn allocate((musl, names): (Categories, Names)) -> locale_t {
    unsafe extern "C" {
        fn __ctype_b_loc() -> *const *const c_void;
    }
    let locale = libc::malloc(size_of::<Locale>()).cast::<Locale>();
    if !locale.is_null() {
        locale.write(Locale {
            musl,
            mark: MARK,
            _private: [0; 6],
            classes: *__ctype_b_loc(),
            lower: LOWER,
            upper: UPPER,
            names: names.map(CStr::as_ptr),
        });
    }
    locale.cast()
}

unsafe extern "C" fn duplocale(source: locale_t) -> locale_t {
    parts(source).map_or(null_mut(), |parts| allocate(parts))
}

/// musl's `freelocale` knows its own constant locales, and frees any other with `free`.
use libc::freelocale;

unsafe extern "C" fn newlocale(mask: c_int, request: *const c_char, base: locale_t) -> locale_t {
    // libstdc++ passes `1 << LC_ALL` for all.
    let mask = if mask == 1 << LC_ALL { ALL } else { mask };
    if mask & !ALL != 0 || request.is_null() {
        return fail(libc::EINVAL, null_mut());
    }
    let change = || {
        // All zeros is musl's "C".
        let (mut categories, names) = if base.is_null() {
            ([0; 6], [c"C"; 13])
        } else {
            parts(base)?
        };
        let names = locale_names::changed(names, mask, bytes(request))?;
        for category in locale_names::categories(mask).take_while(|&it| it < LC_ALL as usize) {
            // SAFETY: musl takes any `Categories` but its own constants for an allocated locale,
            // and changes it in place.
            libc::newlocale(
                1 << category,
                names[category].as_ptr(),
                (&raw mut categories).cast(),
            );
        }
        Some(allocate((categories, names)))
    };
    let result = change().unwrap_or(null_mut());
    if !result.is_null() && !base.is_null() {
        freelocale(base);
    }
    result
}

// glibc's time items, as indexes within LC_TIME. The first 44 are POSIX's, from ABDAY_1 on.
const TIME: nl_item = libc::LC_TIME << 16;
const POSIX_TIME_ITEMS: usize = 44;
const ABBREVIATED_MONTHS: nl_item = 14;
const MONTHS: nl_item = 26;
const DATE_AND_TIME: &CStr = c"%a %b %e %H:%M:%S %Y";
const DATE_WITH_ZONE: &CStr = c"%a %b %e %H:%M:%S %Z %Y";

/// `N` counts the terminator.
const fn widened<const N: usize>(text: &CStr) -> [wchar_t; N] {
    let (mut wide, mut index) = ([0; N], 0);
    while index <= text.count_bytes() {
        wide[index] = text.to_bytes_with_nul()[index] as wchar_t;
        index += 1;
    }
    wide
}

/// The wide form of one of POSIX's time items, in the C locale.
unsafe fn wide_time_item(index: nl_item) -> *const c_char {
    static WIDE: std::sync::OnceLock<[Vec<wchar_t>; POSIX_TIME_ITEMS]> = std::sync::OnceLock::new();
    let all = WIDE.get_or_init(|| {
        let mut c_locale: Categories = [0; 6];
        core::array::from_fn(|index| {
            // SAFETY: all zeros is musl's C locale.
            let text = libc::nl_langinfo_l(TIME + index as nl_item, (&raw mut c_locale).cast());
            CStr::from_ptr(text)
                .to_bytes_with_nul()
                .iter()
                .map(|&byte| byte.into())
                .collect()
        })
    });
    all[index as usize].as_ptr().cast()
}

/// Answers glibc's own items with the C locale's values, which are musl's in every locale. A
/// numeric item is returned in place of the pointer.
unsafe fn item(
    item: nl_item,
    locale: locale_t,
    musl: impl Fn(nl_item) -> *mut c_char,
) -> *const c_char {
    static EMPTY_WIDE: wchar_t = 0;
    let number = core::ptr::without_provenance;
    match (item >> 16, item & 0xffff) {
        (category @ (0..=5 | 7..=12), NAME) => parts(locale)
            .map_or(c"C", |(_, names)| names[category as usize])
            .as_ptr(),
        _ if item == libc::CODESET && bytes(musl(item)) == b"ASCII" => c"ANSI_X3.4-1968".as_ptr(),
        (libc::LC_NUMERIC, 3) => number(b'.'.into()),
        (libc::LC_NUMERIC, 4) | (libc::LC_MONETARY, 0x2b | 0x2c) => number(0),
        // Digit counts and sign positions: "not available".
        (libc::LC_MONETARY, 7..=0xe | 0x10..=0x15) => c"\xff".as_ptr(),
        (libc::LC_MONETARY, 0xf) => c"-".as_ptr(),
        (libc::LC_TIME, 0x28) => DATE_AND_TIME.as_ptr(),
        (libc::LC_TIME, 0x5c) => const { &widened::<21>(DATE_AND_TIME) }.as_ptr().cast(),
        (libc::LC_TIME, index @ 0x34..=0x5f) => wide_time_item(index - 0x34),
        // Eras and other digits, narrow and wide.
        (libc::LC_TIME, 0x2e..=0x31 | 0x60..=0x64) => (&raw const EMPTY_WIDE).cast(),
        // The week: its length, a day on which one began, and where calendars start it.
        (libc::LC_TIME, 0x65) => c"\x07".as_ptr(),
        (libc::LC_TIME, 0x66) => number(19971130),
        (libc::LC_TIME, 0x67) => c"\x04".as_ptr(),
        (libc::LC_TIME, 0x68) => c"\x01".as_ptr(),
        (libc::LC_TIME, 0x69) => c"\x02".as_ptr(),
        (libc::LC_TIME, 0x6c) => DATE_WITH_ZONE.as_ptr(),
        (libc::LC_TIME, 0x6d) => const { &widened::<24>(DATE_WITH_ZONE) }.as_ptr().cast(),
        // Month names as they stand alone.
        (libc::LC_TIME, index @ 0x6f..=0x7a) => musl(TIME + MONTHS + index - 0x6f),
        (libc::LC_TIME, index @ 0x7b..=0x86) => wide_time_item(MONTHS + index - 0x7b),
        (libc::LC_TIME, index @ 0x87..=0x92) => musl(TIME + ABBREVIATED_MONTHS + index - 0x87),
        (libc::LC_TIME, index @ 0x93..=0x9e) => wide_time_item(ABBREVIATED_MONTHS + index - 0x93),
        (libc::LC_CTYPE, index @ 0x29..=0x32) => {
            b"0\x001\x002\x003\x004\x005\x006\x007\x008\x009\0"[(index as usize - 0x29) * 2..]
                .as_ptr()
                .cast()
        }
        // A4 paper, in millimetres, and metric units.
        (7, 0) => number(297),
        (7, 1) => number(210),
        (11, 0) => c"\x01".as_ptr(),
        // An item that musl does not know may be a wide one.
        _ if *musl(item) == 0 => (&raw const EMPTY_WIDE).cast(),
        _ => musl(item),
    }
}

unsafe extern "C" fn nl_langinfo(which: nl_item) -> *const c_char {
    item(which, libc::uselocale(null_mut()), |which| {
        libc::nl_langinfo(which)
    })
}

unsafe extern "C" fn nl_langinfo_l(which: nl_item, locale: locale_t) -> *const c_char {
    item(which, locale, |which| libc::nl_langinfo_l(which, locale))
}
