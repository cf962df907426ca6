//! A library with everything that it needs, as one open sees it.

use super::graph::{Edge, Graph, Keys};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::limits;
use crate::link::{Id, Object};
use crate::sorted::Map;
use alloc::{format, sync::Arc, vec::Vec};

pub struct Member {
    pub object: Arc<Object>,
    pub is_new: bool,
    pub needed: Vec<Edge>,
    /// The position of the member that first needed it.
    parent: Option<usize>,
}

/// A library and its dependencies, breadth first. Dropping it unmaps the new ones.
#[derive(Default)]
pub struct Group {
    pub members: Vec<Member>,
    positions: Map<Id, usize>,
    /// The keys that the graph lacks for them.
    pub keys: Keys,
    /// Why it cannot be linked.
    pub faults: Vec<Error>,
}

impl Group {
    pub fn member(&self, id: Id) -> Option<&Member> {
        self.positions
            .get(&id)
            .map(|&position| &self.members[position])
    }

    pub fn new_objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.members
            .iter()
            .filter(|member| member.is_new)
            .map(|member| &member.object)
    }

    /// The members in the order of lookup: a filter comes after its filtees.
    pub fn scope(&self) -> Vec<Arc<Object>> {
        let mut is_listed = alloc::vec![false; self.members.len()];
        let in_order = self
            .members
            .iter()
            .enumerate()
            .flat_map(|(position, member)| {
                let filtees = member
                    .needed
                    .iter()
                    .filter(|edge| member.object.dynamic.dependencies[edge.entry].is_filtee);
                filtees
                    .filter_map(|edge| self.positions.get(&edge.target).copied())
                    .chain([position])
            });
        in_order
            .filter(|&position| !core::mem::replace(&mut is_listed[position], true))
            .map(|position| self.members[position].object.clone())
            .collect()
    }

    /// The members that led to the one at `first`, which is included.
    pub fn chain(&self, first: Option<usize>) -> Vec<Vec<u8>> {
        let positions = core::iter::successors(first, |&position| self.members[position].parent);
        positions
            .map(|position| self.members[position].object.label().to_vec())
            .collect()
    }

    /// Names `object` in `error`, with the chain of who needed it.
    pub fn blame(&self, object: &Object, error: Error) -> Error {
        error
            .in_object(object.label())
            .with_chain(self.chain(self.member(object.id).and_then(|member| member.parent)))
    }

    pub fn add(&mut self, object: Arc<Object>, is_new: bool, parent: Option<usize>) {
        self.positions.get_or_insert_with(object.id, || {
            self.members.push(Member {
                object,
                is_new,
                needed: Vec::new(),
                parent,
            });
            self.members.len() - 1
        });
    }

    /// The group of an object that is loaded.
    pub fn of_loaded(graph: &Graph, root: Arc<Object>) -> Self {
        let mut group = Self::default();
        group.add(root, false, None);
        let mut position = 0;
        while position < group.members.len() {
            group.follow_loaded(graph, position);
            position += 1;
        }
        group
    }

    /// Adds the dependencies of a member that was already loaded.
    pub fn follow_loaded(&mut self, graph: &Graph, position: usize) {
        for edge in graph
            .nodes
            .get(&self.members[position].object.id)
            .into_iter()
            .flat_map(|node| &node.needed)
        {
            if let Some(target) = graph.nodes.get(&edge.target) {
                self.add(target.object.clone(), false, Some(position));
                self.members[position].needed.push(*edge);
            }
        }
    }

    /// Fails if a dependency of `member` lacks a version that it requires.
    pub fn check_versions(&self, member: &Member) -> Result<()> {
        let object = &member.object;
        let mut by_name = Map::new();
        for edge in &member.needed {
            by_name.get_or_insert_with(&*object.dynamic.dependencies[edge.entry].name, || {
                edge.target
            });
        }
        let provider = |file| Some(&self.member(*by_name.get(&file)?)?.object);
        let lacking = object.symbols.needs().filter_map(|need| {
            let provider = provider(need.file)
                .filter(|it| !it.is_bridged_libm && !it.symbols.offers(need.version))?;
            let cause = format!(
                "it needs version {} of {}, which {} does not define",
                Text(need.version),
                Text(need.file),
                Text(provider.label())
            );
            let error = Error::new(ErrorKind::MissingVersion, cause).in_object(object.label());
            let (version, user) = (Text(need.version), Text(object.label()));
            let words = format!("version `{version}' not found (required by {user})");
            Some(error.in_glibcs_words_of(provider.label(), words))
        });
        Error::all(lacking.take(limits::REPORTED_LIBRARIES).collect())
    }
}
