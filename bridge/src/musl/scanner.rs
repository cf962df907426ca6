//! What `scanf` does. Where the input stops part of the way into a number, as in `100er` or `0x`,
//! glibc takes the number so far and musl fails.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ptr::null_mut;

use super::multibyte::{self, INCOMPLETE, INVALID, LONGEST};
use super::numbers::{strtod, strtof};
use super::printf_syntax::{Info, LONG, LONG_DOUBLE, length};
use super::unit::{Cursor, Unit};
use super::variadic::VaList;
use crate::errno::{fail, set_errno};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `%as` allocates, as `%ms` does.
    Gnu,
    C99,
    /// `%i` reads binary numbers.
    C23,
}

pub(super) trait Input {
    unsafe fn get(&mut self) -> Option<u32>;

    /// Receives the character that was read and not used, at the end.
    unsafe fn give_back(&mut self, _unit: u32) {}

    /// Gives `take` the narrow text that is at hand, and passes as many bytes as it returns.
    unsafe fn pass(&mut self, _take: &mut dyn FnMut(&[u8]) -> usize) {}
}

enum Stop {
    Mismatch,
    EndOfInput,
}

use Stop::{EndOfInput, Mismatch};

struct Scanner<'a> {
    input: &'a mut dyn Input,
    is_wide: bool,
    /// The next character, once it has been looked at.
    next: Option<Option<u32>>,
    used: usize,
    /// How many more characters the current field may have.
    width: usize,
    assigned: c_int,
}

/// Returns what `scanf` does.
pub(super) unsafe fn scan<U: Unit>(
    input: &mut dyn Input,
    format: *const U,
    dialect: Dialect,
    list: &mut VaList,
) -> c_int {
    if format.is_null() {
        return fail(libc::EINVAL, libc::EOF);
    }
    let mut scanner = Scanner {
        input,
        is_wide: U::IS_WIDE,
        next: None,
        used: 0,
        width: 0,
        assigned: 0,
    };
    let outcome = scanner.follow(Cursor(U::string(format)), dialect, list);
    if let Some(Some(unit)) = scanner.next {
        scanner.input.give_back(unit);
    }
    match outcome {
        Err(EndOfInput) if scanner.assigned == 0 => libc::EOF,
        _ => scanner.assigned,
    }
}

fn is_space(unit: u32, is_wide: bool) -> bool {
    unsafe extern "C" {
        safe fn iswspace(unit: u32) -> c_int;
    }
    matches!(unit.byte(), b' ' | b'\t'..=b'\r')
        || is_wide && multibyte::is_utf8() && iswspace(unit) != 0
}

impl Scanner<'_> {
    unsafe fn peek(&mut self) -> Option<u32> {
        *self.next.get_or_insert_with(|| self.input.get())
    }

    /// Takes the next character of the field, if there is one and it is wanted.
    unsafe fn take(&mut self, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        self.width.checked_sub(1)?;
        let unit = self.peek().filter(|&unit| is_wanted(unit))?;
        (self.next, self.used, self.width) = (None, self.used + 1, self.width - 1);
        Some(unit)
    }

    /// Takes one of `symbols`, in either case, and gives it in lower case.
    unsafe fn take_any(&mut self, symbols: &[u8]) -> Option<u8> {
        let lower = |unit: u32| unit.byte().to_ascii_lowercase();
        self.take(|unit| symbols.contains(&lower(unit))).map(lower)
    }

    unsafe fn take_word(&mut self, word: &[u8]) -> Result<(), Stop> {
        let is_there = word
            .iter()
            .all(|&letter| self.take_any(&[letter]).is_some());
        if is_there { Ok(()) } else { Err(Mismatch) }
    }

    unsafe fn skip_spaces(&mut self) {
        let is_wide = self.is_wide;
        while self.take(|unit| is_space(unit, is_wide)).is_some() {}
    }

    unsafe fn literal(&mut self, wanted: u32) -> Result<(), Stop> {
        self.peek().ok_or(EndOfInput)?;
        self.take(|unit| unit == wanted).map(drop).ok_or(Mismatch)
    }

    unsafe fn follow<U: Unit>(
        &mut self,
        mut format: Cursor<U>,
        dialect: Dialect,
        list: &mut VaList,
    ) -> Result<(), Stop> {
        let whole_list = *list;
        while let &[unit] = format.take(1) {
            self.width = usize::MAX;
            if is_space(unit.into(), U::IS_WIDE) {
                self.skip_spaces();
                continue;
            } else if unit.byte() != b'%' {
                self.literal(unit.into())?;
                continue;
            }
            let position = format.position();
            let is_skipped = format
                .take_while(|byte| b"*'I".contains(&byte))
                .contains(&b'*'.into());
            let width = format
                .number()
                .filter(|&width| width != 0)
                .map(|width| width as usize);
            let is_old = dialect == Dialect::Gnu && b"sS[".contains(&format.at(1));
            let allocates = format.eat(b"m") || is_old && format.eat(b"a");
            let mut info = Info::new();
            info.flags = length(&mut format);
            let letter = format.take(1).first().ok_or(Mismatch)?.byte();
            if !b"cC[n".contains(&letter) {
                self.skip_spaces();
            }
            if letter == b'%' {
                self.literal(b'%'.into())?;
                continue;
            }
            let to = match position {
                _ if is_skipped => 0,
                Some(index) => {
                    let mut list = whole_list;
                    (0..=index).fold(0, |_, _| list.integer())
                }
                None => list.integer(),
            } as *mut u8;
            let store = |value: u64, size| {
                if !is_skipped {
                    to.copy_from(value.to_le_bytes().as_ptr(), size);
                }
            };
            if letter == b'n' {
                store(self.used as u64, info.integer_size());
                continue;
            }
            if !is_skipped && to.is_null() {
                return Err(Mismatch);
            } else if allocates && b"cCsS[".contains(&letter) {
                store(0, size_of::<usize>());
            }
            self.peek().ok_or(EndOfInput)?;
            self.width = width.unwrap_or(if b"cC".contains(&letter) {
                1
            } else {
                usize::MAX
            });
            let is_wide = info.has(LONG | LONG_DOUBLE) || letter.is_ascii_uppercase();
            let text = Text {
                to,
                allocates,
                is_wide,
                len: 0,
                capacity: 0,
            };
            match letter {
                b'p' => store(self.integer(letter, dialect)?, 8),
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' => {
                    store(self.integer(letter, dialect)?, info.integer_size());
                }
                b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' => self.float(&info, to)?,
                b'c' | b'C' => self.text(text, false, |_| true)?,
                b's' | b'S' => self.text(text, true, |unit| !is_space(unit, U::IS_WIDE))?,
                b'[' => {
                    let is_negated = format.eat(b"^");
                    // A bracket that comes first is a member.
                    let end = format.0.iter().skip(1).position(|unit| unit.byte() == b']');
                    let set = format.take(end.ok_or(Mismatch)? + 1);
                    format.take(1);
                    self.text(text, true, |unit| is_in_set(set, unit) != is_negated)?;
                }
                _ => return Err(Mismatch),
            }
            self.assigned += c_int::from(!is_skipped);
        }
        Ok(())
    }

    unsafe fn integer(&mut self, letter: u8, dialect: Dialect) -> Result<u64, Stop> {
        if letter == b'p' && self.peek() == Some(b'('.into()) {
            return self.take_word(b"(nil)").map(|()| 0);
        }
        let is_negative = self.take_any(b"+-") == Some(b'-');
        let mut has_digits = self.take_any(b"0").is_some();
        let prefixes: &[u8] = match letter {
            _ if !has_digits => b"",
            b'i' if dialect == Dialect::C23 => b"xb",
            b'i' | b'x' | b'X' | b'p' => b"x",
            b'b' => b"b",
            _ => b"",
        };
        let base = match self.take_any(prefixes).unwrap_or(letter) {
            b'x' | b'X' | b'p' => 16,
            b'b' => 2,
            b'o' => 8,
            b'i' if has_digits => 8,
            _ => 10,
        };
        let digit = |unit: u32| char::from(unit.byte()).to_digit(base);
        let mut magnitude = 0;
        while let Some(value) = self.take(|unit| digit(unit).is_some()).and_then(digit) {
            magnitude = (magnitude * i128::from(base) + i128::from(value)).min(1 << 64);
            has_digits = true;
        }
        let value = if is_negative { -magnitude } else { magnitude };
        // The limits are those of `strtol` and `strtoul`, whatever the size of the destination.
        match letter {
            _ if !has_digits => Err(Mismatch),
            b'd' | b'i' => Ok(i64::try_from(value).unwrap_or_else(|_| {
                fail(libc::ERANGE, if is_negative { i64::MIN } else { i64::MAX })
            }) as u64),
            _ if magnitude > u64::MAX.into() => Ok(fail(libc::ERANGE, u64::MAX)),
            _ => Ok(value as u64),
        }
    }

    /// Collects a number's text, and converts it.
    unsafe fn float(&mut self, info: &Info, to: *mut u8) -> Result<(), Stop> {
        let mut text: Vec<u8> = self.take_any(b"+-").into_iter().collect();
        if self.take_any(b"n").is_some() {
            self.take_word(b"an")?;
            text.extend(b"nan");
        } else if self.take_any(b"i").is_some() {
            self.take_word(b"nf")?;
            if self.take_any(b"i").is_some() {
                self.take_word(b"nity")?;
            }
            text.extend(b"inf");
        } else {
            self.finite(&mut text)?;
        }
        text.push(0);
        let start = text.as_ptr();
        match () {
            _ if to.is_null() => {}
            _ if info.has(LONG_DOUBLE) => super::float::parse_long_double(start, to),
            _ if info.has(LONG) => to.cast::<f64>().write_unaligned(strtod(start, null_mut())),
            _ => to.cast::<f32>().write_unaligned(strtof(start, null_mut())),
        }
        Ok(())
    }

    /// Appends the longest start of the input that is a number, having read past it as glibc does.
    unsafe fn finite(&mut self, text: &mut Vec<u8>) -> Result<(), Stop> {
        const DECIMAL: &[u8] = b"0123456789";
        let run = |scanner: &mut Self, text: &mut Vec<u8>, symbols: &[u8]| {
            let before = text.len();
            text.extend(core::iter::from_fn(|| scanner.take_any(symbols)));
            text.len() > before
        };
        let mut has_digits = self.take_any(b"0").is_some();
        text.push(b'0');
        let (mut digits, mut mark) = (DECIMAL, b'e');
        if has_digits && self.take_any(b"x").is_some() {
            text.extend(b"x0");
            (has_digits, digits, mark) = (false, b"0123456789abcdef", b'p');
        }
        has_digits |= run(self, text, digits);
        let has_point = self.take_any(b".").is_some();
        if has_point {
            text.push(b'.');
            has_digits |= run(self, text, digits);
        }
        if has_digits && self.take_any(&[mark]).is_some() {
            text.push(mark);
            text.extend(self.take_any(b"+-"));
            text.push(b'0');
            run(self, text, DECIMAL);
        }
        if has_digits || has_point && mark == b'p' {
            Ok(())
        } else {
            Err(Mismatch)
        }
    }

    unsafe fn text(
        &mut self,
        mut text: Text,
        is_terminated: bool,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Result<(), Stop> {
        let (start, mut wanted) = (self.used, None);
        let mut read = || {
            while let Some(unit) = self.take(&is_wanted) {
                match (self.is_wide, text.is_wide) {
                    (false, true) => text.push(self.decode(unit)?)?,
                    (true, false) => {
                        let mut room = [0; LONGEST];
                        let bytes = multibyte::encode(unit, &mut room).ok_or(EndOfInput)?;
                        bytes.iter().try_for_each(|&byte| text.push(byte.into()))?;
                    }
                    // A field this long repays a table of the wanted bytes.
                    (false, false) if self.used - start > 256 => {
                        text.push(unit)?;
                        let table = || core::array::from_fn(|byte| is_wanted(byte as u32));
                        self.take_run(wanted.get_or_insert_with(table), &mut text)?;
                    }
                    _ => text.push(unit)?,
                }
            }
            match is_terminated {
                _ if self.used == start => Err(Mismatch),
                true => text.push(0),
                false => Ok(()),
            }
        };
        read().inspect_err(|_| text.discard())
    }

    unsafe fn take_run(&mut self, wanted: &[bool; 256], text: &mut Text) -> Result<(), Stop> {
        let mut outcome = Ok(());
        self.input.pass(&mut |bytes| {
            let field = &bytes[..bytes.len().min(self.width)];
            let count = field
                .iter()
                .take_while(|&&it| wanted[usize::from(it)])
                .count();
            if !text.to.is_null() {
                outcome = field[..count]
                    .iter()
                    .try_for_each(|&byte| text.push(byte.into()));
            }
            (self.used, self.width) = (self.used + count, self.width - count);
            count
        });
        outcome
    }

    /// The character that begins with the byte `first`. Its other bytes do not count in the width.
    unsafe fn decode(&mut self, first: u32) -> Result<u32, Stop> {
        let (mut byte, mut unit, mut state) = (first as u8, 0, [0; 2]);
        loop {
            match multibyte::mbrtowc(&mut unit, &byte, 1, &mut state) {
                INVALID => return Err(Mismatch),
                INCOMPLETE => self.width = self.width.saturating_add(1),
                _ => return Ok(unit),
            }
            byte = self
                .take(|_| true)
                .ok_or_else(|| fail(libc::EILSEQ, Mismatch))? as u8;
        }
    }
}

/// `set` is what stands between the brackets of `%[`.
fn is_in_set<U: Unit>(set: &[U], unit: u32) -> bool {
    let member = |index: usize| set.get(index).map(|&it| it.into());
    (0..set.len()).any(
        |index| match (member(index.wrapping_sub(1)), member(index + 1)) {
            (Some(low), Some(high)) if set[index].byte() == b'-' && low <= high => {
                (low..=high).contains(&unit)
            }
            _ => member(index) == Some(unit),
        },
    )
}

/// The destination of `%c`, `%s` or `%[`. It is null if the field is skipped.
struct Text {
    to: *mut u8,
    /// Whether `to` is the place for a pointer to a new block.
    allocates: bool,
    is_wide: bool,
    len: usize,
    capacity: usize,
}

impl Text {
    unsafe fn push(&mut self, unit: u32) -> Result<(), Stop> {
        let (size, block) = (if self.is_wide { 4 } else { 1 }, self.to.cast::<*mut u8>());
        if self.to.is_null() {
            return Ok(());
        }
        if self.allocates && self.len == self.capacity {
            self.capacity = (self.len * 2).max(64);
            let grown = libc::realloc((*block).cast(), self.capacity);
            if grown.is_null() {
                set_errno(libc::ENOMEM);
                return Err(EndOfInput);
            }
            *block = grown.cast();
        }
        let start = if self.allocates { *block } else { self.to };
        start
            .add(self.len)
            .copy_from(unit.to_le_bytes().as_ptr(), size);
        self.len += size;
        Ok(())
    }

    unsafe fn discard(&mut self) {
        if self.allocates && !self.to.is_null() {
            libc::free(self.to.cast::<*mut libc::c_void>().replace(null_mut()));
        }
    }
}
