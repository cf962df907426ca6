//! Internet and Ethernet addresses as text.

use core::ffi::{c_char, c_int};
use core::net::{Ipv4Addr, Ipv6Addr};
use core::ptr::{null, null_mut};

use super::unit::Cursor;
use crate::c_text::bytes;
use crate::errno::fail;

exports! {
    inet_aton inet_addr inet_network inet_netof inet_lnaof inet_makeaddr inet_ntoa inet_ntop
    inet_pton ether_aton ether_aton_r ether_ntoa ether_ntoa_r
}

/// Reads up to four numbers with dots between them, each in C's notation, and counts them.
fn dotted(text: &mut Cursor<u8>) -> Option<([u32; 4], usize)> {
    let (mut parts, mut count) = ([0; 4], 0);
    while count == 0 || text.eat(b".") {
        let base = match () {
            _ if text.eat(b"0x") || text.eat(b"0X") => 16,
            _ if text.at(0) == b'0' => 8,
            _ => 10,
        };
        let digits = text.take_while(|byte| char::from(byte).is_digit(base));
        *parts.get_mut(count)? =
            u32::from_str_radix(core::str::from_utf8(digits).ok()?, base).ok()?;
        count += 1;
    }
    Some((parts, count))
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// The last number fills the bytes that are left. Anything may follow a space.
fn address(text: &[u8]) -> Option<u32> {
    let mut text = Cursor(text);
    let (parts, count) = dotted(&mut text).filter(|_| text.0.first().is_none_or(is_space))?;
    let (&last, leading) = parts[..count].split_last()?;
    let mut address = (last <= u32::MAX >> (8 * leading.len()))
        .then_some(last)?
        .to_be_bytes();
    for (byte, &part) in address.iter_mut().zip(leading) {
        *byte = part.try_into().ok()?;
    }
    Some(u32::from_ne_bytes(address))
}

unsafe extern "C" fn inet_aton(text: *const c_char, to: Option<&mut u32>) -> c_int {
    let found = address(bytes(text));
    if let Some((to, found)) = to.zip(found) {
        *to = found;
    }
    found.is_some().into()
}

unsafe extern "C" fn inet_addr(text: *const c_char) -> u32 {
    address(bytes(text)).unwrap_or(libc::INADDR_NONE)
}

/// Each number is one byte, and the last is the lowest.
unsafe extern "C" fn inet_network(text: *const c_char) -> u32 {
    let mut text = Cursor(bytes(text));
    let found = dotted(&mut text).filter(|_| text.0.iter().all(is_space));
    let join = |sum: u32, &part: &u32| (part <= 0xff).then_some(sum << 8 | part);
    let number = found.and_then(|(parts, count)| parts[..count].iter().try_fold(0, join));
    number.unwrap_or(libc::INADDR_NONE)
}

/// The number of bits that name a host in a network of class A, B or C.
fn host_bits(address: u32) -> u32 {
    24 - 8 * u32::from_be(address).leading_ones().min(2)
}

extern "C" fn inet_netof(address: u32) -> u32 {
    u32::from_be(address) >> host_bits(address)
}

extern "C" fn inet_lnaof(address: u32) -> u32 {
    u32::from_be(address) & !(u32::MAX << host_bits(address))
}

extern "C" fn inet_makeaddr(network: u32, host: u32) -> u32 {
    let bits = match network {
        ..0x80 => 24,
        0x80..0x1_0000 => 16,
        0x1_0000..0x100_0000 => 8,
        _ => return (network | host).to_be(),
    };
    (network << bits | host & !(u32::MAX << bits)).to_be()
}

/// Each thread has its own result, which in musl all share.
unsafe extern "C" fn inet_ntoa(address: u32) -> *const u8 {
    std::thread_local! {
        static TEXT: core::cell::Cell<[u8; 16]> = const { core::cell::Cell::new([0; 16]) };
    }
    TEXT.with(|text| {
        inet_ntop(
            libc::AF_INET,
            (&raw const address).cast(),
            text.as_ptr().cast(),
            16,
        )
    })
}

pub(super) unsafe extern "C" fn inet_ntop(
    family: c_int,
    from: *const u8,
    to: *mut u8,
    size: u32,
) -> *const u8 {
    use std::io::Write;
    let four = |at| Ipv4Addr::from(*from.add(at).cast::<[u8; 4]>());
    let mut room = [0; 46];
    let mut text = &mut room[..];
    let _ = match family {
        libc::AF_INET => write!(text, "{}", four(0)),
        libc::AF_INET6 => match Ipv6Addr::from(*from.cast::<[u8; 16]>()) {
            six if matches!(six.segments(), [0, 0, 0, 0, 0, 0, 1..=0xffff, _]) => {
                write!(text, "::{}", four(12))
            }
            six => write!(text, "{six}"),
        },
        _ => return fail(libc::EAFNOSUPPORT, null()),
    };
    let unused = text.len();
    let len = room.len() - unused + 1;
    if len > size as usize {
        return fail(libc::ENOSPC, null());
    }
    to.copy_from(room.as_ptr(), len);
    to
}

/// Writes nothing unless the whole address is good.
unsafe extern "C" fn inet_pton(family: c_int, text: *const c_char, to: *mut u8) -> c_int {
    let text = core::str::from_utf8(bytes(text)).unwrap_or_default();
    let stored = match family {
        libc::AF_INET => text.parse().map(|it: Ipv4Addr| *to.cast() = it.octets()),
        libc::AF_INET6 => text.parse().map(|it: Ipv6Addr| *to.cast() = it.octets()),
        _ => return fail(libc::EAFNOSUPPORT, -1),
    };
    stored.is_ok().into()
}

type Ethernet = [u8; 6];

unsafe extern "C" fn ether_aton_r(text: *const c_char, to: *mut Ethernet) -> *mut Ethernet {
    let mut text = Cursor(bytes(text));
    for index in 0..6 {
        let len = (0..2)
            .take_while(|&at| text.at(at).is_ascii_hexdigit())
            .count();
        let digits = core::str::from_utf8(text.take(len)).unwrap_or_default();
        let is_ended = match index {
            5 => len == 2 || text.0.first().is_none_or(is_space),
            _ => text.eat(b":"),
        };
        match u8::from_str_radix(digits, 16) {
            Ok(byte) if is_ended => (*to)[index] = byte,
            _ => return null_mut(),
        }
    }
    to
}

unsafe extern "C" fn ether_aton(text: *const c_char) -> *mut Ethernet {
    // SAFETY: only its address is taken, and callers must not race, as in glibc.
    static mut ADDRESS: Ethernet = [0; 6];
    ether_aton_r(text, &raw mut ADDRESS)
}

/// In lower case and without leading zeros, unlike musl's.
unsafe extern "C" fn ether_ntoa_r(address: &Ethernet, to: *mut c_char) -> *mut c_char {
    let [a, b, c, d, e, f] = address.map(c_int::from);
    libc::sprintf(to, c"%x:%x:%x:%x:%x:%x".as_ptr(), a, b, c, d, e, f);
    to
}

unsafe extern "C" fn ether_ntoa(address: &Ethernet) -> *mut c_char {
    // SAFETY: only its address is taken, and callers must not race, as in glibc.
    static mut TEXT: [c_char; 18] = [0; 18];
    ether_ntoa_r(address, (&raw mut TEXT).cast())
}
