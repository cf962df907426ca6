//! An observer that gathers counts and time per phase.
#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::vec::Vec;

use super::Name;
use crate::event::{Event, Phase};

/// Counts and times what the loader does for the [`Options`](crate::Options) that it observes.
///
/// Clones share one record.
///
/// ```
/// use sograft::{Options, Phase, Profile};
///
/// let profile = Profile::new();
/// let options = Options::new().observer(profile.observer());
/// // SAFETY: the C maths library is sound to load.
/// unsafe { options.open("libm.so.6")? }.close()?;
/// println!("{} files tried", profile.files_tried());
/// println!("linking took {:?}", profile.total(Phase::Link).time);
/// # Ok::<(), sograft::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profile(Arc<Mutex<Record>>);

/// One phase of the work on one library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// What was done.
    pub phase: Phase,
    /// The path of the library, or the name asked for if a search found nothing.
    pub library: Vec<u8>,
    /// The kernel's id for the thread that did it.
    pub thread: u32,
    /// When it began, counted from [`Profile::new`].
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// How much of that went to spans inside it, as when a constructor opens a library.
    pub nested: Duration,
    /// The `count` of its [`Event::End`].
    pub count: usize,
}

/// The sum of some spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Total {
    /// How many spans.
    pub spans: usize,
    /// The sum of their counts.
    pub count: usize,
    /// Their time, less that of spans inside them, so that no time counts twice.
    pub time: Duration,
}

#[derive(Debug)]
struct Record {
    origin: Instant,
    /// Begun and not ended, on all threads, innermost last.
    open: Vec<Span>,
    ended: Vec<Span>,
    files_tried: usize,
    symbols_bound: usize,
}

impl Profile {
    /// An empty record.
    pub fn new() -> Profile {
        Profile(Arc::new(Mutex::new(Record {
            origin: Instant::now(),
            open: Vec::new(),
            ended: Vec::new(),
            files_tried: 0,
            symbols_bound: 0,
        })))
    }

    /// The hook to give to [`Options::observer`](crate::Options::observer).
    pub fn observer(&self) -> impl Fn(&Event<'_>) + Send + Sync + use<> {
        let profile = self.clone();
        move |event| profile.record().observe(event)
    }

    /// Every finished span, in the order in which they began.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = self.record().ended.clone();
        spans.sort_by_key(|span| span.start);
        spans
    }

    /// Each [`Span::library`] once, in the order of first appearance.
    pub fn libraries(&self) -> Vec<Vec<u8>> {
        let mut seen = HashSet::new();
        let libraries = self.spans().into_iter().map(|span| span.library);
        libraries.filter(|path| seen.insert(path.clone())).collect()
    }

    /// The sum for one phase over all libraries.
    pub fn total(&self, phase: Phase) -> Total {
        self.sum(|span| span.phase == phase)
    }

    /// The sum for one phase of the library with this path.
    pub fn library_total(&self, library: impl Name, phase: Phase) -> Total {
        self.sum(|span| span.phase == phase && span.library == library.as_name())
    }

    /// How many candidate files the searches looked at.
    pub fn files_tried(&self) -> usize {
        self.record().files_tried
    }

    /// How many references found a definition.
    pub fn symbols_bound(&self) -> usize {
        self.record().symbols_bound
    }

    fn sum(&self, wanted: impl Fn(&&Span) -> bool) -> Total {
        let mut total = Total::default();
        for span in self.record().ended.iter().filter(wanted) {
            total.spans += 1;
            total.count += span.count;
            total.time += span.duration.saturating_sub(span.nested);
        }
        total
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Profile {
    fn default() -> Profile {
        Profile::new()
    }
}

impl Record {
    fn observe(&mut self, event: &Event<'_>) {
        match *event {
            Event::Tried { .. } => self.files_tried += 1,
            // A search begins under a name. Filing it under the path keeps a library's spans
            // together.
            Event::Resolved {
                name,
                path: Some(path),
                ..
            } => {
                let is_the_search =
                    |span: &&mut Span| span.phase == Phase::Search && span.library == name;
                let thread = this_thread();
                let recent = self
                    .ended
                    .iter_mut()
                    .rev()
                    .filter(|span| span.thread == thread);
                // Only its mapping comes between a search and its result.
                if let Some(search) = recent.take(2).find(is_the_search) {
                    search.library = path.to_vec();
                }
            }
            Event::Bound {
                provider: Some(_), ..
            } => self.symbols_bound += 1,
            Event::Begin { phase, library } => self.open.push(Span {
                phase,
                library: library.to_vec(),
                thread: this_thread(),
                start: self.origin.elapsed(),
                duration: Duration::ZERO,
                nested: Duration::ZERO,
                count: 0,
            }),
            Event::End { count, .. } => self.end(count),
            _ => {}
        }
    }

    fn end(&mut self, count: usize) {
        let (now, thread) = (self.origin.elapsed(), this_thread());
        let innermost = |open: &[Span]| open.iter().rposition(|span| span.thread == thread);
        let Some(index) = innermost(&self.open) else {
            return;
        };
        let span = self.open.remove(index);
        let duration = now - span.start;
        if let Some(outer) = innermost(&self.open) {
            self.open[outer].nested += duration;
        }
        self.ended.push(Span {
            duration,
            count,
            ..span
        });
    }
}

/// Not `std::thread::current`, which panics in destructors that run as a thread or process ends.
fn this_thread() -> u32 {
    crate::os::thread::id()
}
