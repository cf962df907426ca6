//! Half of a conversion: between a character set and `wchar_t`.

#![forbid(unsafe_code)]

/// The bytes in a `wchar_t`.
pub(super) const WIDE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    /// To `wchar_t`.
    Decode { skips_invalid: bool },
    /// From `wchar_t`.
    Encode,
}

/// Why a step returned.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stop {
    /// It has used all of its input.
    #[default]
    Done,
    /// It needs a fresh output buffer to go on.
    Full,
    /// The next character is invalid, or has no place in the target.
    Illegal,
    /// The input ends inside a character.
    Incomplete,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub(super) read: usize,
    pub(super) written: usize,
    /// How many characters were replaced or left out.
    pub(super) inexact: usize,
    pub(super) stop: Stop,
}

impl Progress {
    /// Appends what was done next.
    pub(super) fn add(&mut self, next: Progress) {
        self.read += next.read;
        self.written += next.written;
        self.inexact += next.inexact;
        self.stop = next.stop;
    }
}

/// The defaults suit a character set that has no state.
pub(super) trait Step {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress;

    /// Remembers the state, for `rewind`.
    fn mark(&mut self) {}

    fn rewind(&mut self) {}

    /// Writes what it holds back, and what leads to the initial state.
    fn finish(&mut self, _output: &mut [u8]) -> Progress {
        Progress::default()
    }

    /// Returns to the initial state, and writes nothing.
    fn reset(&mut self) {}
}
