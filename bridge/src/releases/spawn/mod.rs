//! `posix_spawn` and its kin, with everything that glibc has added up to 2.39.
//!
//! No host's own can close a range of descriptors, enter a cgroup and return a pidfd, so all
//! functions on file actions are here, with a list that only they read. Attributes keep the layout
//! that both libcs share.

mod child;

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_short};

use libc::{EBADF, mode_t, pid_t};

use crate::errno::fail;
use crate::export::{Adapter, until};
use child::Launch;

exports! {
    posix_spawn posix_spawnp posix_spawn_file_actions_init posix_spawn_file_actions_destroy
    posix_spawn_file_actions_addopen posix_spawn_file_actions_addclose
    posix_spawn_file_actions_adddup2 posix_spawn_file_actions_addchdir_np
    posix_spawn_file_actions_addfchdir_np posix_spawn_file_actions_addclosefrom_np
    posix_spawn_file_actions_addtcsetpgrp_np posix_spawnattr_setflags
    posix_spawnattr_getschedparam posix_spawnattr_setschedparam posix_spawnattr_getschedpolicy
    posix_spawnattr_setschedpolicy
}

later_exports! {
    "2.39": pidfd_spawn, pidfd_spawnp, pidfd_getpid, posix_spawnattr_getcgroup_np,
        posix_spawnattr_setcgroup_np;
}

/// The first versions hand a file that is not a program to the shell.
pub(super) const OLD: &[Adapter] = &[
    until("2.2.5", "posix_spawn", spawn::<SHELL> as _),
    until("2.2.5", "posix_spawnp", spawn::<{ SHELL | SEARCH }> as _),
];

/// `posix_spawnattr_t`, as far as it is used.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    flags: c_short,
    group: pid_t,
    default_signals: [u64; 16],
    blocked_signals: [u64; 16],
    priority: c_int,
    policy: c_int,
    cgroup: c_int,
}

enum Action {
    Open(c_int, CString, c_int, mode_t),
    Close(c_int),
    CloseFrom(c_int),
    Duplicate { from: c_int, to: c_int },
    EnterPath(CString),
    EnterDescriptor(c_int),
    TakeTerminal(c_int),
}

/// `posix_spawn_file_actions_t`, as far as it is used. All zeros is an empty list, as in glibc.
#[derive(Default)]
#[repr(C)]
struct Actions {
    _counts: [c_int; 2],
    #[allow(clippy::box_collection, reason = "it must be one word, null if empty")]
    list: Option<Box<Vec<Action>>>,
}

impl Actions {
    fn add(&mut self, descriptors: &[c_int], action: Action) -> c_int {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let is_valid = |&fd: &c_int| fd >= 0 && limit.is_none_or(|limit| (fd as u64) < limit);
        if !descriptors.iter().all(is_valid) {
            return EBADF;
        }
        self.list.get_or_insert_default().push(action);
        0
    }
}

unsafe extern "C" fn posix_spawn_file_actions_init(actions: *mut Actions) -> c_int {
    actions.write(Actions::default());
    0
}

extern "C" fn posix_spawn_file_actions_destroy(actions: &mut Actions) -> c_int {
    actions.list = None;
    0
}

unsafe extern "C" fn posix_spawn_file_actions_addopen(
    actions: &mut Actions,
    fd: c_int,
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
) -> c_int {
    let path = CStr::from_ptr(path).into();
    actions.add(&[fd], Action::Open(fd, path, flags, mode))
}

extern "C" fn posix_spawn_file_actions_addclose(actions: &mut Actions, fd: c_int) -> c_int {
    actions.add(&[fd], Action::Close(fd))
}

extern "C" fn posix_spawn_file_actions_addclosefrom_np(actions: &mut Actions, fd: c_int) -> c_int {
    actions.add(&[fd], Action::CloseFrom(fd))
}

extern "C" fn posix_spawn_file_actions_adddup2(
    actions: &mut Actions,
    from: c_int,
    to: c_int,
) -> c_int {
    actions.add(&[from, to], Action::Duplicate { from, to })
}

unsafe extern "C" fn posix_spawn_file_actions_addchdir_np(
    actions: &mut Actions,
    path: *const c_char,
) -> c_int {
    actions.add(&[], Action::EnterPath(CStr::from_ptr(path).into()))
}

extern "C" fn posix_spawn_file_actions_addfchdir_np(actions: &mut Actions, fd: c_int) -> c_int {
    actions.add(&[], Action::EnterDescriptor(fd))
}

extern "C" fn posix_spawn_file_actions_addtcsetpgrp_np(actions: &mut Actions, fd: c_int) -> c_int {
    actions.add(&[fd], Action::TakeTerminal(fd))
}

extern "C" fn posix_spawnattr_setflags(attributes: &mut Attributes, flags: c_short) -> c_int {
    const KNOWN_FLAGS: c_short = 0x1ff;
    if flags & !KNOWN_FLAGS != 0 {
        return libc::EINVAL;
    }
    attributes.flags = flags;
    0
}

extern "C" fn posix_spawnattr_getschedparam(attributes: &Attributes, to: &mut c_int) -> c_int {
    *to = attributes.priority;
    0
}

extern "C" fn posix_spawnattr_setschedparam(attributes: &mut Attributes, from: &c_int) -> c_int {
    attributes.priority = *from;
    0
}

extern "C" fn posix_spawnattr_getschedpolicy(attributes: &Attributes, to: &mut c_int) -> c_int {
    *to = attributes.policy;
    0
}

extern "C" fn posix_spawnattr_setschedpolicy(attributes: &mut Attributes, policy: c_int) -> c_int {
    if !matches!(
        policy,
        libc::SCHED_OTHER | libc::SCHED_FIFO | libc::SCHED_RR
    ) {
        return libc::EINVAL;
    }
    attributes.policy = policy;
    0
}

extern "C" fn posix_spawnattr_getcgroup_np(attributes: &Attributes, to: &mut c_int) -> c_int {
    *to = attributes.cgroup;
    0
}

extern "C" fn posix_spawnattr_setcgroup_np(attributes: &mut Attributes, cgroup: c_int) -> c_int {
    attributes.cgroup = cgroup;
    0
}

// How the functions differ.
const SEARCH: u8 = 1;
const SHELL: u8 = 2;
const PIDFD: u8 = 4;

type Strings = *const *mut c_char;
type Spawn = unsafe extern "C" fn(
    Option<&mut c_int>,
    *const c_char,
    Option<&Actions>,
    Option<&Attributes>,
    Strings,
    Strings,
) -> c_int;

const posix_spawn: Spawn = spawn::<0>;
const posix_spawnp: Spawn = spawn::<SEARCH>;
const pidfd_spawn: Spawn = spawn::<PIDFD>;
const pidfd_spawnp: Spawn = spawn::<{ PIDFD | SEARCH }>;

unsafe extern "C" fn spawn<const KIND: u8>(
    result: Option<&mut c_int>,
    file: *const c_char,
    actions: Option<&Actions>,
    attributes: Option<&Attributes>,
    arguments: Strings,
    environment: Strings,
) -> c_int {
    let file = CStr::from_ptr(file);
    let paths = if KIND & SEARCH != 0 {
        search_path(file)
    } else {
        alloc::vec![file.into()]
    };
    let shell_arguments = (KIND & SHELL != 0).then(|| {
        let rest = crate::c_text::strings(arguments).skip(1);
        // The second is the script's path.
        [c"/bin/sh".as_ptr(), core::ptr::null()]
            .into_iter()
            .chain(rest.map(|word| word.as_ptr().cast()))
            .chain([core::ptr::null()])
            .collect()
    });
    let launch = Launch {
        paths: &paths,
        actions: actions
            .and_then(|it| it.list.as_deref())
            .map_or(&[], |it| it),
        attributes: attributes.unwrap_or(&Attributes::default()),
        arguments,
        shell_arguments,
        environment,
    }
    .start(KIND & PIDFD != 0);
    match (launch, result) {
        (Ok(child), Some(result)) => *result = child,
        (Ok(_), None) => {}
        (Err(code), _) => return fail(code, code),
    }
    0
}

/// The paths that `execvp` would try.
unsafe fn search_path(file: &CStr) -> Vec<CString> {
    if file.is_empty() || file.to_bytes().contains(&b'/') {
        return alloc::vec![file.into()];
    }
    let path = libc::getenv(c"PATH".as_ptr());
    let path = if path.is_null() {
        c"/bin:/usr/bin"
    } else {
        CStr::from_ptr(path)
    };
    let join = |directory: &[u8]| {
        let slash: &[u8] = if directory.is_empty() { b"" } else { b"/" };
        CString::new([directory, slash, file.to_bytes()].concat()).ok()
    };
    path.to_bytes()
        .split(|&it| it == b':')
        .filter_map(join)
        .collect()
}

extern "C" fn pidfd_getpid(fd: c_int) -> pid_t {
    let facts = std::fs::read_to_string(alloc::format!("/proc/self/fdinfo/{fd}"));
    let facts = facts.unwrap_or_default();
    let pid = facts.lines().find_map(|line| line.strip_prefix("Pid:"));
    match pid.and_then(|pid| pid.trim().parse().ok()) {
        None => fail(EBADF, -1),
        // The process is in another namespace.
        Some(0) => fail(libc::EREMOTE, -1),
        Some(..0) => fail(libc::ESRCH, -1),
        Some(pid) => pid,
    }
}
