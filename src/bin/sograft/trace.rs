//! `trace`: where the time of an open and a close goes.

use std::io::{self, Write};
use std::time::{Duration, Instant};
use std::{fs, process};

use serde::Serialize;
use serde_json::{Value, json};
use sograft::{Phase, Profile, Span};

use crate::Outcome;
use crate::args::Trace;
use crate::output::{BOLD, Report};
use crate::text::Text;

const PHASES: [Phase; 5] = [
    Phase::Search,
    Phase::Map,
    Phase::Link,
    Phase::Initialise,
    Phase::Finalise,
];

pub fn trace(trace: &Trace) -> Outcome {
    let profile = Profile::new();
    let options = trace.load.mode.options().observer(profile.observer());
    let start = Instant::now();
    let library = crate::run::open(&options, &trace.load.lib)?;
    let open = start.elapsed();
    library.close()?;
    let close = start.elapsed() - open;

    match &trace.chrome {
        Some(path) => {
            let events: Vec<_> = profile.spans().iter().map(chrome_event).collect();
            fs::write(path, json!({ "traceEvents": events }).to_string()).map_err(|error| {
                format!("cannot write {}: {error}", Text::from(path.as_os_str()))
            })?;
        }
        None => Times::new(&profile, open, close).print(trace.json)?,
    }
    Ok(0)
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

fn chrome_event(span: &Span) -> Value {
    let library = Text::from(&*span.library);
    json!({
        "name": format!("{} {library}", span.phase),
        "cat": span.phase.to_string(),
        "ph": "X",
        "ts": micros(span.start),
        "dur": micros(span.duration),
        "pid": process::id(),
        "tid": span.thread,
        "args": { "library": library, "count": span.count },
    })
}

#[derive(Serialize)]
struct Times {
    open_us: f64,
    close_us: f64,
    files_tried: usize,
    symbols_bound: usize,
    /// The sums over all libraries.
    phases: Vec<Cell>,
    libraries: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    library: Text,
    phases: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    phase: String,
    time_us: f64,
    count: usize,
}

impl Times {
    fn new(profile: &Profile, open: Duration, close: Duration) -> Times {
        let cells = |total: &dyn Fn(Phase) -> sograft::Total| {
            let cell = |phase: Phase| Cell {
                phase: phase.to_string(),
                time_us: micros(total(phase).time),
                count: total(phase).count,
            };
            Vec::from(PHASES.map(cell))
        };
        let row = |library: Vec<u8>| Row {
            phases: cells(&|phase| profile.library_total(&library, phase)),
            library: Text::from(&*library),
        };
        Times {
            open_us: micros(open),
            close_us: micros(close),
            files_tried: profile.files_tried(),
            symbols_bound: profile.symbols_bound(),
            phases: cells(&|phase| profile.total(phase)),
            libraries: profile.libraries().into_iter().map(row).collect(),
        }
    }
}

impl Report for Times {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = |cells: &[Cell], show: fn(&Cell) -> String| -> String {
            cells
                .iter()
                .map(|cell| format!("{:>11}", show(cell)))
                .collect()
        };
        let time = |cell: &Cell| format!("{:.1}", cell.time_us);
        let heading = columns(&self.phases, |cell| cell.phase.clone());
        writeln!(out, "{BOLD}{heading}  library{BOLD:#}")?;
        for row in &self.libraries {
            writeln!(out, "{}  {}", columns(&row.phases, time), row.library)?;
        }
        writeln!(
            out,
            "{BOLD}{}  total, µs{BOLD:#}",
            columns(&self.phases, time)
        )?;
        writeln!(
            out,
            "{}  count",
            columns(&self.phases, |cell| cell.count.to_string())
        )?;
        writeln!(
            out,
            "open {:.1} µs, close {:.1} µs, {} files tried, {} symbols bound",
            self.open_us, self.close_us, self.files_tried, self.symbols_bound
        )
    }
}
