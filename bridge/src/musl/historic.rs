//! Small functions and variables that glibc keeps from BSD, System V and its own early days.

use core::ffi::{c_char, c_int, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::abort::{fits, overflow};
use crate::c_text::bytes;
use crate::errno::{errno, fail};
use crate::releases::unsupported;

exports! {
    _tolower _toupper isctype strfry getwd __getwd_chk __gets_chk getdirentries getpw twalk_r
    ntp_gettime ntp_gettimex vlimit __bsd_getpgrp aio_init pthread_attr_getstackaddr
    pthread_attr_setstackaddr chflags fchflags gtty stty revoke setlogin sigreturn;
    __curbrk _nl_default_dirname _libc_intl_domainname _IO_2_1_stdin_ _IO_2_1_stdout_
    _IO_2_1_stderr_
}

use libc::{getpgid as __bsd_getpgrp, tolower as _tolower, toupper as _toupper};

unsafe extern "C" {
    // The streams themselves, to which `stdin` and the others point.
    #[link_name = "__stdin_FILE"]
    static _IO_2_1_stdin_: u8;
    #[link_name = "__stdout_FILE"]
    static _IO_2_1_stdout_: u8;
    #[link_name = "__stderr_FILE"]
    static _IO_2_1_stderr_: u8;
}

served_functions! {
    fn __ctype_b_loc() -> *const *const u16;
    fn arc4random_uniform(bound: u32) -> u32;
    fn getchar() -> c_int;
    fn getpwuid_r(user: libc::uid_t, entry: *mut libc::passwd, buffer: *mut c_char, size: usize, result: *mut *mut libc::passwd) -> c_int;
}

static _nl_default_dirname: [u8; 18] = *b"/usr/share/locale\0";
static _libc_intl_domainname: [u8; 5] = *b"libc\0";
/// The end of the heap as of the first load. musl's `sbrk` never moves it.
static __curbrk: AtomicUsize = AtomicUsize::new(0);

pub(super) fn prepare() {
    // SAFETY: this only asks.
    __curbrk.store(unsafe { libc::sbrk(0) } as usize, Relaxed);
}

// Linux has no such calls, so glibc's too only fail.
use {unsupported as revoke, unsupported as setlogin, unsupported as sigreturn};
use {unsupported as chflags, unsupported as fchflags, unsupported as gtty, unsupported as stty};

/// Its settings are hints for a pool of threads, and musl has none.
extern "C" fn aio_init() {}

unsafe extern "C" fn isctype(character: c_int, classes: c_int) -> c_int {
    c_int::from(*(*__ctype_b_loc()).offset(character as isize)) & classes
}

unsafe extern "C" fn strfry(text: *mut u8) -> *mut u8 {
    for last in (1..bytes(text.cast()).len()).rev() {
        text.add(last)
            .swap(text.add(arc4random_uniform(last as u32 + 1) as usize));
    }
    text
}

unsafe extern "C" fn getwd(to: *mut c_char) -> *mut c_char {
    __getwd_chk(to, libc::PATH_MAX as usize)
}

unsafe extern "C" fn __getwd_chk(to: *mut c_char, room: usize) -> *mut c_char {
    if to.is_null() {
        return fail(libc::EINVAL, null_mut());
    }
    let path = libc::getcwd(to, room);
    if path.is_null() && errno() == libc::ERANGE && room < libc::PATH_MAX as usize {
        overflow()
    }
    path
}

unsafe extern "C-unwind" fn __gets_chk(to: *mut u8, room: usize) -> *mut u8 {
    let mut len = 0;
    loop {
        fits(len + 1, room);
        match u8::try_from(getchar()) {
            Err(_) if len == 0 => return null_mut(),
            Err(_) | Ok(b'\n') => break,
            Ok(byte) => *to.add(len) = byte,
        }
        len += 1;
    }
    *to.add(len) = 0;
    to
}

unsafe extern "C" fn getdirentries(
    fd: c_int,
    to: *mut u8,
    size: usize,
    position: &mut i64,
) -> c_long {
    let before = libc::lseek(fd, 0, libc::SEEK_CUR);
    let len = libc::syscall(libc::SYS_getdents64, fd, to, size.min(c_int::MAX as usize));
    if len >= 0 {
        *position = before;
    }
    len
}

/// Writes a user's line of `/etc/passwd`.
unsafe extern "C" fn getpw(user: libc::uid_t, to: *mut c_char) -> c_int {
    if to.is_null() {
        return fail(libc::EINVAL, -1);
    }
    let storage = super::database::Shared::new();
    let entry = storage.answer(|it| getpwuid_r(user, it.entry, it.buffer, it.size, it.result));
    // SAFETY: the entry and its strings lie in `storage`, which is still alive.
    let Some(it) = entry.as_ref() else {
        return -1;
    };
    let format = c"%s:%s:%u:%u:%s:%s:%s".as_ptr();
    libc::sprintf(
        to,
        format,
        it.pw_name,
        it.pw_passwd,
        it.pw_uid,
        it.pw_gid,
        it.pw_gecos,
        it.pw_dir,
        it.pw_shell,
    );
    0
}

/// A node of musl's `tsearch`.
#[repr(C)]
struct Node {
    _key: *const c_void,
    children: [*const Node; 2],
}

type Visitor = unsafe extern "C-unwind" fn(*const Node, c_int, *mut c_void);

unsafe extern "C-unwind" fn twalk_r(
    node: *const Node,
    visit: Option<Visitor>,
    context: *mut c_void,
) {
    const LEAF: c_int = 3;
    let Some(action) = visit.filter(|_| !node.is_null()) else {
        return;
    };
    // SAFETY: this is the layout of musl's nodes.
    let children = (*node).children;
    if children.iter().all(|child| child.is_null()) {
        return action(node, LEAF, context);
    }
    // Before, between and after the children.
    for (moment, child) in (0..).zip(children) {
        action(node, moment, context);
        twalk_r(child, visit, context);
    }
    action(node, 2, context);
}

/// Fills in the time, its two error bounds and, if there is room, the offset of TAI.
unsafe fn clock_state<const WORDS: usize>(to: *mut [c_long; WORDS]) -> c_int {
    // SAFETY: zero is valid for every field, and asks for no change.
    let mut state: libc::timex = core::mem::zeroed();
    let status = libc::adjtimex(&mut state);
    let words = [
        state.time.tv_sec,
        state.time.tv_usec,
        state.maxerror,
        state.esterror,
        state.tai.into(),
    ];
    to.write(core::array::from_fn(|index| {
        words.get(index).copied().unwrap_or(0)
    }));
    status
}

unsafe extern "C" fn ntp_gettime(to: *mut [c_long; 4]) -> c_int {
    clock_state(to)
}

unsafe extern "C" fn ntp_gettimex(to: *mut [c_long; 9]) -> c_int {
    clock_state(to)
}

/// Sets a soft limit. Its resources are the first six of `setrlimit`, counted from 1.
unsafe extern "C" fn vlimit(resource: c_int, value: c_int) -> c_int {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    if !(1..=6).contains(&resource) || libc::getrlimit(resource - 1, &mut limit) != 0 {
        return fail(libc::EINVAL, -1);
    }
    libc::setrlimit(
        resource - 1,
        &libc::rlimit {
            rlim_cur: value as u64,
            ..limit
        },
    )
}

/// The word of musl's `pthread_attr_t` that holds the top of the stack.
const STACK_TOP: usize = 2;

unsafe extern "C" fn pthread_attr_getstackaddr(attributes: *const usize, top: &mut usize) -> c_int {
    *top = *attributes.add(STACK_TOP);
    0
}

unsafe extern "C" fn pthread_attr_setstackaddr(attributes: *mut usize, top: usize) -> c_int {
    *attributes.add(STACK_TOP) = top;
    0
}
