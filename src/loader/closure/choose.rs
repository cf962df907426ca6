//! From a name to an object: one that is loaded, one of the host's, or a new one.

use super::runtime::no_libc;
use super::{Chosen, Mapper, Want, presence, saved};
use crate::elf::Role;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Phase, Rule};
use crate::host;
use crate::image::Use;
use crate::link::Object;
use crate::loader::graph::Key;
use crate::os::file;
use crate::search::{Contents, Input};
use alloc::vec::Vec;

impl Mapper<'_> {
    pub(super) fn choose(&mut self, want: Want<'_>) -> Result<Chosen> {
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
        // glibc does the same: the name may lead out of the directories that the system trusts.
        if want.parent.is_some() && !is_trusted && host::is_secure() {
            let cause = "a privileged program allows no token, such as $ORIGIN, in DT_NEEDED";
            return Err(Error::new(ErrorKind::Denied, cause));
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
        let name = match want.by.paths.is_for_musl && !is_path && host::is_part_of_musl(name) {
            true => b"libc.so",
            false => name,
        };
        let key = Key::of_request(name);
        let known = self.known(key.clone()).or_else(|| {
            // A supplied library goes by its name as given.
            is_path.then(|| self.known(Key::Name(name.to_vec())))?
        });
        if let Some(chosen) = known.or_else(|| self.runtime_for(want, name)) {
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
            None if !host::IS_DYNAMIC && (host::is_libc(name) || host::is_musl(name))
                || want.parent.is_some() && host::is_musl(name) =>
            {
                return Err(no_libc(name));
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

    fn role(&self, want: Want<'_>) -> Role {
        match self.is_from_host(want) {
            true if self.request.mode.is_executable => Role::Program,
            true => Role::LibraryOrObject,
            false => Role::Library,
        }
    }

    fn search(&mut self, want: Want<'_>, name: &[u8]) -> Result<Chosen> {
        let input = self.searcher.find(name, &want.by.paths, self.role(want))?;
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
            &Input::in_role(self.role(want), contents, name, Rule::Supplied)
                .map_err(|error| error.in_object(name))?,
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
                let saved = match self.purpose {
                    Use::Checking => Ok(None),
                    _ => saved::for_tools(input, &self.request.config),
                };
                let object = saved
                    .and_then(|saved| self.admit(want, saved.as_ref().unwrap_or(input)))
                    .map_err(|error| error.in_object(&input.path))?;
                *count = object.image.layout.segments.len();
                Ok(object)
            })?;
        if let Some(chosen) = self.runtime_for(want, object.name()) {
            return Ok(chosen);
        }
        if host::is_libc(object.name()) {
            return Err(no_libc(object.name()).in_object(&input.path));
        }
        let keys = [
            if object.image.holds_file() && input.contents.file().is_some() {
                mapped
            } else {
                copied
            },
            object.dynamic.soname.clone().map(Key::Name),
        ];
        keys.into_iter()
            .flatten()
            .for_each(|key| self.remember(&object, key));
        Ok((object, input.rule))
    }

    pub(super) fn known(&self, key: Key) -> Option<Chosen> {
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

    pub(super) fn remember(&mut self, object: &Object, key: Key) {
        self.group.keys.insert(object.space(), key, object.id);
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
            self.graph.host().iter().filter(|object| {
                is_visible(object) && object.image.headers.resemble(&input.headers)
            });
        modules
            .find(|object| is_same(object))
            .map(|object| (object.clone(), Rule::Host))
    }
}
