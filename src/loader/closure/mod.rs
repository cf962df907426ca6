//! Finding and mapping a library and everything that it needs.

mod admit;
mod choose;
mod policy;
mod runtime;
#[cfg_attr(not(feature = "std"), path = "not_saved.rs")]
mod saved;

use super::graph::{Edge, Graph};
use super::group::Group;
use super::request::Request;
use crate::error::{Error, Result};
use crate::event::{Event, Rule};
use crate::image::Use;
use crate::limits;
use crate::link::{Kind, Object};
use crate::search::{Cache, Searcher};
use alloc::{sync::Arc, vec::Vec};

/// Maps what `request` needs. It fails if the library itself is unusable; faults of its
/// dependencies are gathered in the group, so that all can be reported.
pub fn map(graph: &mut Graph, request: &Request<'_>, purpose: Use) -> Result<Group> {
    let mut cache = core::mem::replace(&mut graph.cache, Cache::new());
    let config = &request.config;
    let searcher = Searcher {
        settings: &config.search,
        observer: &config.observer,
        cache: &mut cache,
        libc_directory: graph.libc_directory(),
        tried_bytes: 0,
    };
    let group = Mapper {
        graph,
        request,
        searcher,
        purpose,
        group: Group::default(),
        absent_auxiliaries: 0,
    }
    .run();
    cache.release();
    graph.cache = cache;
    group
}

struct Mapper<'a> {
    graph: &'a Graph,
    request: &'a Request<'a>,
    searcher: Searcher<'a>,
    purpose: Use,
    group: Group,
    absent_auxiliaries: usize,
}

/// One request for a library.
#[derive(Clone, Copy)]
struct Want<'a> {
    name: &'a [u8],
    by: &'a Object,
    /// The position of the member that asks, or `None` for the open itself.
    parent: Option<usize>,
}

type Chosen = (Arc<Object>, Rule);

impl Mapper<'_> {
    fn run(mut self) -> Result<Group> {
        let request = self.request;
        let caller = request.caller.as_ref().unwrap_or(self.graph.program());
        self.add_member(Want {
            name: &request.source.name,
            by: caller,
            parent: None,
        })?;
        let mut position = 0;
        while position < self.group.members.len() {
            if position == limits::CLOSURE {
                return Err(Error::limit(
                    "the number of libraries in one open",
                    limits::CLOSURE,
                ));
            }
            if self.group.members[position].is_new {
                self.follow_new(position)
            } else {
                self.follow_loaded(position)
            }
            position += 1;
        }
        Ok(self.group)
    }

    fn follow_new(&mut self, position: usize) {
        let object = self.group.members[position].object.clone();
        for (entry, dependency) in object.dynamic.dependencies.iter().enumerate() {
            if is_report_full(&self.group.faults) || self.searcher.is_spent() {
                return;
            }
            match self.add_member(Want {
                name: &dependency.name,
                by: &object,
                parent: Some(position),
            }) {
                Ok(target) => self.group.members[position].needed.push(Edge {
                    target: target.id,
                    entry,
                }),
                Err(_) if dependency.is_optional && !self.searcher.is_spent() => {
                    self.absent_auxiliaries += 1;
                    if self.absent_auxiliaries > limits::REPORTED_LIBRARIES {
                        let what = "the number of absent DT_AUXILIARY libraries";
                        let error = Error::limit(what, limits::REPORTED_LIBRARIES);
                        return self.group.faults.push(error.in_object(object.label()));
                    }
                }
                Err(error) => self
                    .group
                    .faults
                    .push(error.with_chain(self.group.chain(Some(position)))),
            }
        }
    }

    fn follow_loaded(&mut self, position: usize) {
        self.group.follow_loaded(self.graph, position);
        let config = &self.request.config;
        let member = &self.group.members[position];
        if !(config.observer.is_set() || config.library_filter.is_active()) {
            return;
        }
        let mut faults = Vec::new();
        for edge in &member.needed {
            let target = &self.graph.nodes[&edge.target].object;
            let want = Want {
                name: &member.object.dynamic.dependencies[edge.entry].name,
                by: &member.object,
                parent: Some(position),
            };
            self.report(want, Some(&(target.clone(), presence(target))));
            faults.extend(
                self.check_allowed(want)
                    .and_then(|()| self.check_not_denied(want, target))
                    .err()
                    .map(|error| error.with_chain(self.group.chain(Some(position)))),
            );
        }
        self.group.faults.extend(faults);
    }

    fn report(&self, want: Want<'_>, chosen: Option<&Chosen>) {
        self.request.config.observer.emit(|| Event::Resolved {
            name: want.name,
            needed_by: want.parent.map(|_| want.by.label()),
            path: chosen.map(|(object, _)| object.label()),
            rule: chosen.map(|&(_, rule)| rule),
        });
    }

    /// Finds or maps the library for `want`, and makes it a member.
    fn add_member(&mut self, want: Want<'_>) -> Result<Arc<Object>> {
        let chosen = self
            .check_allowed(want)
            .and_then(|()| self.choose(want))
            .and_then(|chosen| self.check_not_denied(want, &chosen.0).map(|()| chosen));
        self.report(want, chosen.as_ref().ok());
        let (object, _) = chosen.map_err(|error| error.in_object(want.name))?;
        self.group.add(
            object.clone(),
            !self.graph.nodes.contains_key(&object.id),
            want.parent,
        );
        Ok(object)
    }

    fn is_from_host(&self, want: Want<'_>) -> bool {
        want.parent.is_none() && self.request.caller.is_none()
    }
}

/// Whether an open has found as many faults as one error should hold. Each carries a chain of
/// libraries, which may be as long as the closure.
pub fn is_report_full(faults: &[Error]) -> bool {
    let chains = faults.iter().map(|fault| fault.needed_by().size_hint().0);
    faults.len() >= limits::REPORTED_LIBRARIES || chains.sum::<usize>() >= limits::CLOSURE
}

fn presence(object: &Object) -> Rule {
    match object.kind {
        Kind::Mapped => Rule::Loaded,
        Kind::Host(_) => Rule::Host,
        Kind::Bridge(_) => Rule::Bridge,
    }
}
