//! The options of a tree of parsers, in the order in which help lists them.

#![forbid(unsafe_code)]

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ffi::c_int;

use super::{Argp, Choice, DOC, HIDDEN, Text};

/// A child whose options stay together, because it has a header or a group of its own.
#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub(super) header: Text,
    pub(super) parent: &'a Argp,
    group: c_int,
    index: usize,
}

impl PartialEq for Section<'_> {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.parent, other.parent) && self.index == other.index
    }
}

/// An option with its aliases, or a header.
pub(super) struct Entry<'a> {
    pub(super) argp: &'a Argp,
    pub(super) main: &'a Choice,
    /// The visible ones. A letter that an earlier option has is left out.
    pub(super) with_letter: Vec<&'a Choice>,
    pub(super) with_name: Vec<&'a Choice>,
    pub(super) group: c_int,
    /// From the outermost.
    pub(super) sections: Vec<Section<'a>>,
}

pub(super) fn entries(root: &Argp) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    gather(root, &[], &mut [false; 128], &mut entries);
    for name in [&b"help"[..], b"version"] {
        let is_named =
            |it: &&mut Entry<'_>| it.with_name.iter().any(|it| it.name.get() == Some(name));
        if let Some(entry) = entries.iter_mut().find(is_named) {
            entry.group = -1;
        }
    }
    entries.sort_by_cached_key(Entry::place);
    entries
}

fn gather<'a>(
    argp: &'a Argp,
    sections: &[Section<'a>],
    letters_taken: &mut [bool; 128],
    entries: &mut Vec<Entry<'a>>,
) {
    let mut group = 0;
    for choices in argp.options() {
        let main = &choices[0];
        group = match main.group {
            0 if main.name == Text::NONE && main.key == 0 => group + 1,
            0 => group,
            own => own,
        };
        let mut claim =
            |letter: u8| !core::mem::replace(&mut letters_taken[usize::from(letter)], true);
        let with_letter = choices
            .iter()
            .filter(|it| it.letter().is_some_and(&mut claim));
        let with_name = choices.iter().filter(|it| it.name != Text::NONE);
        entries.push(Entry {
            argp,
            main,
            with_letter: with_letter.filter(|it| !it.has(HIDDEN)).collect(),
            with_name: with_name.filter(|it| !it.has(HIDDEN)).collect(),
            group,
            sections: sections.to_vec(),
        });
    }
    for (index, (child, argp_of_child)) in argp.children().enumerate() {
        let own = (child.group != 0 || child.header != Text::NONE).then_some(Section {
            header: child.header,
            parent: argp,
            group: child.group,
            index,
        });
        let sections: Vec<_> = sections.iter().copied().chain(own).collect();
        gather(argp_of_child, &sections, letters_taken, entries);
    }
}

impl Entry<'_> {
    /// What entries are sorted by: group, section, then the alphabet.
    fn place(&self) -> impl Ord + use<> {
        // Negative groups come last.
        let rank = |group: c_int| group as u32;
        let sections = self
            .sections
            .iter()
            .map(|it| (rank(it.group), Reverse(it.index)));
        let outermost = self.sections.first().map_or(self.group, |it| it.group);
        let mut name = self.with_name.first().and_then(|it| it.name.get());
        let mut is_prose = false;
        if let Some(text) = name.filter(|_| self.main.has(DOC)) {
            is_prose = !text.trim_ascii_start().starts_with(b"-");
            let start = text.iter().position(u8::is_ascii_alphanumeric);
            name = Some(&text[start.unwrap_or(text.len())..]);
        }
        let letter = self.with_letter.first().and_then(|it| it.letter());
        let initial = letter
            .or(name.and_then(|it| it.first().copied()))
            .unwrap_or(0);
        let name = name
            .filter(|_| letter.is_none())
            .map(<[u8]>::to_ascii_lowercase);
        (
            (
                rank(outermost),
                sections.collect::<Vec<_>>(),
                rank(self.group),
                is_prose,
            ),
            (
                initial.to_ascii_lowercase(),
                Reverse(initial),
                letter.is_some(),
                name,
            ),
        )
    }
}
