//! Running one object's constructors or destructors, with the lock released.

use super::graph::State;
use super::lock::Locked;
use super::postponed::{self, Job};
use crate::event::{Event, Phase};
use crate::link::{Id, Object, Services};

/// Whether observers hear of the work.
#[derive(Clone, Copy)]
pub enum Reporting<'a> {
    /// They do. Should one panic, these jobs finish what was begun.
    On(&'a [Job]),
    /// This is the clearing up after a panic, which a second one would turn into an abort.
    Off,
}

pub fn initialise(graph: &mut Locked, id: Id, reporting: Reporting<'_>) {
    let states = (State::Linked, State::Initialised);
    advance(graph, id, states, Phase::Initialise, reporting, [|_| {}; 2]);
}

pub fn finalise(graph: &mut Locked, id: Id, reporting: Reporting<'_>, services: &Services) {
    let states = (State::Initialised, State::Finalised);
    advance(
        graph,
        id,
        states,
        Phase::Finalise,
        reporting,
        [services.finalising, services.finalised],
    );
}

/// Takes an object that is in the state `from` to the state `to`, between two calls.
fn advance(
    graph: &mut Locked,
    id: Id,
    (from, to): (State, State),
    phase: Phase,
    reporting: Reporting<'_>,
    [before, afterwards]: [fn(&Object); 2],
) {
    let node = graph.nodes.get(&id).filter(|node| node.state == from);
    let Some(lifecycle) = node.and_then(|node| node.lifecycle.clone()) else {
        return;
    };
    let (object, count) = (lifecycle.object(), lifecycle.count(phase));
    let library = object.label();
    // The state changes only after this, so that a panic leaves it true.
    report(graph, object, reporting, Event::Begin { phase, library });
    if let Some(node) = graph.nodes.get_mut(&id).filter(|node| node.state == from) {
        node.state = to;
        graph.unlocked(|| {
            before(object);
            lifecycle.run(phase);
            afterwards(object);
        });
    }
    report(
        graph,
        object,
        reporting,
        Event::End {
            phase,
            library,
            count,
        },
    );
}

fn report(graph: &mut Locked, object: &Object, reporting: Reporting<'_>, event: Event<'_>) {
    struct IfItPanics<'a>(&'a [Job]);
    impl Drop for IfItPanics<'_> {
        fn drop(&mut self) {
            self.0.iter().copied().for_each(postponed::add);
        }
    }
    let observer = &object.config.observer;
    if let Reporting::On(jobs) = reporting
        && observer.is_set()
    {
        let guard = IfItPanics(jobs);
        graph.unlocked(|| observer.emit(|| event));
        core::mem::forget(guard);
    }
}
