//! Finding and mapping a library and everything that it needs.

use super::graph::{Edge, Graph, Key};
use super::group::Group;
use super::request::Request;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Phase, Rule};
use crate::image::Image;
use crate::link::{Config, Kind, Object, Space};
use crate::search::{Cache, Contents, Input, Origin, Paths, Searcher};
use crate::sys::file;
use crate::{host, limits};
use alloc::{ffi::CString, sync::Arc, vec::Vec};
use core::sync::atomic::AtomicUsize;
use object::elf;

/// Maps what `request` needs. It fails if the library itself is unusable; faults of its
/// dependencies are gathered in the group, so that all can be reported.
pub fn map(graph: &mut Graph, request: &Request<'_>) -> Result<Group> {
    let mut cache = core::mem::replace(&mut graph.cache, Cache::new());
    let config = &request.config;
    let searcher = Searcher {
        settings: &config.search,
        observer: &config.observer,
        cache: &mut cache,
        libc_directory: graph.libc_directory.as_deref(),
        tried_bytes: 0,
    };
    let group = Mapper {
        graph,
        request,
        searcher,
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
        self.settle(Want {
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
            match self.settle(Want {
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
        if !(config.observer.is_set() || config.library_filter.is_active())
            || !member.object.is_present()
        {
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
    fn settle(&mut self, want: Want<'_>) -> Result<Arc<Object>> {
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

    /// The host's own request needs no place on the allow-list, nor does what libc brings along.
    fn check_allowed(&self, want: Want<'_>) -> Result<()> {
        let name = file::split(want.name).1;
        let is_exempt = self.is_from_host(want) || want.by.is_runtime() || host::is_loader(name);
        if is_exempt || self.request.config.library_filter.permits(name) {
            Ok(())
        } else {
            Err(not_allowed().in_object(want.name))
        }
    }

    /// A denied library is refused under whatever name it is asked for.
    fn check_not_denied(&self, want: Want<'_>, chosen: &Object) -> Result<()> {
        let denied = &self.request.config.library_filter.denied;
        let names = [chosen.name(), file::split(chosen.path.to_bytes()).1];
        if names.iter().any(|&name| denied.contains(name)) && !want.by.is_runtime() {
            Err(not_allowed().in_object(want.name))
        } else {
            Ok(())
        }
    }

    fn is_from_host(&self, want: Want<'_>) -> bool {
        want.parent.is_none() && self.request.caller.is_none()
    }

    fn choose(&mut self, want: Want<'_>) -> Result<Chosen> {
        let request = self.request;
        if let Some(contents) = request
            .source
            .contents
            .as_ref()
            .filter(|_| want.parent.is_none())
        {
            return self.take_supplied(want, contents.lend(), want.name);
        }
        let settings = &request.config.search;
        let replacement = settings.replacements.get(want.name);
        let name = replacement.map_or(want.name, Vec::as_slice);
        if name.is_empty() || name.contains(&0) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a library's name cannot be empty or hold a NUL",
            ));
        }
        let is_trusted = self.is_from_host(want) || replacement.is_some();
        if !name.contains(&b'$') {
            return self.choose_by_name(want, name, is_trusted);
        }
        let mut outcome = Err(Error::new(
            ErrorKind::NotFound,
            "a token in its name, such as $ORIGIN, has no value here",
        ));
        for name in want
            .by
            .paths
            .origin
            .expand(name, self.searcher.libc_directory)
        {
            outcome = outcome.or_else(|_| self.choose_by_name(want, &name, is_trusted));
        }
        outcome
    }

    fn choose_by_name(&mut self, want: Want<'_>, name: &[u8], is_trusted: bool) -> Result<Chosen> {
        let settings = &self.request.config.search;
        let is_path = name.contains(&b'/');
        let key = Key::of_request(name);
        let known = self.known(key.clone()).or_else(|| {
            // A supplied library goes by its name as given.
            is_path.then(|| self.known(Key::Name(name.to_vec())))?
        });
        if let Some(chosen) = known.or_else(|| self.runtime_for(name)) {
            return Ok(chosen);
        }
        let chosen = match settings
            .resolver
            .as_ref()
            .and_then(|resolver| resolver(name))
        {
            Some(source) => match source.contents {
                Some(contents) => self.take_supplied(want, contents, &source.name)?,
                None => self.search(want, &source.name)?,
            },
            None if !host::IS_DYNAMIC && (host::is_libc(name) || host::is_musl(name)) => {
                return Err(no_libc());
            }
            None if is_path && !is_trusted && !settings.admits(name) => {
                return Err(Error::new(
                    ErrorKind::Denied,
                    "it is outside the directories that the host allows",
                ));
            }
            None => self.search(want, name)?,
        };
        self.remember(&chosen.0, key);
        Ok(chosen)
    }

    fn search(&mut self, want: Want<'_>, name: &[u8]) -> Result<Chosen> {
        let input = self.searcher.find(name, &want.by.paths)?;
        self.take(want, &input)
    }

    fn take_supplied(
        &mut self,
        want: Want<'_>,
        contents: Contents<'_>,
        name: &[u8],
    ) -> Result<Chosen> {
        if let Some(chosen) = self
            .request
            .mode
            .no_load
            .then(|| self.known(Key::Name(name.to_vec())))
            .flatten()
        {
            return Ok(chosen);
        }
        let chosen = self.take(
            want,
            &Input::new(contents, name, Rule::Supplied).map_err(|error| error.in_object(name))?,
        )?;
        // The name is only a label, so the working directory has no part in it.
        self.remember(&chosen.0, Key::Name(name.to_vec()));
        Ok(chosen)
    }

    /// The object for an open file: one that is loaded from the same file, or a new one.
    fn take(&mut self, want: Want<'_>, input: &Input<'_>) -> Result<Chosen> {
        let (mapped, copied) = (
            input.id.map(Key::File),
            input.id.map(|id| Key::Copy(id, input.edition)),
        );
        let loaded = mapped
            .iter()
            .chain(&copied)
            .find_map(|key| self.known(key.clone()));
        if let Some(chosen) = loaded.or_else(|| self.host_copy(input)) {
            return Ok(chosen);
        }
        if self.request.mode.no_load {
            return Err(Error::new(ErrorKind::NotLoaded, "it is not loaded"));
        }
        let object = self
            .request
            .config
            .observer
            .phase(Phase::Map, &input.path, |count| {
                let object = self
                    .map(want, input)
                    .map_err(|error| error.in_object(&input.path))?;
                *count = object.image.layout.segments.len();
                Ok(object)
            })?;
        if let Some(chosen) = self.runtime_for(object.name()) {
            return Ok(chosen);
        }
        if host::is_libc(object.name()) {
            return Err(no_libc().in_object(&input.path));
        }
        let keys = [
            if object.image.is_copy { copied } else { mapped },
            object.dynamic.soname.clone().map(Key::Name),
        ];
        keys.into_iter()
            .flatten()
            .for_each(|key| self.remember(&object, key));
        Ok((object, input.rule))
    }

    fn map(&self, want: Want<'_>, input: &Input<'_>) -> Result<Arc<Object>> {
        let (config, mode) = (&self.request.config, self.request.mode);
        let path = CString::new(input.path.clone()).map_err(|_| {
            Error::new(
                ErrorKind::InvalidInput,
                "a library's name cannot hold a NUL",
            )
        })?;
        let is_runtime = self.is_runtime_part(input);
        let config = if is_runtime {
            Arc::new(Config {
                space: Space::SHARED,
                ..Config::default()
            })
        } else {
            config.clone()
        };
        // What `dlopen` loads inherits the program's RPATH, and not its caller's.
        let parent = if want.parent.is_some() {
            &want.by.paths
        } else {
            &self.graph.program().paths
        };
        let image = Image::map(input, config.memory.as_ref())?;
        Object::new(Kind::Mapped, path, image, config, &|object| {
            check_openable(object)?;
            let origin = if input.rule == Rule::Supplied {
                Origin::Unknown
            } else {
                Origin::of(&input.path)
            };
            object.paths = Paths::new(
                &object.dynamic,
                origin,
                parent,
                self.searcher.libc_directory,
            )?;
            object.binds_deep = mode.deep_bind && !is_runtime;
            // A policy on imports has to be enforced before any code runs.
            if mode.lazy
                && !(is_runtime
                    || object.dynamic.binds_now()
                    || object.config.import_filter.is_active())
            {
                object.late_edges = (0..object.relocations.plt_count())
                    .map(|_| AtomicUsize::new(0))
                    .collect();
            }
            Ok(())
        })
    }

    /// Whether this is the system's own copy of a part of libc. A name alone earns no such trust.
    fn is_runtime_part(&self, input: &Input<'_>) -> bool {
        let name = file::split(&input.path).1;
        let beside_libc = || {
            file::status_at(&file::join(self.searcher.libc_directory?, name))
                .map(|status| status.id)
        };
        match input.rule {
            Rule::Runtime => true,
            Rule::Cache | Rule::Default if name == host::UNWINDER => true,
            _ => host::is_glibc_part(name) && input.id.is_some() && beside_libc() == input.id,
        }
    }

    fn known(&self, key: Key) -> Option<Chosen> {
        let space = self.request.config.space;
        let id = self
            .graph
            .keys
            .find(space, key.clone())
            .or_else(|| self.group.keys.find(space, key))?;
        let object = self
            .graph
            .nodes
            .get(&id)
            .map(|node| &node.object)
            .or_else(|| Some(&self.group.member(id)?.object))?;
        Some((object.clone(), presence(object)))
    }

    fn remember(&mut self, object: &Object, key: Key) {
        self.group.keys.0.insert((object.space(), key, object.id));
    }

    /// What stands for a library that a process can have only once, wherever its file is.
    fn runtime_for(&self, soname: &[u8]) -> Option<Chosen> {
        if host::bridge::provides(soname) {
            return self
                .graph
                .host
                .iter()
                .find(|object| object.kind == Kind::Bridge)
                .map(|bridge| (bridge.clone(), Rule::Bridge));
        }
        (host::is_libc(soname) || soname == host::UNWINDER)
            .then(|| self.known(Key::Name(soname.to_vec())))?
    }

    /// The host's module from the same file. Equal headers single it out before any `stat`.
    fn host_copy(&self, input: &Input<'_>) -> Option<Chosen> {
        let is_visible =
            |object: &Object| object.is_runtime() || !self.request.config.space.is_isolated();
        let is_same = |object: &Object| {
            file::status_at(object.path.to_bytes())
                .is_some_and(|status| Some(status.id) == input.id)
        };
        let mut modules =
            self.graph.host.iter().filter(|object| {
                is_visible(object) && object.image.headers.resemble(&input.headers)
            });
        modules
            .find(|object| is_same(object))
            .map(|object| (object.clone(), Rule::Host))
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
        Kind::Host { .. } => Rule::Host,
        Kind::Bridge => Rule::Bridge,
    }
}

fn check_openable(object: &Object) -> Result<()> {
    let (flags, config) = (object.dynamic.flags_1, &object.config);
    let (kind, cause) = if flags.contains(elf::DF_1_PIE) {
        (
            ErrorKind::InvalidFile,
            "the file is an executable (DF_1_PIE), not a shared object; build it with -shared",
        )
    } else if flags.contains(elf::DF_1_NOOPEN) {
        (ErrorKind::Denied, "it was linked with -z nodlopen")
    } else if !object.image.suits_cpu() {
        (
            ErrorKind::WrongMachine,
            "it was built for a higher ISA level than this CPU has",
        )
    } else if config.refuse_text_relocations && object.dynamic.has_text_relocations() {
        (
            ErrorKind::Denied,
            "it has text relocations, which the host refuses; rebuild it with -fPIC",
        )
    } else if config.refuse_executable_stack && object.image.layout.executable_stack {
        (
            ErrorKind::Denied,
            "it asks for an executable stack, which the host refuses; link it with -z noexecstack",
        )
    } else {
        return Ok(());
    };
    Err(Error::new(kind, cause))
}

fn not_allowed() -> Error {
    Error::new(ErrorKind::Denied, "the host does not allow this library")
}

fn no_libc() -> Error {
    let advice = match cfg!(feature = "std") {
        true if host::HAS_BRIDGE || host::IS_DYNAMIC => {
            "use a build of the library for this program's libc"
        }
        true => "build this static program with sograft's `bridge` feature",
        false => "link the plugin with -nostdlib, and supply its imports",
    };
    Error::new(
        ErrorKind::Unsupported,
        "a process cannot load a second C library",
    )
    .note(advice)
}
