//! Regular expressions, whose structures and flags differ between the libcs.

use core::ffi::{c_char, c_int};

use libc::regex_t;

exports! { regcomp regexec }

/// glibc's `regex_t` is as large as musl's, whose padding has room for what glibc's callers read.
#[repr(C)]
struct Regex {
    groups: usize,
    _compiled: usize,
    _padding: [usize; 3],
    flags: c_int,
    /// Where glibc has `re_nsub`.
    glibc_groups: usize,
    _end: usize,
}

const _: () = assert!(size_of::<Regex>() == size_of::<regex_t>());

/// glibc's `regmatch_t`; musl's has `long` offsets.
type Match = [c_int; 2];

unsafe extern "C" fn regcomp(regex: *mut Regex, pattern: *const c_char, flags: c_int) -> c_int {
    // So that `regfree` after a failure is harmless, as it is in glibc.
    regex.write_bytes(0, 1);
    // SAFETY: `Regex` is as large as musl's `regex_t`, of which musl uses only the first two words.
    let status = libc::regcomp(regex.cast(), pattern, flags);
    ((*regex).flags, (*regex).glibc_groups) = (flags, (*regex).groups);
    status
}

unsafe extern "C" fn regexec(
    regex: *const Regex,
    mut text: *const c_char,
    count: usize,
    matches: *mut Match,
    mut flags: c_int,
) -> c_int {
    const START_END: c_int = 4;
    let window;
    let mut shift = 0;
    if flags & START_END != 0 {
        let [start, end] = *matches;
        let part = core::slice::from_raw_parts(
            text.add(start as usize).cast(),
            (end - start).max(0) as usize,
        );
        // `^` matches only at the true start of the text, or of a line.
        let after_line =
            || (*regex).flags & libc::REG_NEWLINE != 0 && *text.add(start as usize - 1) == 10;
        if start > 0 {
            flags = flags & !libc::REG_NOTBOL | if after_line() { 0 } else { libc::REG_NOTBOL };
        }
        window = [part, b"\0"].concat();
        (text, shift) = (window.as_ptr().cast(), start);
    }
    let count = if (*regex).flags & libc::REG_NOSUB == 0 {
        count
    } else {
        0
    };
    let mut wide = alloc::vec![libc::regmatch_t { rm_so: -1, rm_eo: -1 }; count];
    let status = libc::regexec(
        regex.cast(),
        text,
        count,
        wide.as_mut_ptr(),
        flags & !START_END,
    );
    for (index, found) in wide.iter().enumerate().filter(|_| status == 0) {
        *matches.add(index) =
            [found.rm_so, found.rm_eo].map(|at| if at < 0 { -1 } else { at as c_int + shift });
    }
    status
}
