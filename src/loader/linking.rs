//! The second step of an open: binding a group's new objects. None of their code runs.

use super::group::Group;
use super::request::Request;
use super::{closure, order};
use crate::error::{Error, Result};
use crate::image::Use;
use crate::link::{DIRECTORY, Linked, Linker, Object, Overrides, Sieve, StaticTlsMoves};
use crate::sorted::Set;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;

#[derive(Default)]
pub struct LinkedGroup {
    /// The new objects, dependencies first.
    pub objects: Vec<Linked>,
    pub scope: Vec<Arc<Object>>,
    /// The objects whose unique symbols have come into use.
    pub uniques: Vec<Arc<Object>>,
    pub static_tls: StaticTlsMoves,
}

pub fn link(group: &Group, request: &Request<'_>, purpose: Use) -> Result<LinkedGroup> {
    let scope = group.scope();
    let Some(first_new) = group.new_objects().map(|object| object.id).min() else {
        return Ok(LinkedGroup {
            scope,
            ..LinkedGroup::default()
        });
    };
    let space = request.config.space;
    let (global, [host_global, host_modules, old_uniques]) = DIRECTORY.read(|directory| {
        let global = directory
            .global(space)
            .filter(|object| !object.is_doomed.load(SeqCst));
        let all = directory.overrides(space);
        let lists = [all.host_global, all.host_modules, all.uniques];
        (
            global.cloned().collect::<Vec<_>>(),
            lists.map(<[_]>::to_vec),
        )
    });
    let static_tls = StaticTlsMoves::default();
    let linker = |scope, sieve| {
        let (services, observer) = (request.services, &request.config.observer);
        Linker {
            sieve,
            scope,
            overrides: Overrides {
                host_global: &host_global,
                host_modules: &host_modules,
                uniques: &old_uniques,
            },
            static_tls: &static_tls,
            services,
            observer,
            is_dry: purpose == Use::Checking,
        }
    };
    let (first, second) = if request.mode.deep_bind {
        (&scope, &global)
    } else {
        (&global, &scope)
    };
    let mut seen = Set::new();
    let ahead = order::ahead_of_host(&scope, &host_global);
    let all = ahead.iter().chain(first).chain(second);
    let all: Vec<_> = all.filter(|object| seen.insert(object.id)).collect();
    // Supplied memory means no `mmap`, and so no sieve.
    let sieve = Sieve::new(&all, |object| {
        let is_linked_here = object.is_mapped() && object.id >= first_new && !object.is_runtime();
        if is_linked_here && object.config.memory.is_none() {
            object.eager_lookups()
        } else {
            0
        }
    });
    let root = &group.members[0].object;
    // Linking reads few of a library's own names, and its opener is about to look some up.
    for table in root.symbols.tables() {
        root.image.prefault(table);
    }
    // A dependency that stays for good would keep the library too, if it were bound to that one's
    // copy of a template.
    let root_last = root.reloading.has_private_uniques.then(|| {
        let others = all.iter().copied().filter(|object| object.id != root.id);
        linker(others.chain([root]).collect(), None)
    });
    let ordinary = linker(all, sieve);
    // A part of libc outlives this open and serves every namespace, so it binds to nothing else.
    let runtime = linker(
        host_global
            .iter()
            .chain(scope.iter().filter(|object| object.is_runtime()))
            .collect(),
        None,
    );

    let (mut objects, mut uniques, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for member in order::for_constructors(group)
        .into_iter()
        .filter_map(|id| group.member(id))
        .filter(|member| member.is_new)
    {
        if closure::is_report_full(&faults) {
            break;
        }
        let object = &member.object;
        faults.extend(
            group
                .check_versions(member)
                .err()
                .map(|error| group.blame(object, error)),
        );
        let linker = if object.is_runtime() {
            &runtime
        } else {
            root_last
                .as_ref()
                .filter(|_| object.id != root.id)
                .unwrap_or(&ordinary)
        };
        match linker.link(object, &mut uniques) {
            Ok(linked) => objects.push(linked),
            Err(error) => faults.push(group.blame(object, error)),
        }
    }
    Error::all(faults)?;
    let uniques = uniques.into_iter().cloned().collect();
    Ok(LinkedGroup {
        objects,
        scope,
        uniques,
        static_tls,
    })
}
