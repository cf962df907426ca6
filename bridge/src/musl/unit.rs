//! What lets one function serve both narrow and wide text.

use crate::c_text::{bytes, wide};

/// A byte, or a wide character.
pub(super) trait Unit: Copy + PartialEq + From<u8> + Into<u32> + 'static {
    const IS_WIDE: bool = size_of::<Self>() > 1;

    /// Keeps as much of `value` as fits.
    fn truncate(value: u32) -> Self;

    /// The string at `start`, without its terminator.
    unsafe fn string<'a>(start: *const Self) -> &'a [Self];

    /// For comparing with ASCII: a character beyond a byte is 255.
    fn byte(self) -> u8 {
        self.into().min(0xff) as u8
    }
}

impl Unit for u8 {
    fn truncate(value: u32) -> u8 {
        value as u8
    }

    unsafe fn string<'a>(start: *const u8) -> &'a [u8] {
        bytes(start.cast())
    }
}

impl Unit for u32 {
    fn truncate(value: u32) -> u32 {
        value
    }

    unsafe fn string<'a>(start: *const u32) -> &'a [u32] {
        core::slice::from_raw_parts(start, wide(start.cast()).len())
    }
}

/// The part of a format that is still to be read.
pub(super) struct Cursor<'a, U>(pub(super) &'a [U]);

impl<'a, U: Unit> Cursor<'a, U> {
    /// The character `index` places ahead, or zero after the end.
    pub(super) fn at(&self, index: usize) -> u8 {
        self.0.get(index).map_or(0, |unit| unit.byte())
    }

    pub(super) fn take(&mut self, count: usize) -> &'a [U] {
        let taken;
        (taken, self.0) = self.0.split_at(count.min(self.0.len()));
        taken
    }

    pub(super) fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [U] {
        self.take(self.0.iter().take_while(|it| is_wanted(it.byte())).count())
    }

    pub(super) fn starts_with(&self, prefix: &[u8]) -> bool {
        (0..prefix.len()).all(|index| self.at(index) == prefix[index])
    }

    pub(super) fn eat(&mut self, prefix: &[u8]) -> bool {
        let is_there = self.starts_with(prefix);
        self.take(if is_there { prefix.len() } else { 0 });
        is_there
    }

    /// Reads digits, of which none make zero. `None` if the number is too large for an `int`.
    pub(super) fn number(&mut self) -> Option<i32> {
        let mut digits = self.take_while(|byte| byte.is_ascii_digit()).iter();
        digits.try_fold(0i32, |value, digit| {
            value
                .checked_mul(10)?
                .checked_add((digit.byte() - b'0').into())
        })
    }

    /// Reads `N$`, if that comes next, and counts it from zero.
    pub(super) fn position(&mut self) -> Option<usize> {
        let start = self.0;
        match self.number() {
            Some(number @ 1..) if self.eat(b"$") => return Some(number as usize - 1),
            _ => self.0 = start,
        }
        None
    }
}
