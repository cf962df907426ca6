//! A dry run, recorded: what `tree` and `explain` report on.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::mem::take;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use sograft::{Event, Namespace};

use crate::args::Search;
use crate::text::Text;

#[derive(Default)]
pub struct Survey {
    /// The request, then each `DT_NEEDED` entry, breadth first.
    pub edges: Vec<Edge>,
    pub bindings: Vec<Binding>,
    pub error: Option<sograft::Error>,
    /// The files passed over since the last edge.
    rejected: Vec<Rejected>,
}

/// One library asking for another.
#[derive(Serialize)]
pub struct Edge {
    pub name: Text,
    pub needed_by: Option<Text>,
    pub path: Option<Text>,
    pub rule: Option<String>,
    pub tried: Vec<Rejected>,
}

#[derive(Serialize)]
pub struct Rejected {
    pub path: Text,
    pub rule: String,
    pub reason: Text,
}

/// One library's reference to a symbol.
#[derive(Serialize)]
pub struct Binding {
    pub library: Text,
    pub symbol: Text,
    pub version: Option<Text>,
    pub provider: Option<Text>,
    pub shadows: Vec<Text>,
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
        Survey { error, ..survey }
    }

    /// Each file that was found, once, in the order in which lookups search them.
    pub fn files(&self) -> Vec<&Text> {
        let mut seen = HashSet::new();
        let paths = self.edges.iter().filter_map(|edge| edge.path.as_ref());
        paths.filter(|&path| seen.insert(path)).collect()
    }

    pub fn missing_libraries(&self) -> Vec<Text> {
        let names = self
            .error
            .iter()
            .flat_map(|error| error.missing_libraries());
        names.map(Text::from).collect()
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
                rule: rule.to_string(),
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
                rule: rule.map(|rule| rule.to_string()),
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
                symbol: symbol.into(),
                version: version.map(Text::from),
                provider: provider.map(Text::from),
                shadows: Vec::new(),
            }),
            Event::Shadowed {
                library,
                symbol,
                provider,
                ..
            } => {
                let (library, symbol) = (Text::from(library), Text::from(symbol));
                let same =
                    |bound: &&mut Binding| bound.library == library && bound.symbol == symbol;
                if let Some(binding) = self.bindings.iter_mut().rfind(same) {
                    binding.shadows.push(provider.into());
                }
            }
            _ => {}
        }
    }
}
