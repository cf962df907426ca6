//! Running a dynamically linked program on the libc that the process already has.

mod calls;
mod copies;
mod find;
mod location;
mod mirror;
mod signals;
mod start;
#[path = "x86_64/stubs.rs"]
mod stubs;

use crate::elf::{Purpose, Query};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::host::Lease;
use crate::image::Trust;
use crate::link::{DIRECTORY, Object, Space};
use crate::loader::{self, Mode, Request};
use crate::{abi, host};
use alloc::{format, sync::Arc, vec::Vec};
use copies::Copy;
use core::convert::Infallible;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use find::Executable;
use start::Start;
use std::io::Write;

/// Runs the program that `request` names, with `words` as its `argv`.
pub fn exec(request: Request<'_>, words: &[Vec<u8>], keeps_sigpipe: bool, trust: Trust) -> Error {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    let name = request.source.name.clone();
    if IS_TAKEN.swap(true, SeqCst) {
        let cause = "this process is already running a program, and has room for only one";
        return Error::new(ErrorKind::Unsupported, cause).opening(&name);
    }
    let Err(error) = run(request, words, keeps_sigpipe, trust);
    IS_TAKEN.store(DIRECTORY.read(|it| !it.ahead.is_empty()), SeqCst);
    error.opening(&name)
}

fn run(
    request: Request<'_>,
    words: &[Vec<u8>],
    keeps_sigpipe: bool,
    trust: Trust,
) -> Result<Infallible> {
    if request.config.space != Space::BASE {
        let cause = "a program cannot run in a namespace";
        return Err(Error::new(ErrorKind::InvalidInput, cause));
    }
    let executable = find::executable(&request.source.name, words)?;
    let request = Request {
        source: executable.path.as_c_str().into(),
        mode: Mode {
            is_executable: true,
            global: true,
            no_delete: true,
            lazy: request.mode.lazy,
            base: executable.fixed_address.or(request.mode.base),
            ..Mode::default()
        },
        ..request
    };
    abi::FOR_PROGRAM.set_with(|| Some(calls::adapt));
    let mut launch = Launch {
        executable: &executable,
        keeps_sigpipe,
        trust,
        prepared: None,
    };
    loader::open_program(&request, trust, &mut launch)?;
    launch.prepared().start.enter(trust)
}

struct Launch<'a> {
    executable: &'a Executable,
    keeps_sigpipe: bool,
    trust: Trust,
    prepared: Option<Prepared>,
}

struct Prepared {
    program: Arc<Object>,
    host: Arc<Object>,
    copies: Vec<Copy>,
    start: Start,
}

impl Launch<'_> {
    fn prepared(&self) -> &Prepared {
        self.prepared.as_ref().expect("the loader prepares first")
    }
}

impl loader::Launch for Launch<'_> {
    fn prepare(&mut self, scope: &[Arc<Object>]) -> Result<()> {
        self.prepared = None;
        let (program, host) = (scope[0].clone(), loader::program()?);
        if !program.is_executable {
            let cause = "it is already loaded as a library";
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        check_one_heap(scope)?;
        if let Some(tls) = &program.tls {
            tls.place_as_program(host.identity().unwrap_or_default())?;
        }
        self.prepared = Some(Prepared {
            copies: copies::plan(&program, &scope[1..], &host)?,
            start: Start::new(&program, self.executable)?,
            program,
            host,
        });
        Ok(())
    }

    fn commit(&mut self, unaware: &[(&Object, Option<&Lease>)]) -> Result<()> {
        let Prepared {
            program,
            host,
            copies,
            start,
        } = self.prepared();
        // Nothing of Rust's runs at the end. If this fails, the program will meet that too.
        let _ = std::io::stdout().flush();
        location::set(program, self.executable, start.entry);
        start.tell_libc(&self.executable.found_as, self.trust);
        copies.iter().try_for_each(|copy| copy.make(program))?;
        for &(object, lease) in unaware {
            copies::redirect(object, lease, program, copies)?;
        }
        if host::HAS_BRIDGE {
            mirror::begin(program, host, copies, self.trust);
        }
        signals::reset(&host.image, self.keeps_sigpipe, self.trust);
        Ok(())
    }

    fn preinitialise(&mut self) {
        self.prepared().start.preinitialise(self.trust);
    }
}

/// libc is bound to its allocator already, and has blocks in use. Another could not free those.
fn check_one_heap(scope: &[Arc<Object>]) -> Result<()> {
    let query = Query::new(b"free", None, Purpose::Call);
    match scope.iter().find(|object| object.find(&query).is_some()) {
        Some(allocator) if allocator.is_mapped() => {
            let name = Text(allocator.label());
            let cause = format!("{name} replaces malloc, and the running libc cannot change heaps");
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
        _ => Ok(()),
    }
}
