//! Finds the leftmost match, and of those the longest. Among equals the groups are those of the
//! first path, which prefers earlier alternatives and more repeats, as in glibc.
//!
//! Each fork is taken once at each position, so the time is at most the pattern's length times the
//! text's. With back-references, that holds for each value of the groups that they name.

#![forbid(unsafe_code)]

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;

use super::program::{Anchor, Program, Step, is_word};

/// The bound of a group that took no part.
pub(super) const UNSET: usize = usize::MAX;

pub(super) struct Subject<'a> {
    pub(super) text: &'a [u8],
    /// No match extends past this, though anchors see what follows.
    pub(super) stop: usize,
    pub(super) starts_line: bool,
    pub(super) ends_line: bool,
    pub(super) has_lines: bool,
    /// Any match will do, because the caller asks only whether there is one.
    pub(super) is_test: bool,
}

/// What to do when a path ends.
enum Retreat {
    Resume { step: usize, position: usize },
    Restore { slot: usize, bound: usize },
}

struct Search<'a> {
    program: &'a Program,
    subject: &'a Subject<'a>,
    /// The start and end of the match, then of each group.
    bounds: Vec<usize>,
    retreats: Vec<Retreat>,
    /// For each position from `start` on, a bit for each fork that has been taken there.
    taken: VecDeque<u8>,
    taken_with_groups: BTreeSet<Vec<usize>>,
    start: usize,
}

/// The bounds of the match at the first start that has one, going from `first` to `last` in either
/// direction.
pub(super) fn search(
    program: &Program,
    subject: &Subject<'_>,
    [mut first, last]: [usize; 2],
) -> Option<Vec<usize>> {
    let mut search = Search {
        program,
        subject,
        bounds: alloc::vec![UNSET; 2 * (program.groups + 1)],
        retreats: Vec::new(),
        taken: VecDeque::new(),
        taken_with_groups: BTreeSet::new(),
        start: 0,
    };
    let may_start = |&start: &usize| {
        let first = subject.text.get(start).copied().map(usize::from);
        let bytes = program.first_bytes.as_ref();
        start <= subject.stop
            && bytes.is_none_or(|bytes| first.is_some_and(|first| bytes[first]))
            && program.alphabet.is_boundary(subject.text, start)
    };
    let mut attempt = |start| search.longest_from(start);
    if last < first {
        return (last..=first).rev().filter(may_start).find_map(attempt);
    }
    while first <= last {
        let starts = match &program.landmark {
            Some(landmark) => landmark.starts(subject.text, first, last)?,
            None => first..=last,
        };
        first = starts.end() + 1;
        if let Some(bounds) = starts.filter(may_start).find_map(&mut attempt) {
            return Some(bounds);
        }
    }
    None
}

impl Search<'_> {
    fn row_len(&self) -> usize {
        self.program.forks.div_ceil(8)
    }

    fn longest_from(&mut self, start: usize) -> Option<Vec<usize>> {
        // What led nowhere from an earlier start leads nowhere from this one.
        let passed = start
            .checked_sub(self.start)
            .map(|rows| rows * self.row_len());
        self.taken
            .drain(..passed.unwrap_or(usize::MAX).min(self.taken.len()));
        self.taken_with_groups.clear();
        (self.start, self.bounds[0]) = (start, start);

        let mut best: Option<Vec<usize>> = None;
        self.retreats.push(Retreat::Resume {
            step: 0,
            position: start,
        });
        while let Some(retreat) = self.retreats.pop() {
            match retreat {
                Retreat::Restore { slot, bound } => self.bounds[slot] = bound,
                Retreat::Resume { step, position } => {
                    let end = self.follow(step, position);
                    if let Some(end) = end.filter(|&end| best.as_ref().is_none_or(|it| end > it[1]))
                    {
                        self.bounds[1] = end;
                        best.get_or_insert_default().clone_from(&self.bounds);
                        if self.subject.is_test || end == self.subject.stop {
                            break;
                        }
                    }
                }
            }
        }
        best
    }

    /// Follows the preferred path. Returns where it ends, if it gets through the program.
    fn follow(&mut self, mut index: usize, mut position: usize) -> Option<usize> {
        let text = &self.subject.text[..self.subject.stop];
        while let Some(&step) = self.program.steps.get(index) {
            let after = |jump: i32| index.wrapping_add_signed(jump as isize);
            let mut next = index + 1;
            match step {
                Step::Character(_) | Step::Set(_) => {
                    let (character, len) = self.program.alphabet.decode(text.get(position..)?)?;
                    position += self.program.accepts(step, character).then_some(len)?;
                }
                Step::Anchor(anchor) => self.holds(anchor, position).then_some(())?,
                Step::BackReference(group) => position = self.repeat_of(group, position)?,
                Step::Save(slot) => {
                    let slot = slot as usize;
                    let bound = core::mem::replace(&mut self.bounds[slot], position);
                    self.retreats.push(Retreat::Restore { slot, bound });
                }
                Step::Jump(jump) => next = after(jump),
                Step::Fork { jumps, number } => {
                    self.take(number as usize, position).then_some(())?;
                    self.retreats.push(Retreat::Resume {
                        step: after(jumps[1]),
                        position,
                    });
                    next = after(jumps[0]);
                }
            }
            index = next;
        }
        Some(position)
    }

    /// False if an earlier path has been here.
    fn take(&mut self, fork: usize, position: usize) -> bool {
        if !self.program.referenced.is_empty() {
            let groups = self.program.referenced.iter();
            let bounds = groups.flat_map(|&group| &self.bounds[2 * usize::from(group)..][..2]);
            return self
                .taken_with_groups
                .insert(bounds.copied().chain([fork, position]).collect());
        }
        let (byte, bit) = (
            (position - self.start) * self.row_len() + fork / 8,
            1 << (fork % 8),
        );
        if self.taken.len() <= byte {
            self.taken.resize(byte + 1, 0);
        }
        let is_new = self.taken[byte] & bit == 0;
        self.taken[byte] |= bit;
        is_new
    }

    /// Where a repeat of `group`'s text ends, if one starts at `position`.
    fn repeat_of(&self, group: u8, mut position: usize) -> Option<usize> {
        let (text, alphabet) = (
            &self.subject.text[..self.subject.stop],
            &self.program.alphabet,
        );
        let bounds = &self.bounds[2 * usize::from(group)..];
        let mut wanted = text.get(bounds[0]..bounds[1])?;
        while let Some((expected, len)) = alphabet.decode(wanted) {
            let (found, found_len) = alphabet.decode(&text[position..])?;
            (alphabet.fold(found) == alphabet.fold(expected)).then_some(())?;
            (wanted, position) = (&wanted[len..], position + found_len);
        }
        Some(position)
    }

    fn holds(&self, anchor: Anchor, position: usize) -> bool {
        let (subject, alphabet) = (self.subject, &self.program.alphabet);
        let (before, after) = subject.text.split_at(position);
        let is_break = |byte: Option<&u8>, at_edge| {
            byte.map_or(at_edge, |&it| it == b'\n' && subject.has_lines)
        };
        let word_before = || alphabet.decode_last(before).is_some_and(is_word);
        let word_after = || alphabet.decode(after).is_some_and(|it| is_word(it.0));
        match anchor {
            Anchor::LineStart => is_break(before.last(), subject.starts_line),
            Anchor::LineEnd => is_break(after.first(), subject.ends_line),
            Anchor::TextStart => before.is_empty(),
            Anchor::TextEnd => after.is_empty(),
            Anchor::WordStart => !word_before() && word_after(),
            Anchor::WordEnd => word_before() && !word_after(),
            Anchor::WordEdge => word_before() != word_after(),
            Anchor::NoWordEdge => word_before() == word_after(),
        }
    }
}
