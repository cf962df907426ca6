//! The columns of the help text, and the page that wraps lines to fit them.

#![forbid(unsafe_code)]

use alloc::vec::Vec;

/// The settings that a user may change through `ARGP_HELP_FMT`.
pub(super) struct Layout {
    /// An argument is shown after the short form too.
    pub(super) repeats_arguments: bool,
    /// A note says so if it is not.
    pub(super) notes_arguments: bool,
    pub(super) letters: usize,
    pub(super) names: usize,
    pub(super) doc_names: usize,
    pub(super) descriptions: usize,
    pub(super) headers: usize,
    pub(super) usage: usize,
    pub(super) width: usize,
}

impl Layout {
    /// `settings` is a list such as `rmargin=60, no-dup-args-note`. The last for a name counts.
    pub(super) fn new(settings: &str) -> Layout {
        let value = |name: &str, default: u16| {
            let parse = |setting: &str| match setting.trim() {
                it if it == name => Some(1),
                it if it.strip_prefix("no-") == Some(name) => Some(0),
                it => it
                    .strip_prefix(name)?
                    .trim_start_matches([' ', '='])
                    .parse()
                    .ok(),
            };
            usize::from(settings.rsplit(',').find_map(parse).unwrap_or(default))
        };
        Layout {
            repeats_arguments: value("dup-args", 0) != 0,
            notes_arguments: value("dup-args-note", 1) != 0,
            letters: value("short-opt-col", 2),
            names: value("long-opt-col", 6),
            doc_names: value("doc-opt-col", 2),
            descriptions: value("opt-doc-col", 29),
            headers: value("header-col", 1),
            usage: value("usage-indent", 12),
            width: value("rmargin", 79),
        }
    }
}

/// Text that is wrapped as it grows.
#[derive(Default)]
pub(super) struct Page {
    text: Vec<u8>,
    /// Where the last line starts.
    line: usize,
    width: usize,
    /// The indentation of a line that follows a newline.
    left: usize,
    /// The indentation of a line that continues a long one.
    continued: usize,
}

impl Page {
    pub(super) fn new(width: usize) -> Page {
        Page {
            width,
            ..Page::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn write(&mut self, parts: &[&[u8]]) {
        for &byte in parts.iter().copied().flatten() {
            if self.text.len() == self.line {
                self.text.resize(self.line + self.left, b' ');
            }
            if byte == b'\n' {
                self.wrap();
                self.line = self.text.len() + 1;
            }
            self.text.push(byte);
        }
    }

    pub(super) fn newline(&mut self) {
        self.write(&[b"\n"]);
    }

    pub(super) fn set_margins(&mut self, left: usize, continued: usize) {
        self.wrap();
        (self.left, self.continued) = (left, continued);
    }

    pub(super) fn column(&mut self) -> usize {
        self.wrap();
        self.text.len() - self.line
    }

    pub(super) fn pad_to(&mut self, column: usize) {
        let missing = column.saturating_sub(self.column());
        self.text.resize(self.text.len() + missing, b' ');
    }

    /// Writes a space and `phrase`, which starts a line rather than be broken.
    pub(super) fn phrase(&mut self, phrase: &[u8]) {
        let fits = self.column() + phrase.len() + 1 < self.width;
        self.write(&[if fits { b" " } else { b"\n" }, phrase]);
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.wrap();
        self.text
    }

    /// Breaks the last line for as long as it reaches the right margin.
    fn wrap(&mut self) {
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        while self.text.len() - self.line >= self.width {
            let line = &self.text[self.line..];
            let indent = line.iter().take_while(|it| is_blank(it)).count();
            let mut blanks = (indent..line.len()).filter(|&index| is_blank(&line[index]));
            let fitting = blanks
                .clone()
                .take_while(|&index| index <= self.width)
                .last();
            // A word that is too long for any line is left whole.
            let Some(gap) = fitting.or_else(|| blanks.next()) else {
                return;
            };
            let end = gap
                - line[..gap]
                    .iter()
                    .rev()
                    .take_while(|it| is_blank(it))
                    .count();
            let rest = self.text.split_off(self.line + gap + 1);
            self.text.truncate(self.line + end);
            self.text.push(b'\n');
            self.line = self.text.len();
            self.text.resize(self.line + self.continued, b' ');
            self.text.extend(rest);
        }
    }
}
