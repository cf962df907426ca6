//! Facts about the process and the machine, and system calls that musl does not wrap.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::bridge::export::KNOWN_GLIBC;
use crate::bridge::util::{errno, set_errno};

exports! {
    sysconf confstr gnu_get_libc_version gnu_get_libc_release get_nprocs_conf getopt
    __sched_cpualloc __sched_cpufree sigblock sigsetmask siggetmask group_member timespec_getres
    sched_getparam sched_setparam sched_getscheduler sched_setscheduler close_range execveat getcpu
    pkey_alloc pkey_free pkey_mprotect renameat2 statx tgkill;
    __libc_single_threaded __libc_stack_end
}

/// Zero only says that there may be other threads, which is always safe.
static __libc_single_threaded: c_char = 0;
static __libc_stack_end: AtomicUsize = AtomicUsize::new(0);

pub(in crate::bridge) fn prepare() {
    // Users want an address on the main stack above every frame, and the kernel's random bytes are.
    // SAFETY: `getauxval` has no preconditions.
    __libc_stack_end.store(
        unsafe { libc::getauxval(libc::AT_RANDOM) } as usize & !15,
        Relaxed,
    );
}

system_calls! {
    // musl has these four, but makes them fail because Linux applies them to a thread.
    sched_getparam = libc::SYS_sched_getparam,
    sched_setparam = libc::SYS_sched_setparam,
    sched_getscheduler = libc::SYS_sched_getscheduler,
    sched_setscheduler = libc::SYS_sched_setscheduler,
    close_range = libc::SYS_close_range,
    execveat = libc::SYS_execveat,
    getcpu = libc::SYS_getcpu,
    pkey_alloc = libc::SYS_pkey_alloc,
    pkey_free = libc::SYS_pkey_free,
    pkey_mprotect = libc::SYS_pkey_mprotect,
    renameat2 = libc::SYS_renameat2,
    statx = libc::SYS_statx,
    tgkill = libc::SYS_tgkill,
}

const VERSION: &CStr = c"2.36";
const _: () = assert!(matches!(KNOWN_GLIBC.as_bytes(), b"2.36"));

extern "C" fn gnu_get_libc_version() -> *const c_char {
    VERSION.as_ptr()
}

extern "C" fn gnu_get_libc_release() -> *const c_char {
    c"stable".as_ptr()
}

pub(super) unsafe extern "C" fn confstr(name: c_int, to: *mut c_char, size: usize) -> usize {
    const GNU_LIBC_VERSION: c_int = 2;
    const GNU_LIBPTHREAD_VERSION: c_int = 3;
    let library = match name {
        GNU_LIBC_VERSION => c"glibc",
        GNU_LIBPTHREAD_VERSION => c"NPTL",
        _ => return libc::confstr(name, to, size),
    };
    libc::snprintf(
        to,
        size,
        c"%s %s".as_ptr(),
        library.as_ptr(),
        VERSION.as_ptr(),
    ) as usize
        + 1
}

fn cpu_fact(file: &str) -> Option<alloc::string::String> {
    let error = errno();
    let text = std::fs::read_to_string(alloc::format!("/sys/devices/system/cpu/{file}"));
    set_errno(error);
    Some(text.ok()?.trim().into())
}

/// The number of CPUs in a list such as `0-3,8`.
fn count_cpus(file: &str) -> Option<c_long> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<c_long>().ok()? - first.parse::<c_long>().ok()? + 1)
    };
    cpu_fact(file)?.split(',').map(count).sum()
}

/// The `_SC_LEVEL*` names: size, associativity and line size of L1i, L1d, L2, L3 and L4.
fn cache_fact(which: usize) -> Option<c_long> {
    let (level, kind) = [
        ("1", "Instruction"),
        ("1", "Data"),
        ("2", "Unified"),
        ("3", "Unified"),
        ("4", "Unified"),
    ][which / 3];
    let fact =
        |index: usize, name: &str| cpu_fact(&alloc::format!("cpu0/cache/index{index}/{name}"));
    let has = |index, name, value| fact(index, name).is_some_and(|it| it == value);
    let index = (0..8).find(|&index| has(index, "level", level) && has(index, "type", kind))?;
    let text = fact(
        index,
        ["size", "ways_of_associativity", "coherency_line_size"][which % 3],
    )?;
    match text.strip_suffix('K') {
        Some(kibibytes) => Some(kibibytes.parse::<c_long>().ok()? << 10),
        None => text.parse().ok(),
    }
}

/// glibc's headers turn `SIGSTKSZ` and `PTHREAD_STACK_MIN` into calls of this, and callers size
/// buffers by the others without expecting -1.
unsafe extern "C" fn sysconf(name: c_int) -> c_long {
    const FIRST_CACHE: c_int = 185;
    const LAST_CACHE: c_int = 199;
    const MINSIGSTKSZ: c_int = 249;
    const SIGSTKSZ: c_int = 250;
    const AT_MINSIGSTKSZ: u64 = 51;
    let signal_frame = || (libc::getauxval(AT_MINSIGSTKSZ) as c_long).max(2048);
    match name {
        libc::_SC_GETPW_R_SIZE_MAX | libc::_SC_GETGR_R_SIZE_MAX => 1024,
        libc::_SC_THREAD_STACK_MIN => 16384,
        libc::_SC_NGROUPS_MAX => 65536,
        // musl counts only the CPUs that this thread may use, yet callers index by CPU number.
        libc::_SC_NPROCESSORS_CONF => count_cpus("possible").unwrap_or_else(|| libc::sysconf(name)),
        FIRST_CACHE..=LAST_CACHE => cache_fact((name - FIRST_CACHE) as usize).unwrap_or(0),
        MINSIGSTKSZ => signal_frame(),
        SIGSTKSZ => signal_frame() * 4,
        _ => libc::sysconf(name),
    }
}

unsafe extern "C" fn get_nprocs_conf() -> c_int {
    sysconf(libc::_SC_NPROCESSORS_CONF) as c_int
}

/// glibc's finds options after operands too, which in musl only `getopt_long` does.
unsafe extern "C" fn getopt(
    count: c_int,
    words: *const *mut c_char,
    options: *const c_char,
) -> c_int {
    if !libc::getenv(c"POSIXLY_CORRECT".as_ptr()).is_null() {
        return libc::getopt(count, words, options);
    }
    libc::getopt_long(
        count,
        words,
        options,
        core::ptr::null(),
        core::ptr::null_mut(),
    )
}

unsafe extern "C" fn __sched_cpualloc(cpus: usize) -> *mut c_void {
    libc::calloc(cpus.div_ceil(64), 8)
}

unsafe extern "C" fn __sched_cpufree(set: *mut c_void) {
    libc::free(set);
}

/// BSD's signal masks are the first 32 bits of a `sigset_t`.
unsafe fn change_mask(how: c_int, mask: c_uint) -> c_uint {
    let (mut new, mut old) = ([0u64; 16], [0u64; 16]);
    new[0] = mask.into();
    libc::sigprocmask(how, new.as_ptr().cast(), old.as_mut_ptr().cast());
    old[0] as c_uint
}

unsafe extern "C" fn sigblock(mask: c_uint) -> c_uint {
    change_mask(libc::SIG_BLOCK, mask)
}

unsafe extern "C" fn sigsetmask(mask: c_uint) -> c_uint {
    change_mask(libc::SIG_SETMASK, mask)
}

unsafe extern "C" fn siggetmask() -> c_uint {
    sigblock(0)
}

extern "C" fn group_member(group: libc::gid_t) -> c_int {
    rustix::process::getgroups()
        .is_ok_and(|all| all.iter().any(|it| it.as_raw() == group))
        .into()
}

unsafe extern "C" fn timespec_getres(resolution: *mut libc::timespec, base: c_int) -> c_int {
    const TIME_UTC: c_int = 1;
    if base == TIME_UTC && libc::clock_getres(libc::CLOCK_REALTIME, resolution) == 0 {
        base
    } else {
        0
    }
}
