//! What glibc says of itself and of the machine.

use core::ffi::{CStr, c_char, c_int, c_long};

use rustix::process::{Resource, getrlimit};

use super::processor::{SMALLEST_SIGNAL_STACK, SMALLEST_STACK};
use crate::errno::{errno, set_errno};
use crate::export::KNOWN_GLIBC;

exports! { sysconf confstr gnu_get_libc_version gnu_get_libc_release get_nprocs get_nprocs_conf }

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

/// glibc's answers, by the name's number, where musl has another or none. -1 is "no limit" or "not
/// supported".
fn constant(name: c_int) -> Option<c_long> {
    const POSIX_VERSION: c_long = 200_809;
    const INT_MAX: c_long = c_int::MAX as c_long;
    Some(match name {
        // Optional parts of POSIX and X/Open.
        10 | 13 | 14 | 48 | 51 | 52 | 80 | 95 | 96 => POSIX_VERSION,
        90 => 4,
        98..=100 | 129..=131 => 1,
        6 | 32 | 53..=59 | 61..=66 | 134..=136 | 140..=148 | 150..=152 => -1,
        156 | 158 | 162 | 163 | 166 | 167 | 173 | 174 | 246 => -1,
        // Limits of libc.
        5 => 16,
        25 => 20,
        40 => 255,
        42 => 32,
        44 => 32767,
        45 | 120 => 2048,
        74 => super::keys::OWN_KEYS as c_long,
        87 | 121..=124 => INT_MAX,
        88 => 8192,
        108 => 16,
        119 => 4096,
        180 => 64,
        // The integer types.
        101 => 8,
        102 => c_char::MAX.into(),
        103 => c_char::MIN.into(),
        104 => INT_MAX,
        105 => c_int::MIN.into(),
        106 => 64,
        107 => 32,
        110 | 113 => i16::MAX.into(),
        111 => i8::MAX.into(),
        112 => i8::MIN.into(),
        114 => i16::MIN.into(),
        115 => u8::MAX.into(),
        116 => u32::MAX.into(),
        117 => -1,
        118 => u16::MAX.into(),
        _ => return None,
    })
}

/// glibc's headers turn `SIGSTKSZ` and `PTHREAD_STACK_MIN` into calls of this, and callers size
/// buffers by the others without expecting -1.
unsafe extern "C" fn sysconf(name: c_int) -> c_long {
    const FIRST_CACHE: c_int = 185;
    const LAST_CACHE: c_int = 199;
    const MINSIGSTKSZ: c_int = 249;
    const SIGSTKSZ: c_int = 250;
    const AT_MINSIGSTKSZ: u64 = 51;
    let limit = |resource| getrlimit(resource).current.map_or(-1, |it| it as c_long);
    let signal_frame = || (libc::getauxval(AT_MINSIGSTKSZ) as c_long).max(SMALLEST_SIGNAL_STACK);
    match name {
        libc::_SC_GETPW_R_SIZE_MAX | libc::_SC_GETGR_R_SIZE_MAX => 1024,
        libc::_SC_THREAD_STACK_MIN => SMALLEST_STACK as c_long,
        libc::_SC_LINE_MAX => 2048,
        libc::_SC_NGROUPS_MAX => 65536,
        // musl counts only the CPUs that this thread may use, yet callers index by CPU number.
        libc::_SC_NPROCESSORS_CONF => count_cpus("possible").unwrap_or_else(|| libc::sysconf(name)),
        libc::_SC_NPROCESSORS_ONLN => count_cpus("online").unwrap_or_else(|| libc::sysconf(name)),
        FIRST_CACHE..=LAST_CACHE => cache_fact((name - FIRST_CACHE) as usize).unwrap_or(0),
        MINSIGSTKSZ => signal_frame(),
        SIGSTKSZ => signal_frame() * 4,
        // Linux gives arguments a quarter of the stack, within bounds.
        libc::_SC_ARG_MAX => {
            (limit(Resource::Stack) as u64 / 4).clamp(128 << 10, 6 << 20) as c_long
        }
        libc::_SC_SIGQUEUE_MAX => limit(Resource::Sigpending),
        _ => constant(name).unwrap_or_else(|| libc::sysconf(name)),
    }
}

unsafe extern "C" fn get_nprocs_conf() -> c_int {
    sysconf(libc::_SC_NPROCESSORS_CONF) as c_int
}

unsafe extern "C" fn get_nprocs() -> c_int {
    sysconf(libc::_SC_NPROCESSORS_ONLN) as c_int
}
