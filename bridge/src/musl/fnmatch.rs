//! Shell patterns, with the Korn shell's groups. The time is at most polynomial in the lengths.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};

use super::unit::{Cursor, Unit};
use crate::c_text::bytes;

exports! { fnmatch }

const PATHNAME: c_int = 1;
pub(super) const NO_ESCAPE: c_int = 2;
pub(super) const PERIOD: c_int = 4;
const LEADING_DIRECTORY: c_int = 8;
const FOLD_CASE: c_int = 16;
const EXTENDED: c_int = 32;

unsafe extern "C" {
    safe fn towlower(unit: u32) -> u32;
    safe fn iswctype(unit: u32, class: usize) -> c_int;
    fn wctype(name: *const u8) -> usize;
}

enum Member {
    Range(u32, u32),
    Class(usize),
}

enum Part {
    Literal(u32),
    Any,
    Star,
    /// Whether it is negated, and its members.
    Set(bool, Vec<Member>),
    /// One of `?*+@!`, and the alternatives.
    Group(u8, Vec<Vec<Part>>),
}

/// Why a pattern, or a bracket in it, is none.
enum Fault {
    Unclosed,
    Invalid,
}

/// Reads a character that a backslash may quote.
fn literal(rest: &mut Cursor<u32>, flags: c_int) -> Option<u32> {
    if flags & NO_ESCAPE == 0 {
        rest.eat(b"\\");
    }
    rest.take(1).first().copied()
}

/// Reads a character, `[.c.]` or `[=c=]`.
fn set_character(rest: &mut Cursor<u32>, flags: c_int) -> Result<u32, Fault> {
    let mark = rest.at(1);
    if rest.at(0) == b'[' && b".=".contains(&mark) && [rest.at(3), rest.at(4)] == [mark, b']'] {
        return Ok(rest.take(5)[2]);
    }
    if rest.starts_with(b"[.") {
        Err(Fault::Invalid)
    } else {
        literal(rest, flags).ok_or(Fault::Unclosed)
    }
}

fn class(rest: &mut Cursor<u32>) -> Option<Result<Member, Fault>> {
    let mut ahead = Cursor(rest.0);
    let name = ahead
        .eat(b"[:")
        .then(|| ahead.take_while(|byte| byte.is_ascii_lowercase()))?;
    ahead.eat(b":]").then(|| rest.0 = ahead.0)?;
    let name: Vec<u8> = name.iter().map(|unit| unit.byte()).chain([0]).collect();
    // SAFETY: the name is terminated.
    let class = unsafe { wctype(name.as_ptr()) };
    Some(if class == 0 {
        Err(Fault::Invalid)
    } else {
        Ok(Member::Class(class))
    })
}

/// Reads what follows an opening bracket.
fn set(rest: &mut Cursor<u32>, flags: c_int) -> Result<Part, Fault> {
    let (is_negated, mut members) = (rest.eat(b"!") || rest.eat(b"^"), Vec::new());
    while members.is_empty() || !rest.eat(b"]") {
        members.push(class(rest).unwrap_or_else(|| {
            let low = set_character(rest, flags)?;
            let is_range = !b"]\0".contains(&rest.at(1)) && rest.eat(b"-");
            Ok(Member::Range(
                low,
                if is_range {
                    set_character(rest, flags)?
                } else {
                    low
                },
            ))
        })?);
    }
    Ok(Part::Set(is_negated, members))
}

/// Reads up to the end, or in a group up to the end of an alternative.
fn sequence(rest: &mut Cursor<u32>, flags: c_int, depth: usize) -> Result<Vec<Part>, Fault> {
    const DEEPEST: usize = 64;
    let mut parts = Vec::new();
    while !rest.0.is_empty() && (depth == 0 || !b"|)".contains(&rest.at(0))) {
        let (kind, mut ahead) = (rest.at(0), Cursor(&rest.0[1..]));
        let is_group = flags & EXTENDED != 0 && b"?*+@!".contains(&kind) && ahead.eat(b"(");
        let compound = match kind {
            _ if is_group && depth == DEEPEST => Err(Fault::Invalid),
            _ if is_group => group(kind, &mut ahead, flags, depth + 1),
            b'[' => set(&mut ahead, flags),
            _ => Err(Fault::Unclosed),
        };
        parts.push(match compound {
            Ok(part) => {
                rest.0 = ahead.0;
                part
            }
            // Then the enclosing group is unclosed too, and reading this again would be wasted.
            Err(Fault::Unclosed) if is_group && depth != 0 => return Err(Fault::Unclosed),
            Err(Fault::Unclosed) if rest.eat(b"*") => Part::Star,
            Err(Fault::Unclosed) if rest.eat(b"?") => Part::Any,
            Err(Fault::Unclosed) => Part::Literal(literal(rest, flags).ok_or(Fault::Invalid)?),
            Err(fault) => return Err(fault),
        });
    }
    Ok(parts)
}

fn group(kind: u8, rest: &mut Cursor<u32>, flags: c_int, depth: usize) -> Result<Part, Fault> {
    let mut alternatives = Vec::new();
    while alternatives.is_empty() || rest.eat(b"|") {
        alternatives.push(sequence(rest, flags, depth)?);
    }
    rest.eat(b")")
        .then_some(Part::Group(kind, alternatives))
        .ok_or(Fault::Unclosed)
}

/// Places in the text, in order.
type Places = Vec<usize>;

struct Subject {
    text: Vec<u32>,
    flags: c_int,
}

impl Subject {
    fn is_separator(&self, at: usize) -> bool {
        self.flags & PATHNAME != 0 && self.text.get(at) == Some(&b'/'.into())
    }

    fn is_hidden(&self, at: usize) -> bool {
        let is_first = at == 0 || self.is_separator(at - 1);
        self.flags & PERIOD != 0 && is_first && self.text.get(at) == Some(&b'.'.into())
    }

    /// Whether a wildcard can match there.
    fn is_open(&self, at: usize) -> bool {
        at < self.text.len() && !self.is_separator(at) && !self.is_hidden(at)
    }

    fn fold(&self, unit: u32) -> u32 {
        let has_case = unit < 0x80 || super::multibyte::is_utf8();
        if self.flags & FOLD_CASE != 0 && has_case {
            towlower(unit)
        } else {
            unit
        }
    }

    fn is_member(&self, member: &Member, unit: u32) -> bool {
        match *member {
            Member::Range(low, high) => {
                (self.fold(low)..=self.fold(high)).contains(&self.fold(unit))
            }
            Member::Class(class) => {
                (unit < 0x80 || super::multibyte::is_utf8()) && iswctype(unit, class) != 0
            }
        }
    }

    /// Where a run of any characters can end.
    fn runs(&self, starts: &[usize]) -> Places {
        let mut ends = Places::new();
        for &start in starts.iter().filter(|&&start| !self.is_hidden(start)) {
            if ends.last().is_none_or(|&last| last < start) {
                ends.extend(start..=start + (start..).take_while(|&at| self.is_open(at)).count());
            }
        }
        ends
    }

    fn after_group(&self, kind: u8, alternatives: &[Vec<Part>], starts: Places) -> BTreeSet<usize> {
        let once = |starts: &[usize]| -> BTreeSet<usize> {
            alternatives
                .iter()
                .flat_map(|parts| self.after(parts, starts.to_vec()))
                .collect()
        };
        if kind == b'!' {
            let others = |&start: &usize| {
                let matched = once(&[start]);
                self.runs(&[start])
                    .into_iter()
                    .filter(move |end| !matched.contains(end))
            };
            return starts.iter().flat_map(others).collect();
        }
        let mut ends = once(&starts);
        let mut new: Places = ends.iter().copied().collect();
        while b"*+".contains(&kind) && !new.is_empty() {
            new = once(&new)
                .into_iter()
                .filter(|&end| ends.insert(end))
                .collect();
        }
        ends.extend(starts.into_iter().filter(|_| b"*?".contains(&kind)));
        ends
    }

    /// Where a match of `parts` that begins at one of `places` can end.
    fn after(&self, parts: &[Part], mut places: Places) -> Places {
        for part in parts {
            match part {
                _ if places.is_empty() => break,
                Part::Star => places = self.runs(&places),
                Part::Group(kind, choices) => {
                    places = self
                        .after_group(*kind, choices, places)
                        .into_iter()
                        .collect()
                }
                _ => places.retain_mut(|place| {
                    let at = core::mem::replace(place, *place + 1);
                    self.text.get(at).is_some_and(|&unit| match part {
                        Part::Literal(wanted) => self.fold(*wanted) == self.fold(unit),
                        Part::Set(is_negated, members) => {
                            self.is_open(at)
                                && members.iter().any(|it| self.is_member(it, unit)) != *is_negated
                        }
                        _ => self.is_open(at),
                    })
                }),
            }
        }
        places
    }
}

/// Text that is not valid in the locale is matched byte by byte.
pub(super) fn matches(pattern: &[u8], text: &[u8], flags: c_int) -> bool {
    let both = [pattern, text];
    let [pattern, text]: [Vec<u32>; 2] = match both.map(core::str::from_utf8) {
        [Ok(pattern), Ok(text)] if super::multibyte::is_utf8() => {
            [pattern, text].map(|it| it.chars().map(u32::from).collect())
        }
        _ => both.map(|it| it.iter().map(|&byte| byte.into()).collect()),
    };
    let subject = Subject { text, flags };
    let is_end = |&at: &usize| match subject.text.get(at) {
        Some(&unit) => flags & LEADING_DIRECTORY != 0 && unit == b'/'.into(),
        None => true,
    };
    sequence(&mut Cursor(&pattern), flags, 0)
        .is_ok_and(|parts| subject.after(&parts, alloc::vec![0]).iter().any(is_end))
}

unsafe extern "C" fn fnmatch(pattern: *const c_char, text: *const c_char, flags: c_int) -> c_int {
    if matches(bytes(pattern), bytes(text), flags) {
        0
    } else {
        libc::FNM_NOMATCH
    }
}
