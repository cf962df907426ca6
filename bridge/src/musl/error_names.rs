//! The names of errors and signals, and their descriptions.

use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

exports! { strerrorname_np strerrordesc_np sigabbrev_np sigdescr_np; h_errlist h_nerr }

/// The names in order of their numbers, each terminated. `-` marks a number that has none.
macro_rules! names {
    ($($name:tt)*) => { concat!($(stringify!($name), "\0"),*) };
}

const ERRORS: &str = names! {
    0 EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT
    ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG
    ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE EDEADLK ENAMETOOLONG ENOLCK ENOSYS ENOTEMPTY ELOOP
    - ENOMSG EIDRM ECHRNG EL2NSYNC EL3HLT EL3RST ELNRNG EUNATCH ENOCSI EL2HLT EBADE EBADR EXFULL
    ENOANO EBADRQC EBADSLT - EBFONT ENOSTR ENODATA ETIME ENOSR ENONET ENOPKG EREMOTE ENOLINK EADV
    ESRMNT ECOMM EPROTO EMULTIHOP EDOTDOT EBADMSG EOVERFLOW ENOTUNIQ EBADFD EREMCHG ELIBACC ELIBBAD
    ELIBSCN ELIBMAX ELIBEXEC EILSEQ ERESTART ESTRPIPE EUSERS ENOTSOCK EDESTADDRREQ EMSGSIZE
    EPROTOTYPE ENOPROTOOPT EPROTONOSUPPORT ESOCKTNOSUPPORT EOPNOTSUPP EPFNOSUPPORT EAFNOSUPPORT
    EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ENETRESET ECONNABORTED ECONNRESET ENOBUFS EISCONN
    ENOTCONN ESHUTDOWN ETOOMANYREFS ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH EALREADY
    EINPROGRESS ESTALE EUCLEAN ENOTNAM ENAVAIL EISNAM EREMOTEIO EDQUOT ENOMEDIUM EMEDIUMTYPE
    ECANCELED ENOKEY EKEYEXPIRED EKEYREVOKED EKEYREJECTED EOWNERDEAD ENOTRECOVERABLE ERFKILL
    EHWPOISON
};

const SIGNALS: &str = names! {
    - HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS
};

fn name(names: &'static str, number: c_int) -> *const c_char {
    let name = names.split_terminator('\0').nth(number as usize);
    name.filter(|&it| it != "-")
        .map_or(null(), |it| it.as_ptr().cast())
}

served_functions! {
    fn strerror(code: c_int) -> *const c_char;
    fn strsignal(signal: c_int) -> *const c_char;
    fn hstrerror(code: c_int) -> *mut c_char;
}

pub(super) extern "C" fn strerrorname_np(code: c_int) -> *const c_char {
    name(ERRORS, code)
}

unsafe extern "C" fn strerrordesc_np(code: c_int) -> *const c_char {
    if strerrorname_np(code).is_null() {
        null()
    } else {
        strerror(code)
    }
}

extern "C" fn sigabbrev_np(signal: c_int) -> *const c_char {
    name(SIGNALS, signal)
}

unsafe extern "C" fn sigdescr_np(signal: c_int) -> *const c_char {
    if sigabbrev_np(signal).is_null() {
        null()
    } else {
        strsignal(signal)
    }
}

static h_errlist: [AtomicPtr<c_char>; 5] = [const { AtomicPtr::new(null_mut()) }; 5];
static h_nerr: c_int = h_errlist.len() as c_int;

pub(super) fn prepare() {
    for (code, slot) in (0..).zip(&h_errlist) {
        // SAFETY: it takes any number.
        slot.store(unsafe { hstrerror(code) }, Relaxed);
    }
}
