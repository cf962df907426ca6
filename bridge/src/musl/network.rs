//! The network databases: protocols, services, networks and hosts.

use core::ffi::{CStr, c_char, c_int};
use core::net::Ipv4Addr;

use libc::{hostent, protoent, servent};

use super::c::__h_errno_location;
use super::database::{Answer, Buffer, Cursor, Entry, Shared, number, words};
use crate::c_text::{bytes, strings};

exports! {
    setprotoent endprotoent getprotoent getprotoent_r getprotobyname_r getprotobynumber_r
    setservent endservent getservent getservent_r sethostent endhostent gethostent gethostent_r
    setnetent endnetent getnetent getnetent_r getnetbyname getnetbyname_r getnetbyaddr
    getnetbyaddr_r getprotobyname getprotobynumber getservbyname getservbyname_r getservbyport
    getservbyport_r
}

/// `struct netent`.
#[repr(C)]
struct Network {
    name: *mut c_char,
    aliases: *mut *mut c_char,
    family: c_int,
    number: u32,
}

impl Entry for protoent {
    const PATH: &CStr = c"/etc/protocols";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<protoent> {
        let mut words = words(line);
        let (name, p_proto) = (words.next()?, number(words.next()?)?);
        Some(protoent {
            p_name: buffer.text(name),
            p_aliases: buffer.texts(words),
            p_proto,
        })
    }
}

impl Entry for servent {
    const PATH: &CStr = c"/etc/services";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<servent> {
        let mut words = words(line);
        let (name, mut address) = (words.next()?, words.next()?.split(|&byte| byte == b'/'));
        Some(servent {
            s_port: number::<u16>(address.next()?)?.to_be().into(),
            s_proto: buffer.text(address.next()?),
            s_name: buffer.text(name),
            s_aliases: buffer.texts(words),
        })
    }
}

impl Entry for Network {
    const PATH: &CStr = c"/etc/networks";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<Network> {
        let mut words = words(line);
        let (name, mut parts) = (words.next()?, words.next()?.split(|&byte| byte == b'.'));
        // Missing parts are zero: `10` is 10.0.0.0.
        let mut part = || parts.next().map_or(Some(0), number::<u8>);
        let number = u32::from_be_bytes([part()?, part()?, part()?, part()?]);
        Some(Network {
            name: buffer.text(name),
            aliases: buffer.texts(words),
            family: libc::AF_INET,
            number,
        })
    }
}

/// Like glibc, lists the IPv4 hosts, among which the IPv6 loopback counts.
impl Entry for hostent {
    const PATH: &CStr = c"/etc/hosts";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<hostent> {
        let mut words = words(line);
        let address = match number(words.next()?)? {
            core::net::IpAddr::V4(address) => address,
            core::net::IpAddr::V6(address) if address.is_loopback() => Ipv4Addr::LOCALHOST,
            core::net::IpAddr::V6(address) => address.to_ipv4_mapped()?,
        };
        let address = buffer.put(&[u32::from_ne_bytes(address.octets())]);
        Some(hostent {
            h_name: buffer.text(words.next()?),
            h_aliases: buffer.texts(words),
            h_addrtype: libc::AF_INET,
            h_length: 4,
            h_addr_list: buffer.put(&[address.cast(), core::ptr::null_mut()]),
        })
    }
}

enumeration!(protoent: setprotoent endprotoent getprotoent getprotoent_r);
enumeration!(servent: setservent endservent getservent getservent_r);
enumeration!(hostent: sethostent endhostent gethostent gethostent_r, h_errno);
enumeration!(Network: setnetent endnetent getnetent getnetent_r, h_errno);

unsafe extern "C" fn getprotobyname_r(
    name: *const c_char,
    entry: *mut protoent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut protoent,
) -> c_int {
    let named = |it: &protoent| {
        strings(it.p_aliases)
            .chain([bytes(it.p_name)])
            .any(|it| it == bytes(name))
    };
    Answer::new(entry, buffer, size, result).find(named)
}

unsafe extern "C" fn getprotobynumber_r(
    number: c_int,
    entry: *mut protoent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut protoent,
) -> c_int {
    Answer::new(entry, buffer, size, result).find(|it| it.p_proto == number)
}

unsafe extern "C" fn getnetbyname_r(
    name: *const c_char,
    entry: *mut Network,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Network,
    h_errno: *mut c_int,
) -> c_int {
    let named = |it: &Network| {
        strings(it.aliases)
            .chain([bytes(it.name)])
            .any(|it| it.eq_ignore_ascii_case(bytes(name)))
    };
    let answer = Answer::new(entry, buffer, size, result);
    answer.with_h_errno(answer.find(named), h_errno)
}

unsafe extern "C" fn getnetbyaddr_r(
    number: u32,
    family: c_int,
    entry: *mut Network,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Network,
    h_errno: *mut c_int,
) -> c_int {
    let numbered =
        |it: &Network| it.number == number && [libc::AF_UNSPEC, it.family].contains(&family);
    let answer = Answer::new(entry, buffer, size, result);
    answer.with_h_errno(answer.find(numbered), h_errno)
}

static NETWORK: Shared = Shared::new();

unsafe extern "C" fn getnetbyname(name: *const c_char) -> *mut Network {
    NETWORK.answer(|it| {
        getnetbyname_r(
            name,
            it.entry,
            it.buffer,
            it.size,
            it.result,
            __h_errno_location(),
        )
    })
}

unsafe extern "C" fn getnetbyaddr(number: u32, family: c_int) -> *mut Network {
    NETWORK.answer(|it| {
        getnetbyaddr_r(
            number,
            family,
            it.entry,
            it.buffer,
            it.size,
            it.result,
            __h_errno_location(),
        )
    })
}

/// `protocol` may be null, for any.
unsafe fn is_over(service: &servent, protocol: *const c_char) -> bool {
    protocol.is_null() || bytes(service.s_proto) == bytes(protocol)
}

unsafe extern "C" fn getservbyname_r(
    name: *const c_char,
    protocol: *const c_char,
    entry: *mut servent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut servent,
) -> c_int {
    let named = |it: &servent| {
        strings(it.s_aliases)
            .chain([bytes(it.s_name)])
            .any(|it| it == bytes(name))
    };
    Answer::new(entry, buffer, size, result).find(|it| named(it) && is_over(it, protocol))
}

unsafe extern "C" fn getservbyport_r(
    port: c_int,
    protocol: *const c_char,
    entry: *mut servent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut servent,
) -> c_int {
    Answer::new(entry, buffer, size, result).find(|it| it.s_port == port && is_over(it, protocol))
}

/// Defines functions as calls of their reentrant twins, each with a result of its own.
macro_rules! with_own_result {
    ($($name:ident = $reentrant:ident($($argument:ident: $type:ty),*) -> $entry:ty;)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> *mut $entry {
            static RESULT: Shared = Shared::new();
            RESULT.answer(|it| $reentrant($($argument,)* it.entry, it.buffer, it.size, it.result))
        }
    )*};
}

with_own_result! {
    getprotobyname = getprotobyname_r(name: *const c_char) -> protoent;
    getprotobynumber = getprotobynumber_r(number: c_int) -> protoent;
    getservbyname = getservbyname_r(name: *const c_char, protocol: *const c_char) -> servent;
    getservbyport = getservbyport_r(port: c_int, protocol: *const c_char) -> servent;
}
