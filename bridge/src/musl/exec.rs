//! Running programs: a search of `PATH` that also finds scripts without `#!`, and `system`.
//!
//! The search runs in the child of a `vfork`, so it does not use the heap.

use core::cell::Cell;
use core::ffi::{c_char, c_int};
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use std::sync::Mutex;

use libc::{SIGINT, SIGQUIT};

use super::cancel::finally;
use super::lock;
use super::variadic::VaList;
use crate::c_text::{bytes, strings};
use crate::errno::{errno, fail};

exports! { execvp execvpe execlp system }

type List = *const *const c_char;

unsafe extern "C" {
    static environ: List;
}

const SHELL: *const c_char = c"/bin/sh".as_ptr();

/// Calls `run` with the words as a list.
unsafe fn with_list(words: impl Iterator<Item = *const c_char> + Clone, run: impl FnOnce(List)) {
    let (mut short, count) = ([null::<c_char>(); 256], words.clone().count());
    let size = (count + 1) * size_of::<usize>();
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANON,
    );
    let list = match count < short.len() {
        true => short.as_mut_ptr(),
        false => libc::mmap(null_mut(), size, access, flags, -1, 0).cast(),
    };
    if list == libc::MAP_FAILED.cast() {
        return;
    }
    words
        .enumerate()
        .for_each(|(index, word)| *list.add(index) = word);
    run(list);
    if count >= short.len() {
        libc::munmap(list.cast(), size);
    }
}

/// A file that is not a program goes to the shell.
unsafe fn run(path: *const c_char, words: List, variables: List) -> c_int {
    libc::execve(path, words, variables);
    if errno() == libc::ENOEXEC {
        let rest = strings(words.cast())
            .skip(1)
            .map(|word| word.as_ptr().cast());
        with_list([SHELL, path].into_iter().chain(rest), |list| {
            libc::execve(SHELL, list, variables);
        });
    }
    errno()
}

unsafe extern "C" fn execvpe(file: *const c_char, words: List, variables: List) -> c_int {
    let name = bytes(file);
    if name.is_empty() || name.contains(&b'/') {
        return fail(run(file, words, variables), -1);
    }
    let chosen = libc::getenv(c"PATH".as_ptr());
    let places = if chosen.is_null() {
        b"/bin:/usr/bin"
    } else {
        bytes(chosen)
    };
    let (mut last, mut was_refused) = (libc::ENAMETOOLONG, false);
    for place in places.split(|&byte| byte == b':') {
        let mut path = [0; libc::PATH_MAX as usize];
        let slash: &[u8] = if place.is_empty() { b"" } else { b"/" };
        if place.len() + 1 + name.len() >= path.len() {
            continue;
        }
        let parts = place.iter().chain(slash).chain(name);
        path.iter_mut()
            .zip(parts)
            .for_each(|(to, &byte)| *to = byte);
        last = run(path.as_ptr().cast(), words, variables);
        match last {
            libc::EACCES => was_refused = true,
            libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
            _ => return -1,
        }
    }
    fail(if was_refused { libc::EACCES } else { last }, -1)
}

unsafe extern "C" fn execvp(file: *const c_char, words: List) -> c_int {
    execvpe(file, words, environ)
}

variadic!(execlp(1) => run_listed);

unsafe extern "C" fn run_listed(file: *const c_char, list: &mut VaList) -> c_int {
    let mut list = *list;
    let words = core::iter::from_fn(move || Some(list.integer() as *const c_char));
    with_list(words.take_while(|word| !word.is_null()), |list| {
        _ = execvp(file, list)
    });
    -1
}

/// While any thread is in `system`: how many are, and what these signals did before.
static WAITING: Mutex<Option<(usize, [libc::sigaction; 2])>> = Mutex::new(None);
const FROM_KEYBOARD: [c_int; 2] = [SIGINT, SIGQUIT];

/// Ignores the keyboard's signals, and gives those that were not ignored before.
unsafe fn start_waiting() -> libc::sigset_t {
    let ignore = |signal| {
        let (mut action, mut before): (libc::sigaction, _) = zeroed();
        action.sa_sigaction = libc::SIG_IGN;
        libc::sigaction(signal, &action, &mut before);
        before
    };
    let mut waiting = lock(&WAITING);
    let (count, before) = waiting.get_or_insert_with(|| (0, FROM_KEYBOARD.map(ignore)));
    *count += 1;
    let mut heeded = zeroed();
    for (signal, action) in FROM_KEYBOARD.into_iter().zip(before) {
        if action.sa_sigaction != libc::SIG_IGN {
            libc::sigaddset(&mut heeded, signal);
        }
    }
    heeded
}

unsafe fn stop_waiting() {
    let is_last = |(count, _): &mut (usize, _)| {
        *count -= 1;
        *count == 0
    };
    let mut waiting = lock(&WAITING);
    if let Some((_, before)) = waiting.take_if(is_last) {
        for (signal, action) in FROM_KEYBOARD.into_iter().zip(&before) {
            libc::sigaction(signal, action, null_mut());
        }
    }
}

/// Unlike musl's, may run in several threads, and kills the shell if its thread is cancelled.
unsafe extern "C-unwind" fn system(command: *const c_char) -> c_int {
    const CANNOT_RUN: c_int = 127 << 8;
    if command.is_null() {
        return (system(c"exit 0".as_ptr()) == 0).into();
    }
    let (mut attributes, mut children, mut mask) = zeroed();
    libc::posix_spawnattr_setsigdefault(&mut attributes, &start_waiting());
    libc::sigaddset(&mut children, libc::SIGCHLD);
    libc::sigprocmask(libc::SIG_BLOCK, &children, &mut mask);
    libc::posix_spawnattr_setsigmask(&mut attributes, &mask);
    let flags = libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
    libc::posix_spawnattr_setflags(&mut attributes, flags as _);
    let shell = Cell::new(0);
    let clean_up = || {
        if shell.get() != 0 {
            libc::kill(shell.get(), libc::SIGKILL);
            libc::waitpid(shell.get(), null_mut(), 0);
        }
        stop_waiting();
        libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
    };
    finally(clean_up, || {
        let words = [c"sh".as_ptr(), c"-c".as_ptr(), command, null()];
        let (words, mut status) = (words.as_ptr().cast(), -1);
        match libc::posix_spawn(
            shell.as_ptr(),
            SHELL,
            null(),
            &attributes,
            words,
            environ.cast(),
        ) {
            0 => {
                while point!(waitpid(shell.get(), &raw mut status, 0)) as c_int == -1
                    && errno() == libc::EINTR
                {}
            }
            error => status = fail(error, CANNOT_RUN),
        }
        shell.set(0);
        status
    })
}
