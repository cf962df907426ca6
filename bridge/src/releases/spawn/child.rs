//! The new process, from its creation until it runs its program.
//!
//! It shares the memory of its parent, whose calling thread sleeps meanwhile. So it allocates
//! nothing, and makes system calls itself: libc's would act on the parent's threads and locks.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::mem::MaybeUninit;

use libc::{AT_FDCWD, O_CLOEXEC, O_DIRECTORY, O_WRONLY};
use rustix::fd::BorrowedFd;

use super::{Action, Attributes, Strings};
use crate::errno::{errno, set_errno};

/// The error is an `errno`.
type Result<T = ()> = core::result::Result<T, c_int>;

macro_rules! call {
    ($number:ident $(, $argument:expr)*) => {
        match libc::syscall(libc::$number $(, $argument as usize)*) {
            -1 => Err(errno()),
            value => Ok(value as c_int),
        }
    };
}

/// The size of the kernel's signal set.
const SET_SIZE: usize = 8;
const SETSID: c_int = 0x80;
const SETCGROUP: c_int = 0x100;

/// What to run, and how.
pub(super) struct Launch<'a> {
    /// Tried in turn.
    pub(super) paths: &'a [CString],
    pub(super) actions: &'a [Action],
    pub(super) attributes: &'a Attributes,
    pub(super) arguments: Strings,
    /// For a file that is no program, if the shell is to have it.
    pub(super) shell_arguments: Option<Vec<*const c_char>>,
    pub(super) environment: Strings,
}

/// What the two processes share.
struct Exchange<'a> {
    launch: Launch<'a>,
    callers_mask: u64,
    error: c_int,
}

impl Launch<'_> {
    /// The child's process ID, or a pidfd for it.
    pub(super) unsafe fn start(self, wants_pidfd: bool) -> Result<c_int> {
        let mut stack = Vec::<u128>::with_capacity(4096);
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let (mut callers_mask, mut pidfd, callers_errno) = (0u64, -1, errno());
        // A handler must not run in the child, on memory that is the parent's.
        let (how, all) = (libc::SIG_SETMASK, u64::MAX);
        call!(
            SYS_rt_sigprocmask,
            how,
            &raw const all,
            &raw mut callers_mask,
            SET_SIZE
        )?;
        let mut exchange = Exchange {
            launch: self,
            callers_mask,
            error: 0,
        };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let flags = flags | if wants_pidfd { libc::CLONE_PIDFD } else { 0 };
        let shared = (&raw mut exchange).cast();
        let pid = libc::clone(
            run,
            top.cast(),
            flags,
            shared,
            &raw mut pidfd,
            0usize,
            0usize,
        );
        let error = if pid < 0 { errno() } else { exchange.error };
        if pid > 0 && error != 0 {
            _ = call!(SYS_wait4, pid, 0, 0, 0);
            _ = call!(SYS_close, pidfd);
        }
        call!(
            SYS_rt_sigprocmask,
            how,
            &raw const callers_mask,
            0,
            SET_SIZE
        )?;
        set_errno(callers_errno);
        match error {
            0 if wants_pidfd => Ok(pidfd),
            0 => Ok(pid),
            _ => Err(error),
        }
    }

    fn has(&self, flag: impl Into<c_int>) -> bool {
        c_int::from(self.attributes.flags) & flag.into() != 0
    }

    unsafe fn prepare(&self, callers_mask: u64) -> Result {
        self.reset_handlers();
        self.apply_attributes()?;
        self.actions.iter().try_for_each(|it| perform(it))?;
        let mask = if self.has(libc::POSIX_SPAWN_SETSIGMASK) {
            self.attributes.blocked_signals[0]
        } else {
            callers_mask
        };
        call!(
            SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &raw const mask,
            0,
            SET_SIZE
        )
        .map(drop)
    }

    unsafe fn reset_handlers(&self) {
        for signal in 1..=64 {
            // The kernel's `struct sigaction`, which starts with the handler.
            let (mut action, default) = ([0usize; 4], [libc::SIG_DFL, 0, 0, 0]);
            _ = call!(SYS_rt_sigaction, signal, 0, &raw mut action, SET_SIZE);
            let is_listed = self.attributes.default_signals[0] >> (signal - 1) & 1 != 0;
            if action[0] > libc::SIG_IGN || is_listed && self.has(libc::POSIX_SPAWN_SETSIGDEF) {
                _ = call!(SYS_rt_sigaction, signal, &raw const default, 0, SET_SIZE);
            }
        }
    }

    unsafe fn apply_attributes(&self) -> Result {
        let attributes = self.attributes;
        if self.has(SETCGROUP) {
            let (name, flags) = (c"cgroup.procs".as_ptr(), O_WRONLY | O_CLOEXEC);
            let members = call!(SYS_openat, attributes.cgroup, name, flags);
            // `clone3`, which glibc uses, says this of whatever is not a cgroup.
            let members = members.map_err(|code| match code {
                libc::ENOENT | libc::ENOTDIR => libc::EBADF,
                other => other,
            })?;
            call!(SYS_write, members, c"0".as_ptr(), 1)?;
            call!(SYS_close, members)?;
        }
        let priority = &raw const attributes.priority;
        if self.has(libc::POSIX_SPAWN_SETSCHEDULER) {
            call!(SYS_sched_setscheduler, 0, attributes.policy, priority)?;
        } else if self.has(libc::POSIX_SPAWN_SETSCHEDPARAM) {
            call!(SYS_sched_setparam, 0, priority)?;
        }
        if self.has(SETSID) {
            call!(SYS_setsid)?;
        }
        if self.has(libc::POSIX_SPAWN_SETPGROUP) {
            call!(SYS_setpgid, 0, attributes.group)?;
        }
        if self.has(libc::POSIX_SPAWN_RESETIDS) {
            call!(SYS_setresuid, u32::MAX, libc::getuid(), u32::MAX)?;
            call!(SYS_setresgid, u32::MAX, libc::getgid(), u32::MAX)?;
        }
        Ok(())
    }

    /// Returns only with the reason that no path could be run.
    unsafe fn execute(&mut self) -> c_int {
        let (mut error, mut was_denied) = (libc::ENOENT, false);
        for path in self.paths {
            _ = call!(SYS_execve, path.as_ptr(), self.arguments, self.environment);
            if let (libc::ENOEXEC, Some(words)) = (errno(), &mut self.shell_arguments) {
                words[1] = path.as_ptr();
                _ = call!(SYS_execve, words[0], words.as_ptr(), self.environment);
            }
            error = errno();
            match error {
                libc::EACCES => was_denied = true,
                libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
                _ => return error,
            }
        }
        if was_denied { libc::EACCES } else { error }
    }
}

extern "C" fn run(exchange: *mut c_void) -> c_int {
    // SAFETY: `start` passes its `Exchange`, and sleeps until this process has run a program or
    // ended. The launch holds the arguments of `posix_spawn`.
    unsafe {
        let exchange = &mut *exchange.cast::<Exchange<'_>>();
        let prepared = exchange.launch.prepare(exchange.callers_mask);
        exchange.error = prepared.err().unwrap_or_else(|| exchange.launch.execute());
    }
    127
}

unsafe fn perform(action: &Action) -> Result {
    match *action {
        Action::Open(fd, ref path, flags, mode) => {
            // First, so that the open has a descriptor to spare.
            _ = call!(SYS_close, fd);
            let opened = call!(SYS_openat, AT_FDCWD, path.as_ptr(), flags, mode)?;
            if opened != fd {
                call!(SYS_dup3, opened, fd, 0)?;
                call!(SYS_close, opened)?;
            }
        }
        Action::Close(fd) => _ = call!(SYS_close, fd),
        Action::CloseFrom(first) => {
            if call!(SYS_close_range, first, u32::MAX, 0).is_err() {
                close_listed(first)?;
            }
        }
        // POSIX makes this the way to keep a descriptor open across `exec`.
        Action::Duplicate { from, to } if from == to => {
            call!(SYS_fcntl, from, libc::F_SETFD, 0)?;
        }
        Action::Duplicate { from, to } => _ = call!(SYS_dup3, from, to, 0)?,
        Action::EnterPath(ref path) => _ = call!(SYS_chdir, path.as_ptr())?,
        Action::EnterDescriptor(fd) => _ = call!(SYS_fchdir, fd)?,
        Action::TakeTerminal(fd) => {
            let group = call!(SYS_getpgid, 0)?;
            call!(SYS_ioctl, fd, libc::TIOCSPGRP, &raw const group)?;
        }
    }
    Ok(())
}

/// Closes the descriptors from `first` on, for a kernel older than `close_range`.
unsafe fn close_listed(first: c_int) -> Result {
    _ = call!(SYS_close, first);
    let list = call!(SYS_openat, AT_FDCWD, c"/proc/self/fd".as_ptr(), O_DIRECTORY)?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    // SAFETY: the descriptor stays open until the last line.
    let mut entries = rustix::fs::RawDir::new(BorrowedFd::borrow_raw(list), &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| error.raw_os_error())?;
        let fd = entry
            .file_name()
            .to_str()
            .ok()
            .and_then(|it| it.parse().ok());
        if let Some(fd) = fd.filter(|&fd: &c_int| fd >= first && fd != list) {
            _ = call!(SYS_close, fd);
        }
    }
    call!(SYS_close, list).map(drop)
}
