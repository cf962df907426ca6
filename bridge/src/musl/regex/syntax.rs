//! glibc's syntax bits, its error codes, and the tokens of a pattern.

#![forbid(unsafe_code)]

use super::program::{Alphabet, Anchor};

pub(super) const ESCAPE_IN_LISTS: u64 = 1 << 0;
const ESCAPED_PLUS_AND_QUESTION: u64 = 1 << 1;
pub(super) const CLASSES: u64 = 1 << 2;
const ANCHORS_ANYWHERE: u64 = 1 << 3;
pub(super) const LEADING_REPEAT_IGNORED: u64 = 1 << 4;
pub(super) const LEADING_REPEAT_INVALID: u64 = 1 << 5;
pub(super) const DOT_MATCHES_NEWLINE: u64 = 1 << 6;
pub(super) const DOT_SKIPS_NUL: u64 = 1 << 7;
pub(super) const LISTS_SKIP_NEWLINE: u64 = 1 << 8;
const INTERVALS: u64 = 1 << 9;
const LIMITED_OPERATORS: u64 = 1 << 10;
const NEWLINE_SEPARATES: u64 = 1 << 11;
const PLAIN_BRACES: u64 = 1 << 12;
const PLAIN_PARENTHESES: u64 = 1 << 13;
const NO_BACK_REFERENCES: u64 = 1 << 14;
const PLAIN_BAR: u64 = 1 << 15;
pub(super) const NO_EMPTY_RANGES: u64 = 1 << 16;
pub(super) const STRAY_PARENTHESIS_IS_LITERAL: u64 = 1 << 17;
const NO_GNU_OPERATORS: u64 = 1 << 19;
pub(super) const BAD_INTERVAL_IS_LITERAL: u64 = 1 << 21;
pub(super) const IGNORE_CASE: u64 = 1 << 22;
pub(super) const STRICT_REPEATS: u64 = 1 << 24;
pub(super) const NO_GROUPS: u64 = 1 << 25;

const POSIX: u64 = CLASSES | DOT_MATCHES_NEWLINE | DOT_SKIPS_NUL | INTERVALS | NO_EMPTY_RANGES;
pub(super) const BASIC: u64 = POSIX | ESCAPED_PLUS_AND_QUESTION | STRICT_REPEATS;
pub(super) const EXTENDED: u64 = POSIX
    | ANCHORS_ANYWHERE
    | LEADING_REPEAT_IGNORED
    | LEADING_REPEAT_INVALID
    | PLAIN_BRACES
    | PLAIN_PARENTHESES
    | PLAIN_BAR
    | STRAY_PARENTHESIS_IS_LITERAL;

/// `reg_errcode_t`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Error {
    Pattern = 2,
    Collation,
    Class,
    TrailingBackslash,
    BackReference,
    Bracket,
    OpenParenthesis,
    Brace,
    Interval,
    Range,
    Memory,
    Repeat,
    Size = 15,
    CloseParenthesis,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    Literal,
    Dot,
    List,
    /// `\w` or `\s`, or in capitals their opposites.
    Shorthand,
    Anchor(Anchor),
    BackReference,
    Open,
    Close,
    Bar,
    /// `*`, `+` or `?`.
    Repeat,
    OpenInterval,
    CloseInterval,
    TrailingBackslash,
    End,
}

/// A place in a pattern. A copy looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) rest: &'a [u8],
    pub(super) syntax: u64,
    pub(super) alphabet: &'a Alphabet,
}

impl Reader<'_> {
    pub(super) fn has(&self, bit: u64) -> bool {
        self.syntax & bit != 0
    }

    pub(super) fn character(&mut self) -> Option<u32> {
        let (character, len) = self.alphabet.decode(self.rest)?;
        self.rest = &self.rest[len..];
        Some(character)
    }

    /// Passes `text` if it comes next.
    pub(super) fn skip(&mut self, text: &[u8]) -> bool {
        self.rest
            .strip_prefix(text)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    pub(super) fn peek(mut self) -> Token {
        self.token(false).0
    }

    /// The next token, with the character that stands for it.
    pub(super) fn token(&mut self, starts_branch: bool) -> (Token, u32) {
        let is_escaped = self.skip(b"\\");
        let Some(character) = self.character() else {
            return (
                if is_escaped {
                    Token::TrailingBackslash
                } else {
                    Token::End
                },
                0,
            );
        };
        let is_plain = |bit| self.has(bit) != is_escaped;
        let (is_full, is_gnu) = (!self.has(LIMITED_OPERATORS), !self.has(NO_GNU_OPERATORS));
        let token = match u8::try_from(character).unwrap_or(0) {
            b'(' if is_plain(PLAIN_PARENTHESES) => Token::Open,
            b')' if is_plain(PLAIN_PARENTHESES) => Token::Close,
            b'|' if is_full && is_plain(PLAIN_BAR) => Token::Bar,
            b'+' | b'?' if is_full && !is_plain(ESCAPED_PLUS_AND_QUESTION) => Token::Repeat,
            b'{' if self.has(INTERVALS) && is_plain(PLAIN_BRACES) => Token::OpenInterval,
            b'}' if self.has(INTERVALS) && is_plain(PLAIN_BRACES) => Token::CloseInterval,
            b'1'..=b'9' if is_escaped && !self.has(NO_BACK_REFERENCES) => Token::BackReference,
            letter if is_escaped && is_gnu => gnu_escape(letter),
            _ if is_escaped => Token::Literal,
            b'*' => Token::Repeat,
            b'.' => Token::Dot,
            b'[' => Token::List,
            b'\n' if self.has(NEWLINE_SEPARATES) => Token::Bar,
            b'^' if starts_branch || self.has(ANCHORS_ANYWHERE) => Token::Anchor(Anchor::LineStart),
            b'$' if self.has(ANCHORS_ANYWHERE) || self.ends_branch() => {
                Token::Anchor(Anchor::LineEnd)
            }
            _ => Token::Literal,
        };
        (token, character)
    }

    fn ends_branch(&self) -> bool {
        // The first test keeps a run of dollar signs from recursing.
        !self.rest.starts_with(b"$")
            && matches!(self.peek(), Token::End | Token::Bar | Token::Close)
    }
}

fn gnu_escape(letter: u8) -> Token {
    Token::Anchor(match letter {
        b'<' => Anchor::WordStart,
        b'>' => Anchor::WordEnd,
        b'b' => Anchor::WordEdge,
        b'B' => Anchor::NoWordEdge,
        b'`' => Anchor::TextStart,
        b'\'' => Anchor::TextEnd,
        b'w' | b'W' | b's' | b'S' => return Token::Shorthand,
        _ => return Token::Literal,
    })
}
