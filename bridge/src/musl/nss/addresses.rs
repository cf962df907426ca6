//! `getaddrinfo` and `getnameinfo` where the machine has services for hosts beyond musl's own.
//!
//! The services only turn names into addresses and back. musl does the rest: ports, socket types
//! and flags.

use core::ffi::{CStr, c_char, c_int};
use core::net::IpAddr;
use core::ptr::{null, null_mut};
use core::slice;
use std::ffi::CString;

use libc::{AF_INET, AF_INET6, AF_UNSPEC, AI_CANONNAME, AI_NUMERICHOST, AI_V4MAPPED, ERANGE};
use libc::{
    EAI_AGAIN, EAI_NONAME, addrinfo, hostent, sockaddr, sockaddr_in, sockaddr_in6, socklen_t,
};

use super::super::c::__h_errno_location;
use super::super::database::Shared;
use super::hosts::{self, INTERNAL, NO_DATA, TRY_AGAIN, address_in, family_of};
use super::switch::{self, Service, Status};
use crate::c_text::bytes;
use crate::errno::errno;

exports! { getnameinfo }

const EAI_NODATA: c_int = -5;

/// What a module knows of a name.
#[derive(Default)]
struct Host {
    canonical_name: Option<CString>,
    /// Each with its IPv6 scope, or 0.
    addresses: Vec<(IpAddr, u32)>,
}

/// `struct gaih_addrtuple`.
#[repr(C)]
struct Tuple {
    next: *const Tuple,
    name: *const c_char,
    family: c_int,
    address: [u8; 16],
    scope: u32,
}

/// A module's `gethostbyname4_r`, which gives the addresses of every family.
type AllByName = unsafe extern "C" fn(
    name: *const c_char,
    first: *mut *const Tuple,
    buffer: *mut c_char,
    size: usize,
    error: *mut c_int,
    h_errno: *mut c_int,
    time_to_live: *mut i32,
) -> c_int;

/// A module's `gethostbyname3_r`. Its `gethostbyname2_r` ignores the last two arguments.
type OneByName = unsafe extern "C" fn(
    name: *const c_char,
    family: c_int,
    entry: *mut hostent,
    buffer: *mut c_char,
    size: usize,
    error: *mut c_int,
    h_errno: *mut c_int,
    time_to_live: *mut i32,
    canonical_name: *mut *const c_char,
) -> c_int;

/// Calls a module with ever more of `buffer` until its answer fits.
unsafe fn with_room(
    buffer: &mut Vec<u64>,
    mut ask: impl FnMut(*mut c_char, usize) -> c_int,
) -> Status {
    loop {
        buffer.resize((2 * buffer.len()).max(128), 0);
        let status = Status::of(ask(buffer.as_mut_ptr().cast(), size_of_val(&**buffer)));
        if (status, *__h_errno_location(), errno()) != (Status::TryAgain, INTERNAL, ERANGE) {
            return status;
        }
    }
}

impl Host {
    unsafe fn keep_first_name(&mut self, name: *const c_char) {
        if self.canonical_name.is_none() && !name.is_null() {
            self.canonical_name = Some(CStr::from_ptr(name).into());
        }
    }

    unsafe fn ask_all(&mut self, service: &Service, name: *const c_char) -> Option<Status> {
        let function: AllByName = service.function("gethostbyname4_r")?;
        let (error, h_errno) = (libc::__errno_location(), __h_errno_location());
        let (mut storage, mut next) = (Vec::new(), null());
        let status = with_room(&mut storage, |buffer, size| {
            next = null();
            function(name, &mut next, buffer, size, error, h_errno, null_mut())
        });
        while let (Status::Success, Some(tuple)) = (status, next.as_ref()) {
            self.keep_first_name(tuple.name);
            let address = address_in(&tuple.address, tuple.family);
            self.addresses.extend(address.map(|it| (it, tuple.scope)));
            next = tuple.next;
        }
        Some(status)
    }

    unsafe fn ask_one(
        &mut self,
        service: &Service,
        name: *const c_char,
        family: c_int,
    ) -> Option<Status> {
        let function: OneByName = (service.function("gethostbyname3_r"))
            .or_else(|| service.function("gethostbyname2_r"))?;
        let mut canonical_name = null();
        let (error, h_errno) = (libc::__errno_location(), __h_errno_location());
        let (mut storage, mut entry) = (Vec::new(), core::mem::zeroed::<hostent>());
        let status = with_room(&mut storage, |buffer, size| {
            function(
                name,
                family,
                &mut entry,
                buffer,
                size,
                error,
                h_errno,
                null_mut(),
                &mut canonical_name,
            )
        });
        if status == Status::Success {
            self.keep_first_name(canonical_name);
            let list = (0..).map(|index| *entry.h_addr_list.add(index));
            for address in list.take_while(|address| !address.is_null()) {
                let address = slice::from_raw_parts(address.cast(), entry.h_length as usize);
                self.addresses
                    .extend(address_in(address, family).map(|it| (it, 0)));
            }
        }
        Some(status)
    }

    unsafe fn ask(
        &mut self,
        service: &Service,
        name: *const c_char,
        hints: &addrinfo,
    ) -> Option<Status> {
        let has = |flag| hints.ai_flags & flag != 0;
        if hints.ai_family == AF_UNSPEC
            && let Some(status) = self.ask_all(service, name)
        {
            return Some(status);
        }
        let mut status = None;
        if hints.ai_family != AF_INET {
            status = self.ask_one(service, name, AF_INET6);
        }
        let is_mapped = has(AI_V4MAPPED) && (has(libc::AI_ALL) || self.addresses.is_empty());
        if hints.ai_family != AF_INET6 || is_mapped {
            status = self.ask_one(service, name, AF_INET);
        }
        if self.addresses.is_empty() {
            status
        } else {
            Some(Status::Success)
        }
    }

    /// The list for `getaddrinfo`'s caller, from musl's list for each address.
    unsafe fn list(
        mut self,
        port: *const c_char,
        hints: &addrinfo,
        result: *mut *mut addrinfo,
    ) -> c_int {
        self.addresses
            .sort_by_cached_key(|&(address, scope)| rank(address, scope));
        let numeric = addrinfo {
            ai_flags: hints.ai_flags & !AI_CANONNAME | AI_NUMERICHOST,
            ..*hints
        };
        let (mut nodes, mut code) = (Vec::new(), EAI_NONAME);
        for (address, scope) in self.addresses {
            let (text, mut first) = (format!("{address}\0"), null_mut());
            code = libc::getaddrinfo(text.as_ptr().cast(), port, &numeric, &mut first);
            if code == 0 {
                let list = core::iter::successors(first.as_ref(), |it| it.ai_next.as_ref());
                nodes.extend(list.map(|info| Node::new(info, scope)));
                libc::freeaddrinfo(first);
            }
        }
        if nodes.is_empty() {
            return code;
        }
        let name = self
            .canonical_name
            .filter(|_| hints.ai_flags & AI_CANONNAME != 0);
        *result = Node::link(&nodes, name.as_deref());
        if (*result).is_null() {
            libc::EAI_MEMORY
        } else {
            0
        }
    }
}

/// The first rules of RFC 6724: an address with a route comes first, and then IPv6.
fn rank(address: IpAddr, scope: u32) -> (bool, bool) {
    use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
    let (any, peer): (IpAddr, SocketAddr) = match address {
        IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), (address, 1).into()),
        IpAddr::V6(it) => (
            Ipv6Addr::UNSPECIFIED.into(),
            SocketAddrV6::new(it, 1, 0, scope).into(),
        ),
    };
    // Connecting a datagram socket sends nothing.
    let route = UdpSocket::bind((any, 0)).and_then(|socket| socket.connect(peer));
    (route.is_err(), address.is_ipv4())
}

/// musl's `struct aibuf`, so that its `freeaddrinfo` frees the list, whoever calls it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Node {
    info: addrinfo,
    address: sockaddr_in6,
    lock: c_int,
    index: i16,
    /// In the first: how many are not yet freed.
    in_use: i16,
}

impl Node {
    unsafe fn new(info: &addrinfo, scope: u32) -> Node {
        let mut node = Node {
            info: *info,
            ..core::mem::zeroed()
        };
        let address = (&raw mut node.address).cast::<u8>();
        address.copy_from(info.ai_addr.cast(), info.ai_addrlen as usize);
        if info.ai_family == AF_INET6 {
            node.address.sin6_scope_id = scope;
        }
        node
    }

    /// Copies the nodes and the name into one block. Null if there is no memory.
    unsafe fn link(nodes: &[Node], name: Option<&CStr>) -> *mut addrinfo {
        let count = nodes.len().min(i16::MAX as usize);
        let name = name.map_or(&[][..], CStr::to_bytes_with_nul);
        let block = libc::malloc(count * size_of::<Node>() + name.len()).cast::<Node>();
        if block.is_null() {
            return null_mut();
        }
        for (index, mut node) in nodes[..count].iter().copied().enumerate() {
            let place = block.add(index);
            node.info.ai_addr = (&raw mut (*place).address).cast();
            node.info.ai_next = if index + 1 < count {
                place.add(1).cast()
            } else {
                null_mut()
            };
            node.info.ai_canonname = null_mut();
            (node.index, node.in_use) = (index as i16, count as i16);
            place.write(node);
        }
        if !name.is_empty() {
            (*block).info.ai_canonname = block.add(count).cast();
            (*block)
                .info
                .ai_canonname
                .copy_from(name.as_ptr().cast(), name.len());
        }
        block.cast()
    }
}

/// musl's `getaddrinfo`, with the machine's services for the name.
pub(in crate::musl) unsafe fn look_up(
    name: *const c_char,
    port: *const c_char,
    hints: Option<&addrinfo>,
    result: *mut *mut addrinfo,
) -> c_int {
    let from_musl = || libc::getaddrinfo(name, port, hints.map_or(null(), |it| it), result);
    let hints = hints.copied().unwrap_or(core::mem::zeroed());
    let is_name =
        !name.is_null() && !hosts::is_numeric(name) && hints.ai_flags & AI_NUMERICHOST == 0;
    let is_valid = matches!(hints.ai_family, AF_UNSPEC | AF_INET | AF_INET6);
    let Some(services) = (is_name && is_valid).then(hosts::services).flatten() else {
        return from_musl();
    };
    let is_wanted = |address, it: &[u8]| {
        let is_mapped = hints.ai_family == AF_INET6 && hints.ai_flags & AI_V4MAPPED != 0;
        it == bytes(name)
            && (is_mapped || [AF_UNSPEC, family_of(address)].contains(&hints.ai_family))
    };
    let mut code = EAI_NONAME;
    let outcome = switch::consult(&services, |service| {
        if code == 0 {
            // The line says to go on after a success, and then the later answer counts.
            libc::freeaddrinfo(*result);
            code = EAI_NONAME;
        }
        let mut host = Host::default();
        code = if service.is_files() && !hosts::is_in_file(is_wanted) {
            EAI_NONAME
        } else if service.is_files() || service.is_dns() {
            from_musl()
        } else {
            match (host.ask(service, name, &hints), *__h_errno_location()) {
                (Some(Status::Success), _) => {
                    host.keep_first_name(name);
                    host.list(port, &hints, result)
                }
                (Some(Status::TryAgain), _) => EAI_AGAIN,
                (Some(Status::NotFound), NO_DATA) => EAI_NODATA,
                (Some(Status::NotFound), _) => EAI_NONAME,
                (status, _) => return Ok(status),
            }
        };
        match code {
            0 => Ok(Some(Status::Success)),
            EAI_NONAME | EAI_NODATA => Ok(Some(Status::NotFound)),
            // glibc's resolver says this when no server answers.
            EAI_AGAIN if service.is_dns() => Ok(Some(Status::Unavailable)),
            EAI_AGAIN => Ok(Some(Status::TryAgain)),
            libc::EAI_FAIL | libc::EAI_SYSTEM => Ok(Some(Status::Unavailable)),
            _ => Err(code),
        }
    });
    outcome.err().unwrap_or(code)
}

unsafe extern "C" fn getnameinfo(
    socket: *const sockaddr,
    len: socklen_t,
    name: *mut c_char,
    name_size: socklen_t,
    port: *mut c_char,
    port_size: socklen_t,
    flags: c_int,
) -> c_int {
    let from_musl = |flags| libc::getnameinfo(socket, len, name, name_size, port, port_size, flags);
    let wants_name = !name.is_null() && name_size > 0 && flags & libc::NI_NUMERICHOST == 0;
    let address = match (c_int::from((*socket).sa_family), len as usize) {
        (AF_INET, 16..) => Some((
            (&raw const (*socket.cast::<sockaddr_in>()).sin_addr).cast(),
            4,
            AF_INET,
        )),
        (AF_INET6, 28..) => Some((
            (&raw const (*socket.cast::<sockaddr_in6>()).sin6_addr).cast(),
            16,
            AF_INET6,
        )),
        _ => None,
    };
    let Some((address, size, family)) =
        address.filter(|_| wants_name && hosts::services().is_some())
    else {
        return from_musl(flags);
    };
    let storage = Shared::new();
    let Some(host) = hosts::by_address(&storage, address, size, family).as_ref() else {
        return match (*__h_errno_location(), flags & libc::NI_NAMEREQD) {
            (TRY_AGAIN, _) => EAI_AGAIN,
            (_, 0) => from_musl(flags | libc::NI_NUMERICHOST),
            _ => EAI_NONAME,
        };
    };
    if bytes(host.h_name).len() >= name_size as usize {
        return libc::EAI_OVERFLOW;
    }
    libc::strcpy(name, host.h_name);
    libc::getnameinfo(socket, len, null_mut(), 0, port, port_size, flags)
}
