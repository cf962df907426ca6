//! `inspect`: what a file says about itself, whatever machine it is for.

pub mod elf;
mod foreign;

use std::fmt::{self, Display};
use std::io::{self, Write};

use goblin::Hint;
use serde::Serialize;

use crate::Outcome;
use crate::args::Inspect;
use crate::file::{self, Parsed};
use crate::output::{BOLD, DIM, Report};
use crate::text::{Text, list};

pub fn inspect(inspect: &Inspect) -> Outcome {
    let image = file::parse(&inspect.file, |bytes| {
        read(bytes, inspect.machine.as_deref())
    });
    let path = Text::from(inspect.file.as_os_str());
    let image = image.map_err(|cause| format!("cannot inspect {path}: {cause}"))?;
    image.print(inspect.json)?;
    Ok(0)
}

fn read(bytes: &[u8], machine: Option<&str>) -> Parsed<Image> {
    let hint = bytes.first_chunk().map(goblin::peek_bytes).transpose()?;
    let images = match hint {
        Some(Hint::Elf(_)) => vec![elf::read(bytes)?],
        Some(Hint::PE) => vec![foreign::read_pe(bytes)?],
        Some(Hint::Mach(_) | Hint::MachFat(_)) => foreign::read_mach(bytes)?,
        _ => return Err("not an ELF, PE or Mach-O file".into()),
    };
    let machines: Vec<_> = images.iter().map(|image| image.machine.clone()).collect();
    let is_wanted = |image: &Image| machine.is_none_or(|machine| machine == image.machine);
    let image = images.into_iter().find(is_wanted);
    let mut image = image.ok_or_else(|| format!("it has images for {}", list(&machines)))?;
    image.other_machines = machines
        .into_iter()
        .filter(|name| *name != image.machine)
        .collect();
    image.exports.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(image)
}

#[derive(Default, Serialize)]
struct Image {
    format: &'static str,
    machine: String,
    /// The rest of a universal Mach-O file.
    other_machines: Vec<String>,
    name: Option<Text>,
    dependencies: Vec<Text>,
    #[serde(flatten)]
    elf: Option<elf::Details>,
    exports: Vec<Export>,
}

#[derive(Serialize)]
pub struct Export {
    pub name: Text,
    demangled: Option<Text>,
    /// Only ELF says what a symbol is.
    kind: Option<&'static str>,
    pub version: Option<Text>,
    /// Whether only a lookup that names the version finds it.
    pub hidden: bool,
}

impl Export {
    fn new(name: impl Into<Text>) -> Export {
        let name = name.into();
        Export {
            demangled: name.demangled(),
            name,
            kind: None,
            version: None,
            hidden: false,
        }
    }
}

impl Display for Export {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.demangled.as_ref().unwrap_or(&self.name))?;
        match &self.version {
            Some(version) if self.hidden => write!(out, "@{version}"),
            Some(version) => write!(out, "@@{version}"),
            None => Ok(()),
        }
    }
}

fn field(out: &mut dyn Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "{BOLD}{label:<14}{BOLD:#}{value}")
}

impl Report for Image {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        field(
            out,
            "format",
            format_args!("{}, {}", self.format, self.machine),
        )?;
        if !self.other_machines.is_empty() {
            field(out, "also holds", list(&self.other_machines))?;
        }
        field(out, "name", list(&self.name))?;
        field(out, "dependencies", list(&self.dependencies))?;
        if let Some(details) = &self.elf {
            details.write_text(out)?;
        }
        field(out, "exports", self.exports.len())?;
        for export in &self.exports {
            match export.kind {
                Some(kind) => writeln!(out, "  {DIM}{kind:<12}{DIM:#}{export}")?,
                None => writeln!(out, "  {export}")?,
            }
        }
        Ok(())
    }
}
