//! Splits a command line into options and operands, as GNU's `getopt_long` does. musl's has
//! global state, which a parser may be using.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_uint};
use core::ops::Range;
use core::ptr::null_mut;

use super::{ARG_OPTIONAL, Choice, IN_ORDER, LONG_ONLY, NO_ARGS, Text};
use crate::c_text::bytes;

/// One way to write an option.
pub(super) struct Spelling<'a> {
    pub(super) choice: &'a Choice,
    /// The option of which `choice` may be an alias.
    pub(super) main: &'a Choice,
    /// The index of the parser that it belongs to.
    pub(super) owner: usize,
}

impl Spelling<'_> {
    pub(super) fn key(&self) -> c_int {
        match self.choice.key {
            0 => self.main.key,
            key => key,
        }
    }

    fn name(&self) -> &'static [u8] {
        self.choice.name.get().unwrap_or_default()
    }

    fn takes_argument(&self) -> bool {
        self.main.argument != Text::NONE
    }

    fn needs_argument(&self) -> bool {
        self.takes_argument() && !self.main.has(ARG_OPTIONAL)
    }
}

pub(super) enum Item<'a> {
    Option {
        spelling: &'a Spelling<'a>,
        argument: *mut c_char,
        is_long: bool,
    },
    /// The word before the next one.
    Operand,
    /// Only operands are left.
    End,
    Mistake(Vec<u8>),
}

pub(super) struct Scanner<'a> {
    spellings: &'a [Spelling<'a>],
    flags: c_uint,
    /// Operands that were passed over. They move behind the options that follow them.
    deferred: Range<usize>,
    /// How much of the next word has been read, if it holds several letters.
    letters_read: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(spellings: &'a [Spelling<'a>], mut flags: c_uint) -> Scanner<'a> {
        if std::env::var_os("POSIXLY_CORRECT").is_some() {
            flags |= NO_ARGS;
        }
        Scanner {
            spellings,
            flags,
            deferred: 0..0,
            letters_read: 0,
        }
    }

    /// Reads from `words[*next]` on.
    pub(super) unsafe fn scan(&mut self, words: &mut [*mut c_char], next: &mut usize) -> Item<'a> {
        if self.letters_read > 0 && *next < words.len() {
            return self.letter(words, next);
        }
        // Zero, as for `getopt`, starts again after the program's name.
        *next = (*next).max(1).min(words.len());
        let is_operand = |word: *mut c_char| !matches!(bytes(word), [b'-', _, ..]);
        self.move_deferred(words, *next);
        if self.flags & (IN_ORDER | NO_ARGS) == 0 {
            *next += words[*next..]
                .iter()
                .take_while(|&&it| is_operand(it))
                .count();
            self.deferred.end = *next;
        }
        let word = words.get(*next).map(|&word| bytes(word));
        if matches!(word, None | Some(b"--")) {
            self.move_deferred(words, *next + usize::from(word.is_some()));
            *next = core::mem::take(&mut self.deferred).start;
            return Item::End;
        }
        match word.unwrap_or_default() {
            [b'-', b'-', text @ ..] => self.name("--", text, words, next),
            [b'-', text @ ..] if !text.is_empty() => {
                let is_letter = self.with_letter(text[0]).is_some();
                let is_name = || text.len() > 1 && !self.with_prefix(text).is_empty();
                if self.flags & LONG_ONLY != 0 && (!is_letter || is_name()) {
                    return self.name("-", text, words, next);
                }
                self.letters_read = 1;
                self.letter(words, next)
            }
            _ if self.flags & IN_ORDER == 0 => Item::End,
            _ => {
                *next += 1;
                Item::Operand
            }
        }
    }

    /// Makes the deferred operands end at `end`.
    fn move_deferred(&mut self, words: &mut [*mut c_char], end: usize) {
        let Range { start, end: last } = self.deferred;
        let len = last.min(end).saturating_sub(start);
        if len > 0 {
            words[start..end].rotate_left(len);
        }
        self.deferred = end - len..end;
    }

    fn with_letter(&self, letter: u8) -> Option<&'a Spelling<'a>> {
        self.spellings
            .iter()
            .find(|it| it.choice.letter() == Some(letter))
    }

    /// The options that `name[=value]` may stand for.
    fn with_prefix(&self, text: &[u8]) -> Vec<&'a Spelling<'a>> {
        let name = text.split(|&byte| byte == b'=').next().unwrap_or_default();
        let named = self
            .spellings
            .iter()
            .filter(|it| it.choice.name != Text::NONE);
        if let Some(exact) = named.clone().find(|it| it.name() == name) {
            return alloc::vec![exact];
        }
        let mut found: Vec<&Spelling<'_>> = Vec::new();
        for candidate in named.filter(|it| it.name().starts_with(name)) {
            let is_alias = found.first().is_some_and(|first| {
                (first.owner, first.key()) == (candidate.owner, candidate.key())
            });
            let is_shadowed = found.iter().any(|it| it.name() == candidate.name());
            if !is_shadowed && (!is_alias || self.flags & LONG_ONLY != 0) {
                found.push(candidate);
            }
        }
        found
    }

    unsafe fn letter(&mut self, words: &[*mut c_char], next: &mut usize) -> Item<'a> {
        let rest = words[*next].add(self.letters_read + 1);
        let letter = *rest.sub(1).cast::<u8>();
        let spelling = self.with_letter(letter);
        let is_attached = *rest != 0 && spelling.is_some_and(Spelling::takes_argument);
        self.letters_read += 1;
        if *rest == 0 || is_attached {
            (self.letters_read, *next) = (0, *next + 1);
        }
        let mistake =
            |what: &str| Item::Mistake([what.as_bytes(), b" -- '", &[letter], b"'"].concat());
        match spelling {
            None => mistake("invalid option"),
            Some(spelling) => complete(spelling, is_attached.then_some(rest), false, words, next)
                .unwrap_or_else(|| mistake("option requires an argument")),
        }
    }

    fn name(&self, dashes: &str, text: &[u8], words: &[*mut c_char], next: &mut usize) -> Item<'a> {
        let after = text.iter().position(|&byte| byte == b'=');
        let attached = after.map(|index| words[*next].wrapping_add(dashes.len() + index + 1));
        *next += 1;
        let quote = |name: &[u8]| [b" '", dashes.as_bytes(), name, b"'"].concat();
        let mistake =
            |name, what: &[u8]| Item::Mistake([b"option", &quote(name)[..], what].concat());
        match self.with_prefix(text)[..] {
            [] => Item::Mistake([b"unrecognized option", &quote(text)[..]].concat()),
            [only] if attached.is_some() && !only.takes_argument() => {
                mistake(only.name(), b" doesn't allow an argument")
            }
            [only] => complete(only, attached, true, words, next)
                .unwrap_or_else(|| mistake(only.name(), b" requires an argument")),
            ref several => {
                let mut what = b" is ambiguous; possibilities:".to_vec();
                what.extend(several.iter().flat_map(|it| quote(it.name())));
                mistake(text, &what)
            }
        }
    }
}

/// An option with its argument. `None` if it needs the next word and there is none.
fn complete<'a>(
    spelling: &'a Spelling<'a>,
    attached: Option<*mut c_char>,
    is_long: bool,
    words: &[*mut c_char],
    next: &mut usize,
) -> Option<Item<'a>> {
    let mut argument = attached.unwrap_or(null_mut());
    if attached.is_none() && spelling.needs_argument() {
        argument = *words.get(*next)?;
        *next += 1;
    }
    Some(Item::Option {
        spelling,
        argument,
        is_long,
    })
}
