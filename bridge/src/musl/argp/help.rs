//! The text of `--help` and `--usage`.

use alloc::vec::Vec;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;

use super::layout::{Layout, Page};
use super::listing::{Entry, entries};
use super::parse::Member;
use super::report::{BUG_ADDRESS, LONG, POST_DOC, PRE_DOC, SEE, SHORT_USAGE, USAGE};
use super::{ARG_OPTIONAL, Argp, Choice, DOC, NO_USAGE, Text, argp_program_bug_address};

// What a help filter is asked about, besides options.
const KEY_PRE_DOC: c_int = 0x200_0001;
const KEY_POST_DOC: c_int = 0x200_0002;
const KEY_HEADER: c_int = 0x200_0003;
const KEY_EXTRA: c_int = 0x200_0004;
const KEY_ARGUMENTS_NOTE: c_int = 0x200_0005;
const KEY_OPERANDS: c_int = 0x200_0006;

const ARGUMENTS_NOTE: &[u8] =
    b"Mandatory or optional arguments to long options are also mandatory \
    or optional for any corresponding short options.";

pub(super) struct Help<'a> {
    root: &'a Argp,
    members: &'a [Member],
    layout: Layout,
    page: Page,
    /// Once there has been a header, a blank line separates groups.
    has_headers: bool,
}

impl<'a> Help<'a> {
    pub(super) fn new(root: Option<&'a Argp>, members: &'a [Member]) -> Help<'a> {
        let layout = Layout::new(&std::env::var("ARGP_HELP_FMT").unwrap_or_default());
        Help {
            root: root.unwrap_or(&Argp::EMPTY),
            members,
            page: Page::new(layout.width),
            layout,
            has_headers: false,
        }
    }

    pub(super) fn compose(mut self, parts: c_uint, name: Text) -> Vec<u8> {
        let (name, entries) = (name.get().unwrap_or_default(), entries(self.root));
        if parts & (USAGE | SHORT_USAGE) != 0 {
            self.usage(name, &entries, parts & SHORT_USAGE == 0);
        }
        if parts & PRE_DOC != 0 {
            self.introduction(self.root);
        }
        if parts & SEE != 0 {
            let end = b" --usage' for more information.\n";
            self.page
                .write(&[b"Try `", name, b" --help' or `", name, end]);
        }
        if parts & LONG != 0 && !entries.is_empty() {
            self.blank_line();
            self.options(&entries);
        }
        if parts & POST_DOC != 0 {
            self.conclusion(self.root);
        }
        // SAFETY: see the variable.
        let address = unsafe { argp_program_bug_address }.get();
        if let Some(address) = address.filter(|_| parts & BUG_ADDRESS != 0) {
            self.blank_line();
            self.page.write(&[b"Report bugs to ", address, b".\n"]);
        }
        self.page.finish()
    }

    fn blank_line(&mut self) {
        if !self.page.is_empty() {
            self.page.newline();
        }
    }

    /// `text` as `argp`'s help filter wants it.
    fn filtered(&self, argp: &Argp, key: c_int, text: Option<&[u8]>) -> Option<Vec<u8>> {
        let Some(filter) = argp.help_filter else {
            return text.map(<[u8]>::to_vec);
        };
        let member = self.members.iter().find(|it| core::ptr::eq(it.argp, argp));
        let copy = text.map(|text| [text, b"\0"].concat());
        let given = copy
            .as_ref()
            .map_or(Text::NONE, |it| Text(it.as_ptr().cast()));
        // SAFETY: a filter returns its argument, null, or a string from `malloc`.
        unsafe {
            let answer = filter(key, given, member.map_or(null_mut(), |it| it.input.get()));
            let text = answer.get().map(<[u8]>::to_vec);
            if answer != given {
                libc::free(answer.0.cast_mut().cast());
            }
            text
        }
    }

    /// One line for each way to combine the parsers' operands.
    fn usage(&mut self, name: &[u8], entries: &[Entry<'_>], lists_options: bool) {
        for (index, operands) in self.operands(self.root).iter().enumerate() {
            self.page.set_margins(0, self.layout.usage);
            self.page
                .write(&[if index == 0 { b"Usage: " } else { b"  or:  " }, name]);
            self.page.set_margins(self.layout.usage, self.layout.usage);
            if index == 0 && lists_options {
                self.usage_of_options(entries);
            } else if !entries.is_empty() {
                self.page.write(&[b" [OPTION...]"]);
            }
            operands.iter().for_each(|it| self.page.phrase(it));
            self.page.set_margins(0, 0);
            self.page.newline();
        }
    }

    fn operands(&self, argp: &Argp) -> Vec<Vec<Vec<u8>>> {
        let mut lines = match self.filtered(argp, KEY_OPERANDS, argp.operands.get()) {
            Some(text) => text
                .split(|&it| it == b'\n')
                .map(|it| alloc::vec![it.to_vec()])
                .collect(),
            None => alloc::vec![Vec::new()],
        };
        for (_, child) in argp.children() {
            let endings = self.operands(child);
            let extend = |line: &Vec<_>| -> Vec<_> {
                endings
                    .iter()
                    .map(|ending| [&line[..], ending].concat())
                    .collect()
            };
            lines = lines.iter().flat_map(extend).collect();
        }
        lines
    }

    fn usage_of_options(&mut self, entries: &[Entry<'_>]) {
        let shown = |choices: for<'e> fn(&'e Entry<'e>) -> &'e [&'e Choice]| -> Vec<Choice> {
            let pairs = entries
                .iter()
                .flat_map(|entry| choices(entry).iter().map(|it| (it, entry.main)));
            let merged = pairs.map(|(&choice, main)| Choice {
                argument: choice.argument.or(main.argument),
                flags: choice.flags | main.flags,
                ..*choice
            });
            merged.filter(|it| !it.has(NO_USAGE)).collect()
        };
        let (plain, with_argument): (Vec<_>, Vec<_>) = shown(|entry| &entry.with_letter)
            .into_iter()
            .partition(|it| it.argument == Text::NONE);
        if !plain.is_empty() {
            let letters: Vec<u8> = plain.iter().map(|it| it.key as u8).collect();
            self.page.write(&[b" [-", &letters, b"]"]);
        }
        for choice in with_argument {
            let text = [
                b"[-",
                &[choice.key as u8][..],
                &argument(&choice, false),
                b"]",
            ]
            .concat();
            if choice.has(ARG_OPTIONAL) {
                self.page.write(&[b" ", &text]);
            } else {
                self.page.phrase(&text);
            }
        }
        for choice in shown(|entry| &entry.with_name) {
            let name = choice.name.get().unwrap_or_default();
            self.page
                .write(&[b" [--", name, &argument(&choice, true), b"]"]);
        }
    }

    fn paragraph(&mut self, text: &[u8]) {
        self.page.write(&[text]);
        if self.page.column() > 0 {
            self.page.newline();
        }
    }

    /// Writes what comes before a vertical tab in the first parser that has a description.
    fn introduction(&mut self, argp: &Argp) -> bool {
        let text = argp
            .doc
            .get()
            .and_then(|doc| doc.split(|&it| it == b'\x0b').next());
        match self.filtered(argp, KEY_PRE_DOC, text) {
            Some(text) => self.paragraph(&text),
            None => return argp.children().any(|(_, child)| self.introduction(child)),
        }
        true
    }

    fn conclusion(&mut self, argp: &Argp) {
        let text = argp
            .doc
            .get()
            .and_then(|doc| doc.splitn(2, |&it| it == b'\x0b').nth(1));
        let texts = [
            self.filtered(argp, KEY_POST_DOC, text),
            self.filtered(argp, KEY_EXTRA, None),
        ];
        for text in texts.into_iter().flatten() {
            self.blank_line();
            self.paragraph(&text);
        }
        argp.children()
            .for_each(|(_, child)| self.conclusion(child));
    }

    fn options(&mut self, entries: &[Entry<'_>]) {
        let (mut previous, mut needs_note): (Option<&Entry<'_>>, _) = (None, false);
        for entry in entries {
            if entry.with_letter.is_empty() && entry.with_name.is_empty() {
                if entry.main.letter().is_none() && entry.main.name == Text::NONE {
                    self.header(entry.argp, entry.main.doc, previous.is_some());
                    previous = Some(entry);
                }
                continue;
            }
            if self.has_headers && previous.is_some_and(|it| it.group != entry.group) {
                self.page.newline();
            }
            if let Some(section) = entry.sections.last()
                && section.header.get().is_some_and(|it| !it.is_empty())
                && previous.is_none_or(|it| !it.sections.starts_with(&entry.sections))
            {
                self.header(section.parent, section.header, previous.is_some());
            }
            needs_note |= self.spellings(entry);
            self.description(entry);
            previous = Some(entry);
        }
        if needs_note && self.layout.notes_arguments {
            let note = self.filtered(self.root, KEY_ARGUMENTS_NOTE, Some(ARGUMENTS_NOTE));
            if let Some(note) = note.filter(|it| !it.is_empty()) {
                self.page.write(&[b"\n", &note, b"\n"]);
            }
        }
    }

    fn header(&mut self, argp: &Argp, text: Text, follows_entry: bool) {
        let Some(text) = self.filtered(argp, KEY_HEADER, text.get()) else {
            return;
        };
        self.has_headers = true;
        if !text.is_empty() {
            if follows_entry {
                self.page.newline();
            }
            self.indented(self.layout.headers, &text);
            self.page.newline();
        }
    }

    fn indented(&mut self, column: usize, text: &[u8]) {
        self.page.pad_to(column);
        self.page.set_margins(column, column);
        self.page.write(&[text]);
        self.page.set_margins(0, 0);
    }

    /// Returns whether the argument was left off a short form.
    fn spellings(&mut self, entry: &Entry<'_>) -> bool {
        let (main, layout) = (entry.main, &self.layout);
        let is_repeated = layout.repeats_arguments || entry.with_name.is_empty() || main.has(DOC);
        let after_letter = if is_repeated {
            argument(main, false)
        } else {
            Vec::new()
        };
        let letters = entry.with_letter.iter();
        let letters = letters.map(|it| {
            (
                layout.letters,
                [&[b'-', it.key as u8], &after_letter[..]].concat(),
            )
        });
        let names = entry
            .with_name
            .iter()
            .filter_map(|it| it.name.get())
            .map(|name| {
                if main.has(DOC) {
                    (layout.doc_names, name.to_vec())
                } else {
                    (layout.names, [b"--", name, &argument(main, true)].concat())
                }
            });
        for (index, (column, text)) in letters.chain(names).enumerate() {
            self.page.set_margins(0, column);
            self.page.write(&[if index == 0 { b"" } else { b", " }]);
            self.page.pad_to(column);
            self.page.write(&[&text]);
        }
        !is_repeated && !entry.with_letter.is_empty() && main.argument != Text::NONE
    }

    fn description(&mut self, entry: &Entry<'_>) {
        let text = self.filtered(entry.argp, entry.main.key, entry.main.doc.get());
        if let Some(text) = text.filter(|it| !it.is_empty()) {
            let column = self.layout.descriptions;
            match self.page.column().checked_sub(column) {
                Some(4..) => self.page.newline(),
                Some(_) => self.page.write(&[b"   "]),
                None => {}
            }
            self.indented(column, &text);
        }
        self.page.set_margins(0, 0);
        self.page.newline();
    }
}

/// How an option's argument is shown after its name or its letter.
fn argument(choice: &Choice, after_name: bool) -> Vec<u8> {
    let (before, after): (&[u8], &[u8]) = match (choice.has(ARG_OPTIONAL), after_name) {
        (true, true) => (b"[=", b"]"),
        (true, false) => (b"[", b"]"),
        (false, true) => (b"=", b""),
        (false, false) => (b" ", b""),
    };
    choice
        .argument
        .get()
        .map(|name| [before, name, after].concat())
        .unwrap_or_default()
}
