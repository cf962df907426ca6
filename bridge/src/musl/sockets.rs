//! Multicast source filters (RFC 3678), and privileged ports.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::mem::zeroed;

use libc::{AF_INET, AF_INET6, EADDRINUSE, sockaddr_in, sockaddr_in6};

use crate::errno::{errno, fail};

exports! {
    getipv4sourcefilter setipv4sourcefilter getsourcefilter setsourcefilter bindresvport rresvport
    rresvport_af
}

/// The value of a filter's socket option: what names the group, a mode, a count and the sources.
struct Filter {
    level: c_int,
    option: c_int,
    words: Vec<u32>,
    words_per_source: usize,
}

impl Filter {
    fn ipv4(interface: u32, group: u32) -> Option<Filter> {
        Some(Filter {
            level: libc::IPPROTO_IP,
            option: libc::IP_MSFILTER,
            words: alloc::vec![group, interface],
            words_per_source: 1,
        })
    }

    unsafe fn any(interface: u32, group: *const u8, len: u32) -> Option<Filter> {
        /// The size of a `sockaddr_storage`, which is aligned to two words.
        const ADDRESS: usize = 32;
        let level = match len as usize {
            len if len == size_of::<sockaddr_in>() => libc::IPPROTO_IP,
            len if len == size_of::<sockaddr_in6>() => libc::IPPROTO_IPV6,
            _ => return fail(libc::EINVAL, None),
        };
        let mut words = alloc::vec![0; 2 + ADDRESS];
        words[0] = interface;
        words[2..]
            .as_mut_ptr()
            .cast::<u8>()
            .copy_from(group, len as usize);
        Some(Filter {
            level,
            option: libc::MCAST_MSFILTER,
            words,
            words_per_source: ADDRESS,
        })
    }

    /// Makes room for `count` sources. Returns where they start, and the size of the whole.
    fn grow(&mut self, mode: u32, count: u32) -> Option<(usize, u32)> {
        self.words.extend([mode, count]);
        let (start, more) = (self.words.len(), count as usize * self.words_per_source);
        match c_int::try_from(4 * (start + more)) {
            Ok(size) if self.words.try_reserve(more).is_ok() => {
                self.words.resize(start + more, 0);
                Some((start, size as u32))
            }
            _ => fail(libc::ENOMEM, None),
        }
    }

    unsafe fn set(
        mut self,
        fd: c_int,
        mode: u32,
        count: u32,
        sources: *const u32,
    ) -> Option<c_int> {
        let (start, size) = self.grow(mode, count)?;
        let slots = &mut self.words[start..];
        (0..slots.len()).for_each(|index| slots[index] = *sources.add(index));
        Some(libc::setsockopt(
            fd,
            self.level,
            self.option,
            self.words.as_ptr().cast(),
            size,
        ))
    }

    unsafe fn get(
        mut self,
        fd: c_int,
        mode: &mut u32,
        count: &mut u32,
        to: *mut u32,
    ) -> Option<c_int> {
        let (start, mut size) = self.grow(0, *count)?;
        let value = self.words.as_mut_ptr().cast();
        (libc::getsockopt(fd, self.level, self.option, value, &mut size) == 0).then_some(())?;
        (*mode, *count) = (self.words[start - 2], self.words[start - 1]);
        let sources = self.words[start..]
            .iter()
            .take(*count as usize * self.words_per_source);
        sources
            .enumerate()
            .for_each(|(index, &word)| *to.add(index) = word);
        Some(0)
    }
}

unsafe extern "C" fn setipv4sourcefilter(
    fd: c_int,
    interface: u32,
    group: u32,
    mode: u32,
    count: u32,
    sources: *const u32,
) -> c_int {
    Filter::ipv4(interface, group)
        .and_then(|it| it.set(fd, mode, count, sources))
        .unwrap_or(-1)
}

unsafe extern "C" fn getipv4sourcefilter(
    fd: c_int,
    interface: u32,
    group: u32,
    mode: &mut u32,
    count: &mut u32,
    sources: *mut u32,
) -> c_int {
    Filter::ipv4(interface, group)
        .and_then(|it| it.get(fd, mode, count, sources))
        .unwrap_or(-1)
}

unsafe extern "C" fn setsourcefilter(
    fd: c_int,
    interface: u32,
    group: *const u8,
    len: u32,
    mode: u32,
    count: u32,
    sources: *const u32,
) -> c_int {
    Filter::any(interface, group, len)
        .and_then(|it| it.set(fd, mode, count, sources))
        .unwrap_or(-1)
}

unsafe extern "C" fn getsourcefilter(
    fd: c_int,
    interface: u32,
    group: *const u8,
    len: u32,
    mode: &mut u32,
    count: &mut u32,
    sources: *mut u32,
) -> c_int {
    Filter::any(interface, group, len)
        .and_then(|it| it.get(fd, mode, count, sources))
        .unwrap_or(-1)
}

const PRIVILEGED: core::ops::RangeInclusive<u16> = 512..=1023;

/// Binds to the first of `ports` that is free. Both families keep the port in one place.
unsafe fn bind_first<A>(
    fd: c_int,
    address: &mut A,
    mut ports: impl Iterator<Item = u16>,
) -> Option<u16> {
    let (address, mut status) = (core::ptr::from_mut(address).cast::<sockaddr_in>(), -1);
    let port = ports.find(|port| {
        (*address).sin_port = port.to_be();
        status = libc::bind(fd, address.cast(), size_of::<A>() as u32);
        status == 0 || errno() != EADDRINUSE
    });
    port.filter(|_| status == 0)
}

unsafe extern "C" fn bindresvport(fd: c_int, address: Option<&mut sockaddr_in>) -> c_int {
    // SAFETY: zero is valid for every field.
    let mut any = sockaddr_in {
        sin_family: AF_INET as u16,
        ..zeroed()
    };
    let address = address.unwrap_or(&mut any);
    if address.sin_family != AF_INET as u16 {
        return fail(libc::EAFNOSUPPORT, -1);
    }
    bind_first(fd, address, PRIVILEGED.rev()).map_or(-1, |_| 0)
}

/// Makes a socket, and binds it to `port` or to the next free one below.
unsafe extern "C" fn rresvport_af(port: &mut c_int, family: u16) -> c_int {
    if ![AF_INET, AF_INET6].contains(&family.into()) {
        return fail(libc::EAFNOSUPPORT, -1);
    }
    let fd = libc::socket(family.into(), libc::SOCK_STREAM, 0);
    if fd < 0 {
        return -1;
    }
    let first = (*port).clamp((*PRIVILEGED.start()).into(), (*PRIVILEGED.end()).into()) as u16;
    let (below, above): (Vec<u16>, Vec<u16>) = PRIVILEGED.rev().partition(|&it| it <= first);
    // SAFETY: zero is valid for every field. IPv4 too accepts an address of this size.
    let mut any = sockaddr_in6 {
        sin6_family: family,
        ..zeroed()
    };
    let Some(bound) = bind_first(fd, &mut any, below.into_iter().chain(above)) else {
        let error = if errno() == EADDRINUSE {
            libc::EAGAIN
        } else {
            errno()
        };
        libc::close(fd);
        return fail(error, -1);
    };
    *port = bound.into();
    fd
}

unsafe extern "C" fn rresvport(port: &mut c_int) -> c_int {
    rresvport_af(port, AF_INET as u16)
}
