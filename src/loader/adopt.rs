//! Keeping the graph in step with the modules that the system has loaded.

use super::graph::{Edge, Graph, Key, Node, Pin, State};
use super::hooks;
use super::scan::Scan;
use crate::link::{DIRECTORY, Object};
use crate::os::path;
use crate::sorted::Set;
use alloc::{sync::Arc, vec::Vec};

impl Graph {
    /// Takes in a scan, unless it has a later one.
    pub fn adopt(&mut self, scan: &Arc<Scan>) {
        if (self.scan.as_ref()).is_some_and(|own| own.number >= scan.number) {
            return;
        }
        let present: Set<_> = scan.objects.iter().map(|object| object.id).collect();
        let known = self.host().iter().map(|object| object.id);
        let gone: Vec<_> = known.filter(|id| !present.contains(id)).collect();
        let is_fresh = |object: &&Arc<Object>| !self.nodes.contains_key(&object.id);
        let fresh: Vec<_> = scan.objects.iter().filter(is_fresh).cloned().collect();

        self.scan = Some(scan.clone());
        self.remove(&gone);
        self.insert(fresh.iter().map(|object| node(scan, object)).collect());
        // A module that was already there may have been found under another name since.
        for (id, name) in &scan.names {
            self.add_key(*id, Key::Name(name.clone()));
        }
        DIRECTORY.update(|directory| {
            fresh.iter().for_each(|object| directory.add(object, None));
            directory.set_host(&scan.objects, &scan.global, scan.stamp);
        });
        self.unpatched.retain(|object| present.contains(&object.id));
        let wanted = fresh.into_iter().filter(|it| hooks::is_wanted(it));
        self.unpatched.extend(wanted);
    }
}

fn node(scan: &Scan, object: &Arc<Object>) -> Node {
    let dependencies = object.dynamic.dependencies.iter().enumerate();
    let needed = dependencies.filter_map(|(entry, dependency)| {
        let by_name = scan
            .names
            .iter()
            .find(|(_, name)| **name == *dependency.name);
        let by_file = || {
            let file = path::split(&dependency.name).1;
            let is_file = |other: &&Arc<Object>| path::split(other.path.to_bytes()).1 == file;
            scan.objects.iter().find(is_file).map(|other| other.id)
        };
        let target = by_name.map(|&(id, _)| id).or_else(by_file)?;
        Some(Edge { target, entry })
    });
    Node {
        pin: Some(Pin::Host),
        ..Node::new(object.clone(), needed.collect(), State::Initialised)
    }
}
