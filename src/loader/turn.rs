//! Threads take turns to run constructors and destructors, as they do under glibc's one lock.
//!
//! Unlike that lock, a turn cannot deadlock. A constructor may wait for a thread that opens a
//! library, so a thread that it starts inherits its ticket and may go ahead at once. Any other
//! goes ahead once one constructor has kept it waiting for [`PATIENCE`].

use super::lock::{self, Locked};
use crate::{host, os};
use alloc::vec::Vec;
use core::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
struct Holder {
    thread: usize,
    ticket: usize,
}

#[derive(Default)]
pub struct Turns {
    /// Each has gone ahead of the one before, which is taken to be waiting for it.
    holders: Vec<Holder>,
    last_ticket: usize,
}

impl Turns {
    pub const fn new() -> Self {
        Self {
            holders: Vec::new(),
            last_ticket: 0,
        }
    }

    fn own(&self) -> Option<usize> {
        let this_thread = os::current_thread();
        self.holders.iter().rposition(|it| it.thread == this_thread)
    }

    /// The ticket of the turn that the calling thread has to wait for.
    fn obstacle(&self) -> Option<usize> {
        let current = self.holders.last()?.ticket;
        (self.own().is_none() && current != host::ticket()).then_some(current)
    }

    #[cfg(feature = "std")]
    pub fn is_free(&self) -> bool {
        self.holders.is_empty()
    }

    /// In a forked child.
    #[cfg(feature = "std")]
    pub fn forget_other_threads(&mut self) {
        self.holders.retain(|it| it.thread == os::current_thread());
    }
}

/// Waits until the calling thread may take a turn. If one turn outlasts `patience`, it gives up and
/// gives that turn's ticket.
pub fn wait(graph: &mut Locked, patience: Duration) -> Option<usize> {
    while let Some(ticket) = graph.turns.obstacle() {
        let deadline = os::process::now() + patience;
        while graph.turns.obstacle() == Some(ticket) {
            let Some(left) = deadline.checked_sub(os::process::now()) else {
                return Some(ticket);
            };
            lock::wait_for_progress(graph, Some(left));
        }
    }
    None
}

/// Runs `work` in a turn of the calling thread's, which ends even if a C++ exception leaves it.
pub fn take<R>(graph: &mut Locked, patience: Duration, work: impl FnOnce(&mut Locked) -> R) -> R {
    struct Turn<'a> {
        graph: &'a mut Locked,
        ticket_afterwards: usize,
    }
    impl Drop for Turn<'_> {
        fn drop(&mut self) {
            host::replace_ticket(self.ticket_afterwards);
            if let Some(position) = self.graph.turns.own() {
                self.graph.turns.holders.remove(position);
            }
            lock::report_progress(self.graph);
        }
    }
    let overtaken = wait(graph, patience);
    let turns = &mut graph.turns;
    turns.last_ticket += 1;
    // A nested open keeps its ticket, so that the threads that are already started stay welcome.
    let ticket = (turns.own()).map_or(turns.last_ticket, |own| turns.holders[own].ticket);
    let thread = os::current_thread();
    turns.holders.push(Holder { thread, ticket });
    let inherited = host::replace_ticket(ticket);
    let turn = Turn {
        graph,
        // It need not wait for the same constructor twice.
        ticket_afterwards: overtaken.unwrap_or(inherited),
    };
    work(turn.graph)
}
