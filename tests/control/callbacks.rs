//! What an observer may do, under the loader's lock and outside it.

use std::sync::{Arc, Mutex};

use crate::common::is_mapped;
use crate::common::stage::{Exports, Load, Stage, load, staged};
use sograft::{ErrorKind, Event, Options, Phase, locate};

fn values(stage: &mut Stage) {
    stage.value("libobserved.so", 1, &[]);
    stage.value("libother.so", 2, &[]);
}

/// Opens and closes a library, and gives what `act` made of the start of each phase.
fn in_each_phase<T: Send + 'static>(
    act: impl Fn() -> T + Send + Sync + 'static,
) -> Vec<(Phase, T)> {
    let results = Arc::new(Mutex::new(Vec::new()));
    let record = results.clone();
    let options = Options::new().observer(move |event| {
        if let Event::Begin { phase, .. } = *event {
            record.lock().unwrap().push((phase, act()));
        }
    });
    options.load("./libobserved.so").close().unwrap();
    std::mem::take(&mut results.lock().unwrap())
}

#[test]
fn observer_can_open_only_around_constructors_and_destructors() {
    staged(values, || {
        let open = || {
            // SAFETY: the library only gives a number.
            let opened = unsafe { Options::new().open("./libother.so") };
            opened.map(drop).map_err(|error| error.kind())
        };
        let refused = Err(ErrorKind::Reentered);
        let expected = [
            (Phase::Search, refused),
            (Phase::Map, refused),
            (Phase::Link, refused),
            (Phase::Initialise, Ok(())),
            (Phase::Finalise, Ok(())),
        ];
        assert_eq!(in_each_phase(open), expected);
    });
}

#[test]
fn observer_can_look_up_and_locate_in_every_phase() {
    staged(values, || {
        let other = load("./libother.so");
        let results = in_each_phase(move || {
            let program = sograft::Library::this().unwrap();
            assert!(program.address("malloc").is_some() && program.address("absent").is_none());
            let location = locate(other.address("value").unwrap().as_ptr()).unwrap();
            assert_eq!(location.symbol(), Some(c"value"));
            other.call("value")
        });
        let values: Vec<_> = results.into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, [2; 5]);
    });
}

#[test]
fn close_under_the_lock_is_an_error_and_takes_effect_after_the_open() {
    staged(values, || {
        let other = Mutex::new(Some(load("./libother.so")));
        let results = in_each_phase(move || {
            let closed = other.lock().unwrap().take().map(|other| other.close());
            let refusal = closed.map(|closed| closed.unwrap_err().kind());
            (refusal, is_mapped("libother.so"))
        });
        let first = (Phase::Search, (Some(ErrorKind::Reentered), true));
        assert_eq!(results.first(), Some(&first));
        assert_eq!(results.last(), Some(&(Phase::Finalise, (None, false))));
    });
}
