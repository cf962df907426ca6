//! Looking up names: `getaddrinfo`, and the resolver's reentrant interface.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::net::Ipv4Addr;
use core::ptr::null;

use libc::addrinfo;

use super::c::__h_errno_location;
use super::database::{Buffer, number, words};
use crate::c_text::bytes;

exports! {
    getaddrinfo freeaddrinfo __res_ninit __res_nclose res_nquery res_nsearch res_nquerydomain
    res_nmkquery res_nsend __res_state __res_init;
    _res
}

/// Takes out what musl rejects: the `AI_IDN` flags, which change nothing for ASCII names, `*` for
/// no host or service, and an empty service.
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: Option<&addrinfo>,
    result: *mut *mut addrinfo,
) -> c_int {
    const IDN_FLAGS: c_int = 0x3c0;
    let is = |name: *const c_char, text: &[u8]| !name.is_null() && bytes(name) == text;
    let [host, mut service] = [host, service].map(|it| if is(it, b"*") { null() } else { it });
    if is(service, b"") {
        // One of the two must be given.
        service = if host.is_null() {
            c"0".as_ptr()
        } else {
            null()
        };
    }
    let hints = hints.map(|hints| addrinfo {
        ai_flags: hints.ai_flags & !IDN_FLAGS,
        ..*hints
    });
    let may_ask = hints.is_none_or(|hints| hints.ai_flags & libc::AI_NUMERICHOST == 0);
    if may_ask && super::nss::hosts::is_beyond_reach(host) {
        return libc::EAI_AGAIN;
    }
    let status = super::nss::addresses::look_up(host, service, hints.as_ref(), result);
    // musl names the host in every entry. glibc does in the first, if it is asked to.
    let mut is_named = hints.is_some_and(|hints| hints.ai_flags & libc::AI_CANONNAME != 0);
    let mut next = if status == 0 {
        *result
    } else {
        core::ptr::null_mut()
    };
    while let Some(entry) = next.as_mut() {
        if !core::mem::take(&mut is_named) {
            entry.ai_canonname = core::ptr::null_mut();
        }
        next = entry.ai_next;
    }
    status
}

/// glibc's accepts an empty list, and clean-up code relies on that.
unsafe extern "C" fn freeaddrinfo(list: *mut addrinfo) {
    if !list.is_null() {
        libc::freeaddrinfo(list);
    }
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
                // SAFETY: the array is part of `state`, and nothing else writes to it.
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

// SAFETY: only its address is taken, for the main thread.
static mut _res: MaybeUninit<Resolver> = MaybeUninit::zeroed();

/// Each thread has its own, which in musl all share.
extern "C" fn __res_state() -> *mut Resolver {
    std::thread_local! {
        static OWN: UnsafeCell<MaybeUninit<Resolver>> = const { UnsafeCell::new(MaybeUninit::zeroed()) };
    }
    match super::thread::Thread::current().stack_top {
        0 => (&raw mut _res).cast(),
        _ => OWN.with(UnsafeCell::get).cast(),
    }
}

unsafe extern "C" fn __res_init() -> c_int {
    __res_ninit(__res_state())
}

/// A state holds no socket and no memory, so closing it only marks it as uninitialised.
extern "C" fn __res_nclose(state: &mut Resolver) {
    state.options &= !1;
}

/// musl's function of the same name less the `n`, with its error copied into the state. Every
/// argument is an integer or a pointer, so one type passes them all on.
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
