//! Asking the services for a host: `gethostbyname` and its kin.

use core::cell::Cell;
use core::ffi::{c_char, c_int, c_void};
use core::net::IpAddr;
use core::ptr::null_mut;

use libc::{AF_INET, AF_INET6, ERANGE, hostent, socklen_t};

use super::super::c::__h_errno_location;
use super::super::database::{Answer, Buffer, Shared, number, words};
use super::local;
use super::switch::{self, Service, Status};
use crate::c_text::bytes;
use crate::errno::{errno, fail, set_errno};

exports! {
    gethostbyname gethostbyname_r gethostbyname2 gethostbyname2_r gethostbyaddr gethostbyaddr_r
    inet_ntoa
}

// The values of `h_errno`.
pub(super) const INTERNAL: c_int = -1;
pub(super) const HOST_NOT_FOUND: c_int = 1;
pub(super) const TRY_AGAIN: c_int = 2;
const NO_RECOVERY: c_int = 3;
pub(super) const NO_DATA: c_int = 4;

mod musl {
    use super::{c_char, c_int, c_void, hostent, socklen_t};

    unsafe extern "C" {
        pub(super) fn gethostbyname2_r(
            name: *const c_char,
            family: c_int,
            entry: *mut hostent,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut hostent,
            h_errno: *mut c_int,
        ) -> c_int;
        pub(super) fn gethostbyaddr_r(
            address: *const c_void,
            len: socklen_t,
            family: c_int,
            entry: *mut hostent,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut hostent,
            h_errno: *mut c_int,
        ) -> c_int;
        pub(super) fn inet_aton(text: *const c_char, address: *mut u32) -> c_int;
    }
}

/// The services for hosts, unless they are just what musl asks by itself.
pub(super) fn services() -> Option<Vec<Service>> {
    let is_musls = |services: &Vec<Service>| {
        matches!(&services[..], [first, second] if first.is_files() && second.is_dns()
            && first.action(Status::NotFound) == switch::Action::Continue)
    };
    switch::configured(&["hosts"]).filter(|services| !is_musls(services))
}

/// Whether `name` is an address already, which no service is asked about.
pub(super) unsafe fn is_numeric(name: *const c_char) -> bool {
    bytes(name).contains(&b':') || musl::inet_aton(name, &mut 0) != 0
}

/// Whether `/etc/hosts` has a line with a wanted address and name. musl reads that file first, so
/// if it does, musl answers from there.
pub(super) fn is_in_file(is_wanted: impl Fn(IpAddr, &[u8]) -> bool) -> bool {
    let file = std::fs::read("/etc/hosts").unwrap_or_default();
    file.split(|&byte| byte == b'\n')
        .map(words)
        .any(|mut words| {
            let address = words.next().and_then(number);
            address.is_some_and(|address| words.any(|name| is_wanted(address, name)))
        })
}

pub(super) fn family_of(address: IpAddr) -> c_int {
    if address.is_ipv4() { AF_INET } else { AF_INET6 }
}

/// The address that C keeps in `bytes`.
pub(super) fn address_in(bytes: &[u8], family: c_int) -> Option<IpAddr> {
    match family {
        AF_INET => bytes.first_chunk::<4>().map(|&it| it.into()),
        AF_INET6 => bytes.first_chunk::<16>().map(|&it| it.into()),
        _ => None,
    }
}

impl Answer<hostent> {
    /// Goes through the services. `from_musl` is musl's function, and `from_module` a module's.
    unsafe fn ask_hosts(
        &self,
        services: &[Service],
        h_errno: *mut c_int,
        is_in_file: impl Fn() -> bool,
        from_musl: impl Fn() -> c_int,
        from_module: impl Fn(&Service) -> Option<c_int>,
    ) -> c_int {
        *h_errno = NO_RECOVERY;
        let status = switch::consult(services, |service| {
            let status = if service.is_files() && !is_in_file() {
                *h_errno = HOST_NOT_FOUND;
                Some(Status::NotFound)
            } else if service.is_files() || service.is_dns() {
                Some(self.status_of_musl(from_musl(), h_errno))
            } else {
                from_module(service).map(Status::of)
            };
            match (status, *h_errno, errno()) {
                (Some(Status::TryAgain), INTERNAL, ERANGE) => Err(ERANGE),
                _ => Ok(status),
            }
        });
        *self.result = null_mut();
        let code = match status {
            Ok(Some(Status::Success)) => {
                *self.result = self.entry;
                0
            }
            Ok(Some(Status::NotFound)) => 0,
            Ok(Some(Status::TryAgain)) if *h_errno != INTERNAL => libc::EAGAIN,
            Ok(None) => libc::ENOENT,
            Ok(_) if errno() == ERANGE => libc::EINVAL,
            Ok(_) => errno(),
            Err(code) => code,
        };
        fail(code, code)
    }

    unsafe fn status_of_musl(&self, code: c_int, h_errno: *mut c_int) -> Status {
        set_errno(code);
        match *h_errno {
            _ if !(*self.result).is_null() => Status::Success,
            _ if code == ERANGE => {
                *h_errno = INTERNAL;
                Status::TryAgain
            }
            HOST_NOT_FOUND | NO_DATA => Status::NotFound,
            TRY_AGAIN => Status::TryAgain,
            _ => Status::Unavailable,
        }
    }
}

/// A module's `gethostbyname2_r`.
type ByName = unsafe extern "C" fn(
    name: *const c_char,
    family: c_int,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    error: *mut c_int,
    h_errno: *mut c_int,
) -> c_int;

type ByAddress = unsafe extern "C" fn(
    address: *const c_void,
    len: socklen_t,
    family: c_int,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    error: *mut c_int,
    h_errno: *mut c_int,
) -> c_int;

unsafe extern "C" fn gethostbyname2_r(
    name: *const c_char,
    family: c_int,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut hostent,
    h_errno: *mut c_int,
) -> c_int {
    let from_musl = || {
        if !is_numeric(name) {
            let mut room = Buffer::new(buffer, size);
            *result = null_mut();
            match local::from_file(bytes(name), family, &mut room) {
                Some(_) if room.overflowed => {
                    *h_errno = INTERNAL;
                    return fail(ERANGE, ERANGE);
                }
                Some(found) => {
                    entry.write(found);
                    *result = entry;
                    return 0;
                }
                None if local::has_no_server() => {
                    *h_errno = TRY_AGAIN;
                    return libc::EAGAIN;
                }
                None => {}
            }
        }
        musl::gethostbyname2_r(name, family, entry, buffer, size, result, h_errno)
    };
    let Some(services) = services().filter(|_| !is_numeric(name)) else {
        return from_musl();
    };
    let is_listed = || is_in_file(|address, it| family_of(address) == family && it == bytes(name));
    let from_module = |service: &Service| {
        let function: ByName = service.function("gethostbyname2_r")?;
        Some(function(
            name,
            family,
            entry,
            buffer,
            size,
            libc::__errno_location(),
            h_errno,
        ))
    };
    let answer = Answer::new(entry, buffer, size, result);
    answer.ask_hosts(&services, h_errno, is_listed, from_musl, from_module)
}

unsafe extern "C" fn gethostbyname_r(
    name: *const c_char,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut hostent,
    h_errno: *mut c_int,
) -> c_int {
    gethostbyname2_r(name, AF_INET, entry, buffer, size, result, h_errno)
}

unsafe extern "C" fn gethostbyaddr_r(
    address: *const c_void,
    len: socklen_t,
    family: c_int,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut hostent,
    h_errno: *mut c_int,
) -> c_int {
    let from_musl =
        || musl::gethostbyaddr_r(address, len, family, entry, buffer, size, result, h_errno);
    let wanted = address_in(
        core::slice::from_raw_parts(address.cast(), len as usize),
        family,
    );
    let Some((services, wanted)) = services().zip(wanted) else {
        return from_musl();
    };
    let is_listed = || is_in_file(|address, _| address == wanted.to_canonical());
    let from_module = |service: &Service| {
        let function: ByAddress = service.function("gethostbyaddr_r")?;
        Some(function(
            address,
            len,
            family,
            entry,
            buffer,
            size,
            libc::__errno_location(),
            h_errno,
        ))
    };
    let answer = Answer::new(entry, buffer, size, result);
    answer.ask_hosts(&services, h_errno, is_listed, from_musl, from_module)
}

pub(super) unsafe fn by_address(
    storage: &Shared,
    address: *const c_void,
    len: socklen_t,
    family: c_int,
) -> *mut hostent {
    let h_errno = __h_errno_location();
    storage.answer(|it| {
        gethostbyaddr_r(
            address, len, family, it.entry, it.buffer, it.size, it.result, h_errno,
        )
    })
}

unsafe fn by_name(storage: &Shared, name: *const c_char, family: c_int) -> *mut hostent {
    let h_errno = __h_errno_location();
    storage.answer(|it| {
        gethostbyname2_r(
            name, family, it.entry, it.buffer, it.size, it.result, h_errno,
        )
    })
}

unsafe extern "C" fn gethostbyname(name: *const c_char) -> *mut hostent {
    static RESULT: Shared = Shared::new();
    by_name(&RESULT, name, AF_INET)
}

unsafe extern "C" fn gethostbyname2(name: *const c_char, family: c_int) -> *mut hostent {
    static RESULT: Shared = Shared::new();
    by_name(&RESULT, name, family)
}

unsafe extern "C" fn gethostbyaddr(
    address: *const c_void,
    len: socklen_t,
    family: c_int,
) -> *mut hostent {
    static RESULT: Shared = Shared::new();
    by_address(&RESULT, address, len, family)
}

/// Each thread has its own result, where musl has one for the process.
extern "C" fn inet_ntoa(address: u32) -> *mut c_char {
    std::thread_local! {
        static RESULT: Cell<[u8; 16]> = const { Cell::new([0; 16]) };
    }
    let mut text = [0; 16];
    let address = core::net::Ipv4Addr::from(address.to_ne_bytes());
    _ = std::io::Write::write_fmt(&mut &mut text[..], format_args!("{address}"));
    RESULT.set(text);
    RESULT.with(|result| result.as_ptr().cast())
}

/// Whether musl would only wait, for a name that it alone is asked about.
pub(in crate::musl) unsafe fn is_beyond_reach(name: *const c_char) -> bool {
    !name.is_null()
        && *name != 0
        && !is_numeric(name)
        && services().is_none()
        && !is_in_file(|_, it| it == bytes(name))
        && local::has_no_server()
}
