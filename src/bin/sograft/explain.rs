//! `explain`: why a library will not load, or where a symbol binds.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::Serialize;

use crate::args::Explain;
use crate::inspect::{self, Export};
use crate::output::{BAD, BOLD, DIM, GOOD, Report};
use crate::survey::{Binding, Stub, Summary, Survey};
use crate::text::Text;
use crate::{Outcome, file};

pub fn explain(explain: &Explain) -> Outcome {
    let survey = Survey::of(&explain.lib, &explain.search);
    let Some(query) = explain.symbol.as_deref().map(Text::from) else {
        let bound = survey.bindings.iter().filter(|it| it.provider.is_some());
        // A library may both call a function and take its address.
        let mut seen = HashSet::new();
        let verdict = Verdict {
            summary: survey.summary(),
            symbols_bound: bound.count(),
            stubs: survey.stubs.iter().filter(|&it| seen.insert(it)).collect(),
        };
        verdict.print(explain.json)?;
        return Ok((!verdict.summary.loads).into());
    };

    let uses = Uses::new(&query, &survey);
    uses.print(explain.json)?;
    // Without all of the files, the answer may be a part of the truth.
    survey.require_files()?;
    if uses.references.is_empty() && uses.definitions.is_empty() {
        let library = uses.summary.library;
        let absent = format!("nothing in {library} or its dependencies defines or uses {query}");
        return Err(absent.into());
    }
    let mut references = uses.references.iter();
    Ok(references.any(|it| it.binding.provider.is_none()).into())
}

/// What follows a symbol's name.
fn suffix(version: Option<&Text>) -> String {
    version.map(|name| format!("@{name}")).unwrap_or_default()
}

#[derive(Serialize)]
struct Verdict<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    symbols_bound: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stubs: Vec<&'a Stub>,
}

impl Report for Verdict<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (library, files) = (self.summary.library, self.summary.libraries.len());
        match &self.summary.error {
            Some(error) => writeln!(out, "{BAD}{library} will not load{BAD:#}\n{error}"),
            None => writeln!(
                out,
                "{GOOD}{library} will load{GOOD:#}; libraries: {files}, symbols bound: {}",
                self.symbols_bound
            ),
        }?;
        if !self.stubs.is_empty() {
            writeln!(
                out,
                "this program's libc lacks these functions, which abort if called:"
            )?;
        }
        for stub in &self.stubs {
            let (name, version) = (&stub.name, suffix(stub.version.as_ref()));
            writeln!(out, "  {BOLD}{name}{version}{BOLD:#} in {}", stub.library)?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Uses<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    references: Vec<Reference<'a>>,
    /// In the order in which a lookup through the library meets them.
    definitions: Vec<Definition<'a>>,
}

#[derive(Serialize)]
struct Reference<'a> {
    #[serde(flatten)]
    binding: &'a Binding,
    demangled: Option<Text>,
}

#[derive(Serialize)]
struct Definition<'a> {
    library: &'a Text,
    #[serde(flatten)]
    export: Export,
}

impl<'a> Uses<'a> {
    fn new(query: &Text, survey: &'a Survey) -> Uses<'a> {
        let summary = survey.summary();
        let bindings = survey.bindings.iter().filter(|it| it.name.is_called(query));
        let references = bindings.map(|binding| Reference {
            binding,
            demangled: binding.name.demangled(),
        });
        let mut definitions = Vec::new();
        // A library that the libc bridge stands in for has a bare name, and no file.
        let has_a_file = |library: &&Text| library.as_path().components().count() > 1;
        for library in summary.libraries.iter().copied().filter(has_a_file) {
            let exports = file::parse(library.as_path(), inspect::elf::exports_of);
            let exports = exports.unwrap_or_default().into_iter();
            let named = exports.filter(|export| export.name.is_called(query));
            definitions.extend(named.map(|export| Definition { library, export }));
        }
        Uses {
            summary,
            references: references.collect(),
            definitions,
        }
    }
}

impl Report for Uses<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for Reference { binding, demangled } in &self.references {
            let library = &binding.library;
            let symbol = demangled.as_ref().unwrap_or(&binding.name);
            let version = suffix(binding.version.as_ref());
            writeln!(out, "{library} uses {BOLD}{symbol}{version}{BOLD:#}")?;
            match &binding.provider {
                Some(provider) => writeln!(out, "  {GOOD}binds to{GOOD:#} {provider}")?,
                None => writeln!(out, "  {BAD}finds no definition{BAD:#}")?,
            }
            for shadowed in &binding.shadows {
                writeln!(out, "  {DIM}shadows{DIM:#} {shadowed}")?;
            }
        }
        if !self.definitions.is_empty() {
            writeln!(out, "definitions, in the order that a lookup meets them:")?;
        }
        for Definition { library, export } in &self.definitions {
            writeln!(out, "  {BOLD}{export}{BOLD:#} in {library}")?;
        }
        Ok(())
    }
}
