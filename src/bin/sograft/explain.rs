//! `explain`: why a library will not load, or where a symbol binds.

use std::io::{self, Write};

use serde::Serialize;

use crate::args::Explain;
use crate::inspect::{self, Export};
use crate::output::{self, BAD, BOLD, DIM, GOOD, Report};
use crate::survey::{Binding, Survey};
use crate::text::Text;
use crate::{Outcome, file};

pub fn explain(explain: &Explain) -> Outcome {
    let mut survey = Survey::of(&explain.lib, &explain.search);
    let library = Text::from(&*explain.lib);
    let Some(query) = explain.symbol.as_deref().map(Text::from) else {
        let verdict = Verdict::new(library, &survey);
        verdict.print(explain.json)?;
        return Ok((!verdict.loads).into());
    };

    let error = survey.error.take();
    let uses = Uses::new(&query, &survey);
    if uses.references.is_empty() && uses.definitions.is_empty() {
        let absent = || format!("nothing in {library} or its dependencies defines or uses {query}");
        return Err(error.map_or_else(|| absent().into(), Into::into));
    }
    uses.print(explain.json)?;
    let is_unbound = uses.references.iter().any(|bound| bound.provider.is_none());
    Ok(is_unbound.into())
}

#[derive(Serialize)]
struct Verdict {
    library: Text,
    loads: bool,
    libraries: usize,
    bindings: usize,
    missing_libraries: Vec<Text>,
    missing_symbols: Vec<Text>,
    error: Option<String>,
}

impl Verdict {
    fn new(library: Text, survey: &Survey) -> Verdict {
        let error = survey.error.as_ref();
        let bound = survey
            .bindings
            .iter()
            .filter(|bound| bound.provider.is_some());
        Verdict {
            library,
            loads: error.is_none(),
            libraries: survey.files().len(),
            bindings: bound.count(),
            missing_libraries: survey.missing_libraries(),
            missing_symbols: error.map(output::missing_symbols).unwrap_or_default(),
            error: error.map(|error| output::describe(error).join("\n")),
        }
    }
}

impl Report for Verdict {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Verdict {
            library,
            libraries,
            bindings,
            ..
        } = self;
        match &self.error {
            Some(error) => writeln!(out, "{BAD}{library} will not load{BAD:#}\n{error}"),
            None => writeln!(
                out,
                "{GOOD}{library} will load{GOOD:#}; files: {libraries}, \
                 references bound: {bindings}"
            ),
        }
    }
}

#[derive(Serialize)]
struct Uses<'a> {
    references: Vec<&'a Binding>,
    /// In the order in which a lookup through the library meets them.
    definitions: Vec<Definition<'a>>,
}

#[derive(Serialize)]
struct Definition<'a> {
    library: &'a Text,
    #[serde(flatten)]
    export: Export,
}

impl<'a> Uses<'a> {
    fn new(query: &Text, survey: &'a Survey) -> Uses<'a> {
        let references = survey.bindings.iter();
        let mut definitions = Vec::new();
        // A library that the libc bridge stands in for has a bare name, and no file.
        let has_a_file = |library: &&Text| library.as_path().components().count() > 1;
        for library in survey.files().into_iter().filter(has_a_file) {
            let exports = file::parse(library.as_path(), inspect::elf::exports_of);
            let exports = exports.unwrap_or_default().into_iter();
            let named = exports.filter(|export| export.name.is_called(query));
            definitions.extend(named.map(|export| Definition { library, export }));
        }
        Uses {
            references: references
                .filter(|bound| bound.symbol.is_called(query))
                .collect(),
            definitions,
        }
    }
}

impl Report for Uses<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for reference in &self.references {
            let (library, symbol) = (&reference.library, reference.symbol.readable());
            let version = reference.version.as_ref().map(|name| format!("@{name}"));
            let version = version.unwrap_or_default();
            writeln!(out, "{library} uses {BOLD}{symbol}{version}{BOLD:#}")?;
            match &reference.provider {
                Some(provider) => writeln!(out, "  {GOOD}binds to{GOOD:#} {provider}")?,
                None => writeln!(out, "  {BAD}finds no definition{BAD:#}")?,
            }
            for shadowed in &reference.shadows {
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
