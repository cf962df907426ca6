//! Asking the services for one user or group, or for all of them in turn.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use std::sync::Mutex;

use libc::{EINVAL, ENOENT, ERANGE};

use super::super::database::{Answer, Cursor, Entry, Uncancellable};
use super::super::lock;
use super::switch::{self, Action, Database, Service, Status};
use crate::errno::{errno, fail, set_errno};

/// An entry that services can give.
pub(in crate::musl) trait Account: Entry {
    const DATABASE: Database;
    /// The letters between `get` and `ent` in its functions' names.
    const STEM: &str;

    /// The entry as a line of its file, with the members of `later` added, if entries of this kind
    /// can be merged.
    unsafe fn merged_line(&self, _later: Option<&Self>) -> Option<Vec<u8>> {
        None
    }
}

/// One lookup.
pub(in crate::musl) struct Question<'a, E> {
    pub(in crate::musl) function: &'a str,
    /// A number, or the address of a name.
    pub(in crate::musl) key: usize,
    pub(in crate::musl) matches: &'a dyn Fn(&E) -> bool,
    /// musl's own lookup, if it has one that may know more.
    pub(in crate::musl) musl: &'a [&'a dyn Fn() -> c_int],
}

/// The caller's buffer is too small. No later service may answer instead.
struct NoRoom;

fn check_room(status: Option<Status>) -> Result<Option<Status>, NoRoom> {
    match (status, errno()) {
        (Some(Status::TryAgain), ERANGE) => Err(NoRoom),
        _ => Ok(status),
    }
}

impl<E: Account> Answer<E> {
    pub(in crate::musl) unsafe fn look_up(&self, question: &Question<'_, E>) -> c_int {
        let _uncancellable = Uncancellable::new();
        // What the services before a `merge` have found.
        let mut earlier: Option<Vec<u8>> = None;
        let status = switch::consult(&switch::services(E::DATABASE), |service| {
            let mut status = check_room(self.ask(service, question))?;
            if let Some(line) = earlier.take() {
                status = check_room(Some(self.merge(&line, status == Some(Status::Success))))?;
            }
            if status == Some(Status::Success) && service.action(Status::Success) == Action::Merge {
                earlier = (*self.entry).merged_line(None);
            }
            Ok(status)
        });
        *self.result = null_mut();
        let code = match status {
            Ok(Some(Status::Success)) => {
                *self.result = self.entry;
                return fail(0, 0);
            }
            Err(NoRoom) => return fail(ERANGE, ERANGE),
            Ok(Some(Status::NotFound)) => 0,
            Ok(None) => ENOENT,
            Ok(_) if errno() == ERANGE => EINVAL,
            Ok(_) => errno(),
        };
        let code = match question
            .musl
            .first()
            .filter(|_| super::musl_may_know(E::DATABASE))
        {
            Some(musl) => musl(),
            None => code,
        };
        fail(code, code)
    }

    unsafe fn ask(&self, service: &Service, question: &Question<'_, E>) -> Option<Status> {
        if service.is_files() {
            let cursor = Cursor::new();
            let code = self.next_where(&cursor, question.matches);
            cursor.close();
            return Some(status_of_file(code));
        }
        let function: unsafe extern "C" fn(usize, *mut E, *mut c_char, usize, *mut c_int) -> c_int =
            service.function(question.function)?;
        let error = libc::__errno_location();
        Some(Status::of(function(
            question.key,
            self.entry,
            self.buffer,
            self.size,
            error,
        )))
    }

    /// Makes the entry that of `earlier`, with the members of the present one if there is one.
    unsafe fn merge(&self, earlier: &[u8], has_entry: bool) -> Status {
        // A line has at most one pointer and its padding for each of its bytes.
        let mut buffer = vec![0; 16 * (earlier.len() + 1)];
        let (mut entry, mut result) = (core::mem::MaybeUninit::<E>::uninit(), null_mut());
        let scratch = Answer::new(
            entry.as_mut_ptr(),
            buffer.as_mut_ptr(),
            buffer.len(),
            &mut result,
        );
        let line = (scratch.take(earlier) == 0)
            .then(|| (*scratch.entry).merged_line(has_entry.then(|| &*self.entry)));
        status_of_file(line.flatten().map_or(EINVAL, |line| self.take(&line)))
    }
}

fn status_of_file(code: c_int) -> Status {
    set_errno(code);
    match code {
        0 => Status::Success,
        ENOENT => Status::NotFound,
        ERANGE => Status::TryAgain,
        _ => Status::Unavailable,
    }
}

/// A pass through one service's entries.
pub(super) struct Pass {
    service: Service,
    file: Cursor,
    stem: &'static str,
}

impl Pass {
    pub(super) fn begin<E: Account>(service: &Service) -> Pass {
        let pass = Pass {
            service: service.clone(),
            file: Cursor::new(),
            stem: E::STEM,
        };
        pass.tell("set");
        pass
    }

    /// Calls the module's `setpwent` or `endpwent`.
    fn tell(&self, verb: &str) {
        let name = format!("{verb}{}ent", self.stem);
        // SAFETY: the one takes a flag, "stay open", which the other ignores.
        unsafe {
            let function = self
                .service
                .function::<unsafe extern "C" fn(c_int) -> c_int>(&name);
            function.map(|function| function(0));
        }
    }

    pub(super) unsafe fn next<E: Account>(&self, answer: &Answer<E>) -> Status {
        if self.service.is_files() {
            return status_of_file(answer.next(&self.file));
        }
        let function: Option<
            unsafe extern "C" fn(*mut E, *mut c_char, usize, *mut c_int) -> c_int,
        > = self.service.function(&format!("get{}ent_r", self.stem));
        function.map_or(Status::Unavailable, |function| {
            Status::of(function(
                answer.entry,
                answer.buffer,
                answer.size,
                libc::__errno_location(),
            ))
        })
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.file.close();
        self.tell("end");
    }
}

/// The process's place among all the entries of a database.
pub(in crate::musl) struct Listing(Mutex<Option<Place>>);

struct Place {
    current: Option<Pass>,
    later: std::vec::IntoIter<Service>,
}

impl Listing {
    pub(in crate::musl) const fn new() -> Listing {
        Listing(Mutex::new(None))
    }

    /// Closing also rewinds.
    pub(in crate::musl) fn close(&self) {
        let (_uncancellable, before) = (Uncancellable::new(), errno());
        *lock(&self.0) = None;
        set_errno(before);
    }

    pub(in crate::musl) unsafe fn next<E: Account>(&self, answer: &Answer<E>) -> c_int {
        let _uncancellable = Uncancellable::new();
        let (mut place, before) = (lock(&self.0), errno());
        let place = place.get_or_insert_with(|| Place {
            current: None,
            later: switch::services(E::DATABASE).into_iter(),
        });
        *answer.result = null_mut();
        loop {
            if place.current.is_none() {
                place.current = place.later.next().map(|service| Pass::begin::<E>(&service));
            }
            let Some(pass) = &place.current else {
                return fail(before, ENOENT);
            };
            match pass.next(answer) {
                Status::Success => {
                    *answer.result = answer.entry;
                    return fail(before, 0);
                }
                Status::TryAgain if errno() == ERANGE => return ERANGE,
                status if pass.service.action(status) == Action::Return => {
                    place.later = Default::default()
                }
                _ => {}
            }
            place.current = None;
        }
    }
}
