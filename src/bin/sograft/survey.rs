//! A dry run, recorded: what `tree` and `explain` report on.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::mem::take;
use std::sync::{Arc, Mutex};

use serde::{Serialize, Serializer};
use sograft::{ErrorKind, Event, Namespace, Rule};

use crate::Outcome;
use crate::args::Search;
use crate::output;
use crate::text::Text;

#[derive(Default)]
pub struct Survey {
    library: Text,
    /// The request, then each `DT_NEEDED` entry, breadth first.
    pub edges: Vec<Edge>,
    pub bindings: Vec<Binding>,
    pub stubs: Vec<Stub>,
    error: Option<sograft::Error>,
    /// The files passed over since the last edge.
    rejected: Vec<Rejected>,
}

/// One library asking for another.
#[derive(Serialize)]
pub struct Edge {
    pub name: Text,
    pub needed_by: Option<Text>,
    pub path: Option<Text>,
    pub rule: Option<Why>,
    pub tried: Vec<Rejected>,
}

#[derive(Serialize)]
pub struct Rejected {
    pub path: Text,
    pub rule: Why,
    pub reason: Text,
}

/// A rule: in words for people, and in JSON as a name that no change of wording touches.
pub struct Why(Rule);

impl Display for Why {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for Why {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self.0 {
            Rule::Path => "path",
            Rule::SearchDir => "search_dir",
            Rule::Rpath => "rpath",
            Rule::LibraryPath => "library_path",
            Rule::Runpath => "runpath",
            Rule::Cache => "cache",
            Rule::Default => "default",
            Rule::Runtime => "runtime",
            Rule::Loaded => "loaded",
            Rule::Host => "host",
            Rule::Bridge => "bridge",
            _ => "other",
        })
    }
}

/// The fields with which the JSON of every survey begins.
#[derive(Serialize)]
pub struct Summary<'a> {
    pub library: &'a Text,
    pub loads: bool,
    pub error: Option<String>,
    pub libraries: Vec<&'a Text>,
    pub missing_libraries: Vec<Text>,
    pub missing_symbols: Vec<Text>,
}

/// One library's reference to a symbol.
#[derive(Serialize)]
pub struct Binding {
    pub library: Text,
    pub name: Text,
    pub version: Option<Text>,
    pub provider: Option<Text>,
    pub shadows: Vec<Text>,
}

/// An import of a function that aborts if it is called.
#[derive(Serialize, PartialEq, Eq, Hash)]
pub struct Stub {
    pub library: Text,
    pub name: Text,
    pub version: Option<Text>,
}

impl Survey {
    /// Resolves and links `lib` without running any of its code.
    pub fn of(lib: &OsStr, search: &Search) -> Survey {
        let shared = Arc::new(Mutex::new(Survey::default()));
        let recorder = Arc::clone(&shared);
        let error = search
            .apply(Namespace::new().options())
            .observer(move |event| recorder.lock().unwrap().record(event))
            .dry_run(lib)
            .err();
        let survey = take(&mut *shared.lock().unwrap());
        Survey {
            library: lib.into(),
            error,
            ..survey
        }
    }

    pub fn summary(&self) -> Summary<'_> {
        let error = self.error.as_ref();
        let mut seen = HashSet::new();
        let paths = self.edges.iter().filter_map(|edge| edge.path.as_ref());
        let missing = error.into_iter().flat_map(|it| it.missing_libraries());
        Summary {
            library: &self.library,
            loads: error.is_none(),
            error: error.map(|error| output::describe(error)),
            libraries: paths.filter(|&path| seen.insert(path)).collect(),
            missing_libraries: missing.map(Text::from).collect(),
            missing_symbols: error.map(output::missing_symbols).unwrap_or_default(),
        }
    }

    /// Fails if a file is missing or unusable. Symbols may be missing: a plugin can expect them
    /// from its program.
    pub fn require_files(&self) -> Outcome {
        match &self.error {
            Some(error) if error.kind() != ErrorKind::MissingSymbols => Err(error.clone().into()),
            _ => Ok(0),
        }
    }

    fn record(&mut self, event: &Event<'_>) {
        match *event {
            Event::Tried {
                path,
                rule,
                rejected: Some(reason),
                ..
            } => self.rejected.push(Rejected {
                path: path.into(),
                rule: Why(rule),
                reason: reason.into(),
            }),
            Event::Resolved {
                name,
                needed_by,
                path,
                rule,
                ..
            } => self.edges.push(Edge {
                name: name.into(),
                needed_by: needed_by.map(Text::from),
                path: path.map(Text::from),
                rule: rule.map(Why),
                tried: take(&mut self.rejected),
            }),
            Event::Bound {
                library,
                symbol,
                version,
                provider,
                ..
            } => self.bindings.push(Binding {
                library: library.into(),
                name: symbol.into(),
                version: version.map(Text::from),
                provider: provider.map(Text::from),
                shadows: Vec::new(),
            }),
            Event::Stubbed {
                library,
                symbol,
                version,
                ..
            } => self.stubs.push(Stub {
                library: library.into(),
                name: symbol.into(),
                version: version.map(Text::from),
            }),
            Event::Shadowed {
                library,
                symbol,
                provider,
                ..
            } => {
                let (library, symbol) = (Text::from(library), Text::from(symbol));
                let same = |bound: &&mut Binding| bound.library == library && bound.name == symbol;
                if let Some(binding) = self.bindings.iter_mut().rfind(same) {
                    binding.shadows.push(provider.into());
                }
            }
            _ => {}
        }
    }
}
