//! Writing reports and errors.

use std::error::Error;
use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::text::Text;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// The result of a verb, for people and for programs.
pub trait Report: Serialize {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;

    fn print(&self, json: bool) -> io::Result<()> {
        if !json {
            return print(|out| self.write_text(out));
        }
        // Not through `print`, whose filter would drop a DEL from a name.
        let mut text = serde_json::to_vec_pretty(self)?;
        text.push(b'\n');
        io::stdout().write_all(&text)
    }
}

/// Sends what `write` produces to standard output, with its styles only if that is a terminal.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut text = Vec::new();
    write(&mut text)?;
    let mut out = anstream::stdout();
    out.write_all(&text)?;
    out.flush()
}

/// An error's message, followed by the source names of the mangled symbols that it misses.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let message = error.to_string();
    let mut lines = Vec::from_iter(message.lines().map(|line| Text::from(line).to_string()));
    let missing = error.downcast_ref().map(missing_symbols);
    for symbol in missing.unwrap_or_default() {
        let source = symbol.demangled();
        lines.extend(source.map(|source| format!("  {symbol} is {source}")));
    }
    lines.join("\n")
}

pub fn missing_symbols(error: &sograft::Error) -> Vec<Text> {
    error.missing_symbols().map(Text::from).collect()
}

pub fn complain(error: &(dyn Error + 'static)) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", describe(error));
}
