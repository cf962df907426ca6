//! The network databases and the resolver's reentrant interface.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::net::Ipv4Addr;

use libc::{hostent, protoent, servent};

use super::c::__h_errno_location;
use super::database::{Answer, Buffer, Cursor, Entry, Shared, number, strings, words};
use crate::bridge::util::bytes;

exports! {
    setprotoent endprotoent getprotoent getprotoent_r getprotobyname_r getprotobynumber_r
    setservent endservent getservent getservent_r sethostent endhostent gethostent gethostent_r
    setnetent endnetent getnetent getnetent_r getnetbyname getnetbyname_r getnetbyaddr
    getnetbyaddr_r getaddrinfo __res_ninit __res_nclose res_nquery res_nsearch res_nquerydomain
    res_nmkquery res_nsend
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

    unsafe fn parse(line: &[u8], buffer: &mut Buffer) -> Option<protoent> {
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

    unsafe fn parse(line: &[u8], buffer: &mut Buffer) -> Option<servent> {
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

    unsafe fn parse(line: &[u8], buffer: &mut Buffer) -> Option<Network> {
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

    unsafe fn parse(line: &[u8], buffer: &mut Buffer) -> Option<hostent> {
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
    Answer {
        entry,
        buffer,
        size,
        result,
    }
    .find(named)
}

unsafe extern "C" fn getprotobynumber_r(
    number: c_int,
    entry: *mut protoent,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut protoent,
) -> c_int {
    Answer {
        entry,
        buffer,
        size,
        result,
    }
    .find(|it| it.p_proto == number)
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
    let answer = Answer {
        entry,
        buffer,
        size,
        result,
    };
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
    let answer = Answer {
        entry,
        buffer,
        size,
        result,
    };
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

/// Drops the `AI_IDN` flags, which musl rejects. They change nothing for ASCII names.
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: Option<&libc::addrinfo>,
    result: *mut *mut libc::addrinfo,
) -> c_int {
    const IDN_FLAGS: c_int = 0x3c0;
    let hints = hints.map(|hints| libc::addrinfo {
        ai_flags: hints.ai_flags & !IDN_FLAGS,
        ..*hints
    });
    libc::getaddrinfo(
        host,
        service,
        hints.as_ref().map_or(core::ptr::null(), |it| it),
        result,
    )
}

/// `struct __res_state`.
#[repr(C)]
struct Resolver {
    timeout: c_int,
    attempts: c_int,
    options: u64,
    server_count: c_int,
    servers: [libc::sockaddr_in; 3],
    _id: u16,
    search: [*mut c_char; 7],
    domains: [c_char; 256],
    _print: u64,
    dots: u32,
    _private: [u32; 25],
    h_errno: c_int,
    _extension: [u32; 17],
}

const _: () =
    assert!(size_of::<Resolver>() == 568 && core::mem::offset_of!(Resolver, h_errno) == 496);

/// Shows the caller `/etc/resolv.conf`. musl reads that file for each query and keeps no state, so
/// what the caller then changes has no effect.
unsafe extern "C" fn __res_ninit(state: *mut Resolver) -> c_int {
    /// `RES_INIT | RES_DEFAULT`.
    const OPTIONS: u64 = 0x2c1;
    state.write_bytes(0, 1);
    let state = &mut *state;
    (state.timeout, state.attempts, state.options, state.dots) = (5, 2, OPTIONS, 1);
    let text = std::fs::read("/etc/resolv.conf").unwrap_or_default();
    let mut servers = alloc::vec::Vec::new();
    for mut words in text.split(|&byte| byte == b'\n').map(words) {
        match words.next() {
            Some(b"nameserver") => servers.extend(words.next().and_then(number::<Ipv4Addr>)),
            Some(b"domain" | b"search") => {
                let mut buffer = Buffer::new(state.domains.as_mut_ptr(), state.domains.len());
                state.search[..6].fill_with(|| {
                    words
                        .next()
                        .map_or(core::ptr::null_mut(), |it| buffer.text(it))
                });
            }
            Some(b"options") => words.for_each(|option| {
                let value = |name: &[u8]| option.strip_prefix(name).and_then(number::<u8>);
                state.dots = value(b"ndots:").map_or(state.dots, |it| it.min(15).into());
                state.timeout = value(b"timeout:").map_or(state.timeout, |it| it.min(30).into());
                state.attempts = value(b"attempts:").map_or(state.attempts, |it| it.min(5).into());
            }),
            _ => {}
        }
    }
    if servers.is_empty() {
        servers.push(Ipv4Addr::LOCALHOST);
    }
    for (slot, server) in state.servers.iter_mut().zip(servers) {
        (slot.sin_family, slot.sin_port) = (libc::AF_INET as u16, 53u16.to_be());
        slot.sin_addr.s_addr = u32::from_ne_bytes(server.octets());
        state.server_count += 1;
    }
    0
}

/// A state holds no socket and no memory, so closing it only marks it as uninitialised.
extern "C" fn __res_nclose(state: &mut Resolver) {
    state.options &= !1;
}

/// musl's function of the same name less the `n`, with its error copied into the state.
macro_rules! with_state {
    ($($name:ident = $plain:ident($($argument:ident),*);)*) => {$(
        #[allow(clippy::too_many_arguments)]
        unsafe extern "C" fn $name(state: &mut Resolver, $($argument: *mut c_void),*) -> c_int {
            unsafe extern "C" {
                fn $plain($($argument: *mut c_void),*) -> c_int;
            }
            let len = $plain($($argument),*);
            if len < 0 {
                state.h_errno = *__h_errno_location();
            }
            len
        }
    )*};
}

with_state! {
    res_nquery = res_query(name, class, kind, answer, size);
    res_nsearch = res_search(name, class, kind, answer, size);
    res_nquerydomain = res_querydomain(name, domain, class, kind, answer, size);
    res_nmkquery = res_mkquery(operation, name, class, kind, data, data_size, record, query, size);
    res_nsend = res_send(query, query_size, answer, size);
}
