//! A compiled pattern, and the characters that it works on.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ops::RangeInclusive;

unsafe extern "C" {
    safe fn __ctype_get_mb_cur_max() -> usize;
    safe fn towupper(character: u32) -> u32;
    safe fn iswalnum(character: u32) -> c_int;
    safe fn iswctype(character: u32, class: usize) -> c_int;
    fn wctype(name: *const c_char) -> usize;
}

/// A byte that is no character in the locale stands as this plus its value.
const STRAY_BYTE: u32 = 0x11_0000;

/// How bytes are read as characters, and which of those count as the same.
pub(super) struct Alphabet {
    is_utf8: bool,
    ignores_case: bool,
    translation: Option<Box<[u8; 256]>>,
}

impl Alphabet {
    /// For the calling thread's locale, which in musl is C or UTF-8.
    pub(super) fn new(ignores_case: bool, translation: Option<&[u8; 256]>) -> Alphabet {
        Alphabet {
            is_utf8: __ctype_get_mb_cur_max() > 1,
            ignores_case,
            translation: translation.copied().map(Box::new),
        }
    }

    /// The first character and its length.
    pub(super) fn decode(&self, text: &[u8]) -> Option<(u32, usize)> {
        let first = *text.first()?;
        if first.is_ascii() {
            return Some((first.into(), 1));
        }
        let bytes = text
            .get(..first.leading_ones() as usize)
            .filter(|_| self.is_utf8);
        let character = bytes.and_then(|it| str::from_utf8(it).ok()?.chars().next());
        Some(character.map_or((STRAY_BYTE + u32::from(first), 1), |it| {
            (it.into(), it.len_utf8())
        }))
    }

    /// The last character.
    pub(super) fn decode_last(&self, text: &[u8]) -> Option<u32> {
        let ending = |len| {
            self.decode(text.get(text.len().checked_sub(len)?..)?)
                .filter(|it| it.1 == len)
        };
        (1..=4).rev().find_map(ending).map(|it| it.0)
    }

    /// Whether a character, and not the rest of one, starts at `position`.
    pub(super) fn is_boundary(&self, text: &[u8], position: usize) -> bool {
        let covers = |back| {
            self.decode(&text[position - back..])
                .is_some_and(|it| it.1 > back)
        };
        !self.is_utf8 || !(1..=position.min(3)).any(covers)
    }

    /// Whether `.` and a negated list may match it.
    pub(super) fn is_valid(&self, character: u32) -> bool {
        character < STRAY_BYTE || !self.is_utf8
    }

    fn translate(&self, character: u32) -> u32 {
        let is_byte = !(0x80..STRAY_BYTE).contains(&character);
        let Some(table) = self.translation.as_ref().filter(|_| is_byte) else {
            return character;
        };
        self.decode(&[table[character as u8 as usize]])
            .map_or(character, |it| it.0)
    }

    /// The one character that stands for all those equal to `character`.
    pub(super) fn fold(&self, character: u32) -> u32 {
        let character = self.translate(character);
        if self.ignores_case {
            towupper(character)
        } else {
            character
        }
    }
}

pub(super) fn is_word(character: u32) -> bool {
    character == u32::from(b'_') || iswalnum(character) != 0
}

/// What a bracket expression matches. Its characters are folded.
#[derive(Default)]
pub(super) struct Set {
    pub(super) is_negated: bool,
    pub(super) ranges: Vec<RangeInclusive<u32>>,
    classes: Vec<usize>,
}

impl Set {
    pub(super) fn add(&mut self, character: u32) {
        self.ranges.push(character..=character);
    }

    /// False if there is no such class.
    pub(super) fn add_class(&mut self, name: &[u8], alphabet: &Alphabet) -> bool {
        let is_cased = alphabet.ignores_case && matches!(name, b"upper" | b"lower");
        let name = [if is_cased { b"alpha" } else { name }, b"\0"].concat();
        // SAFETY: the name is terminated.
        let class = unsafe { wctype(name.as_ptr().cast()) };
        self.classes.push(class);
        if alphabet.translation.is_some() {
            let members = (0..0x80).filter(|&it| iswctype(it, class) != 0);
            members.for_each(|it| self.add(alphabet.fold(it)));
        }
        class != 0
    }

    pub(super) fn contains(&self, character: u32, alphabet: &Alphabet) -> bool {
        let folded = alphabet.fold(character);
        let is_listed = self.ranges.iter().any(|range| range.contains(&folded))
            || self
                .classes
                .iter()
                .any(|&class| iswctype(folded, class) != 0);
        is_listed != self.is_negated && (is_listed || alphabet.is_valid(folded))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    LineStart,
    LineEnd,
    TextStart,
    TextEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NoWordEdge,
}

/// Jumps count from their own step, so a run of steps can be copied.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// A folded character.
    Character(u32),
    /// An index into the program's sets.
    Set(u32),
    Anchor(Anchor),
    BackReference(u8),
    /// Notes the position as a group's start (an even slot) or end.
    Save(u32),
    Jump(i32),
    /// Takes both jumps, and prefers the first. Each fork has a number.
    Fork {
        jumps: [i32; 2],
        number: u32,
    },
}

/// A match is a path from the first step to just past the last.
pub(super) struct Program {
    pub(super) steps: Vec<Step>,
    pub(super) sets: Vec<Set>,
    pub(super) alphabet: Alphabet,
    pub(super) groups: usize,
    pub(super) forks: usize,
    /// The groups that back-references name.
    pub(super) referenced: Vec<u8>,
    /// The bytes with which a match may start. `None` if one may be empty.
    pub(super) first_bytes: Option<Box<[bool; 256]>>,
    pub(super) landmark: Option<Landmark>,
}

/// Text that every match holds near its start, so that a search can skip ahead to it.
pub(super) struct Landmark {
    text: Vec<u8>,
    /// The most bytes that a match has before it.
    lead: usize,
}

impl Landmark {
    /// The first starts from `first` to `last` at which a match is possible.
    pub(super) fn starts(
        &self,
        text: &[u8],
        first: usize,
        last: usize,
    ) -> Option<RangeInclusive<usize>> {
        let within = text.get(first..text.len().min(last + self.lead + self.text.len()))?;
        let (start, wanted) = (within.as_ptr().cast(), self.text.as_ptr().cast());
        // SAFETY: both are slices.
        let found = unsafe { libc::memmem(start, within.len(), wanted, self.text.len()) };
        let offset = found.addr().checked_sub(start.addr())?;
        Some(first + offset.saturating_sub(self.lead)..=last.min(first + offset))
    }
}

impl Program {
    /// Whether `step` consumes this character.
    pub(super) fn accepts(&self, step: Step, character: u32) -> bool {
        match step {
            Step::Character(folded) => self.alphabet.fold(character) == folded,
            Step::Set(index) => self.sets[index as usize].contains(character, &self.alphabet),
            _ => false,
        }
    }

    /// The longest run of plain characters that no path avoids, before the first loop.
    pub(super) fn find_landmark(&self) -> Option<Landmark> {
        if self.alphabet.ignores_case || self.alphabet.translation.is_some() {
            return None;
        }
        let (mut runs, mut lead, mut optional_until) = (Vec::<Landmark>::new(), 0, 0);
        let mut is_in_run = false;
        for (index, &step) in self.steps.iter().enumerate() {
            let was_in_run = core::mem::take(&mut is_in_run);
            match step {
                Step::Character(byte @ ..0x80) if index >= optional_until => {
                    runs.extend((!was_in_run).then(|| Landmark {
                        text: Vec::new(),
                        lead,
                    }));
                    runs.last_mut()?.text.push(byte as u8);
                    (is_in_run, lead) = (true, lead + 1);
                }
                Step::Character(_) | Step::Set(_) => lead += char::MAX.len_utf8(),
                Step::BackReference(_)
                | Step::Fork {
                    jumps: [..=0, _], ..
                } => break,
                Step::Jump(jump)
                | Step::Fork {
                    jumps: [_, jump], ..
                } => {
                    optional_until = optional_until.max(index + jump as usize);
                }
                Step::Anchor(_) | Step::Save(_) => {}
            }
        }
        runs.into_iter().max_by_key(|run| run.text.len())
    }

    pub(super) fn find_first_bytes(&self) -> Option<Box<[bool; 256]>> {
        let mut bytes = Box::new([false; 256]);
        let (mut seen, mut pending) = (alloc::vec![false; self.steps.len()], alloc::vec![0]);
        while let Some(index) = pending.pop() {
            let step = *self.steps.get(index)?;
            if core::mem::replace(&mut seen[index], true) {
                continue;
            }
            let after = |jump: i32| index.wrapping_add_signed(jump as isize);
            match step {
                Step::BackReference(_) | Step::Anchor(_) | Step::Save(_) => pending.push(index + 1),
                Step::Jump(jump) => pending.push(after(jump)),
                Step::Fork { jumps, .. } => pending.extend(jumps.map(after)),
                Step::Character(_) | Step::Set(_) => {
                    for (byte, is_first) in (0..=u8::MAX).zip(bytes.iter_mut()) {
                        let character = self.alphabet.decode(&[byte]).map_or(0, |it| it.0);
                        *is_first |=
                            !self.alphabet.is_valid(character) || self.accepts(step, character);
                    }
                }
            }
        }
        Some(bytes)
    }
}
