//! GNU's `getopt`. musl's moves operands at another moment, leaves `optarg` and `optopt` otherwise,
//! lacks `-W`, and has other messages.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ops::Range;
use core::ptr::null;

use super::messages::complain;
use crate::c_text::bytes;

exports! { getopt __posix_getopt getopt_long getopt_long_only }

unsafe extern "C" {
    // SAFETY: these are C's own variables, and callers of `getopt` must not race.
    static mut optarg: *const c_char;
    static mut optind: c_int;
    static mut optopt: c_int;
    static opterr: c_int;
}

/// `struct option`.
#[repr(C)]
struct Long {
    name: *const c_char,
    argument: c_int,
    flag: *mut c_int,
    value: c_int,
}

const NO_ARGUMENT: c_int = 0;
const REQUIRED_ARGUMENT: c_int = 1;
const UNKNOWN: c_int = b'?' as c_int;

#[derive(Clone, Copy, PartialEq)]
enum Operands {
    EndOptions,
    MoveToEnd,
    /// Each is returned as the argument of option 1.
    Return,
}

/// What one call leaves for the next.
struct Progress {
    operands: Operands,
    /// The rest of a word of short options.
    letters: &'static [u8],
    /// The operands that have been passed over.
    skipped: Range<usize>,
}

// SAFETY: callers of `getopt` must not race.
static mut PROGRESS: Option<Progress> = None;

struct Parser<'a> {
    words: &'a mut [*const c_char],
    next: usize,
    progress: &'a mut Progress,
    shorts: &'a [u8],
    longs: Option<&'a [Long]>,
    long_index: *mut c_int,
    /// Whether a long option may have one dash.
    is_long_only: bool,
}

impl Parser<'_> {
    unsafe fn word(&self, index: usize) -> Option<&'static [u8]> {
        self.words
            .get(index)
            .filter(|word| !word.is_null())
            .map(|&word| bytes(word))
    }

    unsafe fn take_argument(&mut self) -> bool {
        let Some(word) = self.word(self.next) else {
            return false;
        };
        (optarg, self.next) = (word.as_ptr().cast(), self.next + 1);
        true
    }

    unsafe fn refuse(&self, option: c_int, message: &[&[u8]]) -> c_int {
        if opterr != 0 && !self.shorts.starts_with(b":") {
            let line = [
                self.word(0).unwrap_or_default(),
                b": ",
                &message.concat(),
                b"\n",
            ];
            super::cancel::uncancellable(|| complain(&line));
        }
        optopt = option;
        UNKNOWN
    }

    unsafe fn lacks_argument(&self, option: c_int, message: &[&[u8]]) -> c_int {
        self.refuse(option, message);
        if self.shorts.starts_with(b":") {
            b':'.into()
        } else {
            UNKNOWN
        }
    }

    /// Moves the options that have been read in front of the operands that were passed over.
    fn gather_operands(&mut self) {
        let Range { start, end } = self.progress.skipped;
        let (start, end) = (start.min(self.next), end.min(self.next));
        if start != end && end != self.next {
            self.words[start..self.next].rotate_left(end - start);
        }
        self.progress.skipped = self.next - (end - start)..self.next;
    }

    /// Goes to the next word that is an option, or gives the result if there is none.
    unsafe fn find_option(&mut self) -> Result<&'static [u8], c_int> {
        let is_operand = |word: &[u8]| !matches!(word, [b'-', _, ..]);
        self.gather_operands();
        if self.progress.operands == Operands::MoveToEnd {
            while self.word(self.next).is_some_and(is_operand) {
                self.next += 1;
            }
            self.progress.skipped.end = self.next;
        }
        match self.word(self.next) {
            Some(b"--") => {
                self.next += 1;
                self.gather_operands();
            }
            Some(word) if !is_operand(word) => return Ok(word),
            Some(_) if self.progress.operands == Operands::Return => {
                return Err(self.take_argument().into());
            }
            _ => {}
        }
        self.next = self.progress.skipped.start;
        self.progress.skipped.end = self.words.len().max(self.next);
        Err(-1)
    }

    unsafe fn option(&mut self) -> c_int {
        if self.progress.letters.is_empty() {
            let word = match self.find_option() {
                Ok(word) => word,
                Err(result) => return result,
            };
            let may_be_short = word[1] != b'-' && self.shorts.contains(&word[1]);
            let is_long = word[1] == b'-' || self.is_long_only && (word.len() > 2 || !may_be_short);
            let (dashes, text) = word.split_at(if word[1] == b'-' { 2 } else { 1 });
            if is_long
                && self.longs.is_some()
                && !(may_be_short && self.candidates(text).is_empty())
            {
                self.next += 1;
                return self.long(dashes, text);
            }
            self.progress.letters = &word[1..];
        }
        self.short()
    }

    unsafe fn short(&mut self) -> c_int {
        let (letter, rest) = self.progress.letters.split_at(1);
        let code = c_int::from(letter[0] as c_char);
        self.progress.letters = rest;
        self.next += usize::from(rest.is_empty());
        let place = self
            .shorts
            .iter()
            .position(|it| *it == letter[0] && !b":;".contains(it));
        let Some(marks) = place.map(|place| &self.shorts[place + 1..]) else {
            return self.refuse(code, &[b"invalid option -- '", letter, b"'"]);
        };
        let is_long = letter == b"W" && marks.starts_with(b";") && self.longs.is_some();
        if !is_long && !marks.starts_with(b":") {
            return code;
        }
        self.progress.letters = b"";
        if !rest.is_empty() {
            (optarg, self.next) = (rest.as_ptr().cast(), self.next + 1);
        } else if !marks.starts_with(b"::") && !self.take_argument() {
            return self.lacks_argument(code, &[b"option requires an argument -- '", letter, b"'"]);
        }
        if !is_long {
            return code;
        }
        self.long(b"-W ", bytes((&raw mut optarg).replace(null())))
    }

    /// The places of the long options that `text`, which may hold an argument, could mean.
    unsafe fn candidates(&self, text: &[u8]) -> Vec<usize> {
        let (name, longs) = (
            text.split(|&byte| byte == b'=').next().unwrap_or(text),
            self.longs.unwrap_or_default(),
        );
        if let Some(exact) = longs.iter().position(|long| bytes(long.name) == name) {
            return alloc::vec![exact];
        }
        let mut found: Vec<usize> = (0..longs.len())
            .filter(|&it| bytes(longs[it].name).starts_with(name))
            .collect();
        // Two names for one option are no ambiguity.
        let meaning = |index: usize| (longs[index].argument, longs[index].flag, longs[index].value);
        if let Some(&first) = found.first().filter(|_| !self.is_long_only) {
            found.retain(|&index| index == first || meaning(index) != meaning(first));
        }
        found
    }

    unsafe fn long(&mut self, dashes: &[u8], text: &'static [u8]) -> c_int {
        let longs = self.longs.unwrap_or_default();
        let quoted = |name: &[u8]| [b" '", dashes, name, b"'"].concat();
        let index = match self.candidates(text)[..] {
            [] => return self.refuse(0, &[b"unrecognized option", &quoted(text)]),
            [index] => index,
            ref several => {
                let names: Vec<u8> = several
                    .iter()
                    .flat_map(|&it| quoted(bytes(longs[it].name)))
                    .collect();
                return self.refuse(
                    0,
                    &[
                        b"option",
                        &quoted(text),
                        b" is ambiguous; possibilities:",
                        &names,
                    ],
                );
            }
        };
        let (long, name) = (&longs[index], quoted(bytes(longs[index].name)));
        match text.iter().position(|&byte| byte == b'=') {
            Some(_) if long.argument == NO_ARGUMENT => {
                return self.refuse(
                    long.value,
                    &[b"option", &name, b" doesn't allow an argument"],
                );
            }
            Some(sign) => optarg = text.as_ptr().add(sign + 1).cast(),
            None if long.argument == REQUIRED_ARGUMENT && !self.take_argument() => {
                return self
                    .lacks_argument(long.value, &[b"option", &name, b" requires an argument"]);
            }
            None => {}
        }
        if let Some(to) = self.long_index.as_mut() {
            *to = index as c_int;
        }
        long.flag.as_mut().map_or(long.value, |flag| {
            *flag = long.value;
            0
        })
    }
}

/// How the function that was called differs from `getopt_long`.
#[derive(PartialEq)]
enum Style {
    Gnu,
    Posix,
    LongOnly,
}

unsafe fn parse(
    (count, words): (c_int, *mut *const c_char),
    shorts: *const c_char,
    (longs, long_index): (*const Long, *mut c_int),
    style: Style,
) -> c_int {
    if count < 1 {
        return -1;
    }
    let is_posix = || style == Style::Posix || !libc::getenv(c"POSIXLY_CORRECT".as_ptr()).is_null();
    let (operands, shorts) = match bytes(shorts) {
        [b'-', rest @ ..] => (Operands::Return, rest),
        [b'+', rest @ ..] => (Operands::EndOptions, rest),
        all if is_posix() => (Operands::EndOptions, all),
        all => (Operands::MoveToEnd, all),
    };
    let progress = (&raw mut PROGRESS).as_mut().unwrap_unchecked();
    // Zero asks for a new start.
    progress.take_if(|_| optind == 0);
    let next = optind.max(1) as usize;
    let known = (!longs.is_null()).then(|| {
        (0..)
            .take_while(|&it| !(*longs.add(it)).name.is_null())
            .count()
    });
    let mut parser = Parser {
        words: core::slice::from_raw_parts_mut(words, count as usize),
        next,
        progress: progress.get_or_insert(Progress {
            operands,
            letters: b"",
            skipped: next..next,
        }),
        shorts,
        longs: known.map(|count| core::slice::from_raw_parts(longs, count)),
        long_index,
        is_long_only: style == Style::LongOnly,
    };
    optarg = null();
    if next > count as usize {
        return -1;
    }
    let result = parser.option();
    optind = parser.next as c_int;
    result
}

unsafe extern "C" fn getopt(
    count: c_int,
    words: *mut *const c_char,
    shorts: *const c_char,
) -> c_int {
    getopt_long(count, words, shorts, null(), core::ptr::null_mut())
}

unsafe extern "C" fn __posix_getopt(
    count: c_int,
    words: *mut *const c_char,
    shorts: *const c_char,
) -> c_int {
    parse(
        (count, words),
        shorts,
        (null(), core::ptr::null_mut()),
        Style::Posix,
    )
}

unsafe extern "C" fn getopt_long(
    count: c_int,
    words: *mut *const c_char,
    shorts: *const c_char,
    longs: *const Long,
    index: *mut c_int,
) -> c_int {
    parse((count, words), shorts, (longs, index), Style::Gnu)
}

unsafe extern "C" fn getopt_long_only(
    count: c_int,
    words: *mut *const c_char,
    shorts: *const c_char,
    longs: *const Long,
    index: *mut c_int,
) -> c_int {
    parse((count, words), shorts, (longs, index), Style::LongOnly)
}
