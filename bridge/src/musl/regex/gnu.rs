//! GNU's interface to regular expressions, and BSD's two functions.

use core::ffi::{c_char, c_int};
use core::ptr::null;
use core::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;

use super::{
    HAS_FIRST_BYTES, HAS_LINES, MAY_BE_EMPTY, MESSAGES, NO_GROUPS, REGISTERS, Regex, offsets,
    regexec, regfree, syntax,
};
use crate::c_text::bytes;
use crate::musl::lock;

exports! {
    re_set_syntax re_compile_pattern re_compile_fastmap re_match re_match_2 re_search re_search_2
    re_set_registers re_comp re_exec;
    re_syntax_options re_max_failures
}

static re_syntax_options: AtomicU64 = AtomicU64::new(0);
/// glibc too keeps this only as a variable that nothing reads.
static re_max_failures: AtomicI32 = AtomicI32::new(2000);

/// `struct re_registers`.
#[repr(C)]
struct Registers {
    count: u32,
    starts: *mut c_int,
    ends: *mut c_int,
}

// Who owns the arrays of the registers: the values of the bit-field.
const UNALLOCATED: u8 = 0;
const GROWING: u8 = 2;
const FIXED: u8 = 4;

const NO_MATCH: c_int = -1;
const FAILURE: c_int = -2;

extern "C" fn re_set_syntax(syntax: u64) -> u64 {
    re_syntax_options.swap(syntax, Relaxed)
}

unsafe fn slice<'a>(text: *const u8, len: usize) -> &'a [u8] {
    if len == 0 {
        &[]
    } else {
        core::slice::from_raw_parts(text, len)
    }
}

unsafe extern "C" fn re_compile_pattern(
    pattern: *const u8,
    len: usize,
    regex: &mut Regex,
) -> *const c_char {
    let syntax = re_syntax_options.load(Relaxed);
    let bits = HAS_LINES
        | if syntax & syntax::NO_GROUPS != 0 {
            NO_GROUPS
        } else {
            0
        };
    // The caller need not have set this, so a program that the buffer may hold cannot be freed.
    regex.used = 0;
    match regex.compile(slice(pattern, len), syntax, bits) {
        Ok(()) => null(),
        Err(error) => MESSAGES[error as usize].as_ptr(),
    }
}

unsafe extern "C" fn re_compile_fastmap(regex: &mut Regex) -> c_int {
    let bytes = (*regex.program).first_bytes.as_deref();
    if let Some(map) = regex.first_bytes.as_mut() {
        *map = bytes.map_or([1; 256], |bytes| bytes.map(u8::from));
    }
    regex.bits |= HAS_FIRST_BYTES | if bytes.is_none() { MAY_BE_EMPTY } else { 0 };
    0
}

unsafe extern "C" fn re_set_registers(
    regex: &mut Regex,
    registers: *mut Registers,
    count: u32,
    starts: *mut c_int,
    ends: *mut c_int,
) {
    regex.bits = regex.bits & !REGISTERS | if count == 0 { UNALLOCATED } else { GROWING };
    registers.write(Registers {
        count,
        starts,
        ends,
    });
}

/// Copies `bounds` out. False if there is no memory for them.
unsafe fn fill(registers: &mut Registers, regex: *mut Regex, bounds: &[usize]) -> bool {
    // The last is a pair of -1.
    let wanted = bounds.len() as u32 / 2 + 1;
    let owner = (*regex).bits & REGISTERS;
    if owner == UNALLOCATED || owner != FIXED && registers.count < wanted {
        for array in [&mut registers.starts, &mut registers.ends] {
            let old = if owner == UNALLOCATED {
                core::ptr::null_mut()
            } else {
                *array
            };
            let new = libc::realloc(old.cast(), wanted as usize * size_of::<c_int>());
            if new.is_null() {
                return false;
            }
            *array = new.cast();
        }
        registers.count = wanted;
        (*regex).bits |= GROWING;
    }
    for group in 0..registers.count as usize {
        [*registers.starts.add(group), *registers.ends.add(group)] = offsets(bounds, group);
    }
    true
}

/// Searches two pieces of text as one. Returns the match's start, or its length if there is no
/// `range` of starts.
unsafe fn find(
    regex: *mut Regex,
    pieces: [(*const u8, c_int); 2],
    start: c_int,
    range: Option<c_int>,
    registers: Option<&mut Registers>,
    stop: c_int,
) -> c_int {
    if pieces.iter().any(|piece| piece.1 < 0) || stop < 0 {
        return FAILURE;
    }
    let joined;
    let text = match pieces.map(|(text, len)| slice(text, len as usize)) {
        [only, []] | [[], only] => only,
        both => {
            joined = both.concat();
            &joined
        }
    };
    let Some(first) = usize::try_from(start).ok().filter(|&it| it <= text.len()) else {
        return NO_MATCH;
    };
    let last = first
        .saturating_add_signed(range.unwrap_or(0) as isize)
        .min(text.len());
    let registers = registers.filter(|_| (*regex).bits & NO_GROUPS == 0);
    let (stop, is_test) = (
        text.len().min(stop as usize),
        range.is_some() && registers.is_none(),
    );
    let Some(bounds) = (*regex).search(text, stop, [first, last], (*regex).bits, is_test) else {
        return NO_MATCH;
    };
    match range {
        _ if registers.is_some_and(|it| !fill(it, regex, &bounds)) => FAILURE,
        Some(_) => bounds[0] as c_int,
        None => (bounds[1] - bounds[0]) as c_int,
    }
}

unsafe extern "C" fn re_match(
    regex: *mut Regex,
    text: *const u8,
    len: c_int,
    start: c_int,
    registers: Option<&mut Registers>,
) -> c_int {
    find(
        regex,
        [(text, len), (null(), 0)],
        start,
        None,
        registers,
        len,
    )
}

unsafe extern "C" fn re_search(
    regex: *mut Regex,
    text: *const u8,
    len: c_int,
    start: c_int,
    range: c_int,
    registers: Option<&mut Registers>,
) -> c_int {
    find(
        regex,
        [(text, len), (null(), 0)],
        start,
        Some(range),
        registers,
        len,
    )
}

unsafe extern "C" fn re_match_2(
    regex: *mut Regex,
    first: *const u8,
    first_len: c_int,
    second: *const u8,
    second_len: c_int,
    start: c_int,
    registers: Option<&mut Registers>,
    stop: c_int,
) -> c_int {
    find(
        regex,
        [(first, first_len), (second, second_len)],
        start,
        None,
        registers,
        stop,
    )
}

unsafe extern "C" fn re_search_2(
    regex: *mut Regex,
    first: *const u8,
    first_len: c_int,
    second: *const u8,
    second_len: c_int,
    start: c_int,
    range: c_int,
    registers: Option<&mut Registers>,
    stop: c_int,
) -> c_int {
    find(
        regex,
        [(first, first_len), (second, second_len)],
        start,
        Some(range),
        registers,
        stop,
    )
}

/// The one pattern of `re_comp` and `re_exec`.
struct Latest(Regex);

// SAFETY: its pointers are to memory that it owns.
unsafe impl Send for Latest {}

static LATEST: Mutex<Latest> = Mutex::new(Latest(Regex::EMPTY));

unsafe extern "C" fn re_comp(pattern: *const c_char) -> *const c_char {
    let regex = &mut lock(&LATEST).0;
    if !pattern.is_null() {
        regfree(regex);
        re_compile_pattern(pattern.cast(), bytes(pattern).len(), regex)
    } else if regex.program.is_null() {
        c"No previous regular expression".as_ptr()
    } else {
        null()
    }
}

unsafe extern "C" fn re_exec(text: *const c_char) -> c_int {
    (regexec(&lock(&LATEST).0, text, 0, core::ptr::null_mut(), 0) == 0).into()
}
