//! What can be said of a host's name without waiting for a name server.

use core::ffi::c_int;
use core::net::{IpAddr, Ipv4Addr};
use core::ptr::null_mut;
use std::io::ErrorKind;
use std::net::UdpSocket;

use libc::hostent;

use super::super::database::{Buffer, number, words};
use super::hosts::family_of;

fn lines(text: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    text.split(|&byte| byte == b'\n')
        .map(|line| words(line).collect())
}

/// The entry of `/etc/hosts` for a name. musl would leave out its aliases.
pub(super) fn from_file(name: &[u8], family: c_int, buffer: &mut Buffer) -> Option<hostent> {
    let file = std::fs::read("/etc/hosts").ok()?;
    let mut matches = lines(&file).filter_map(|line| {
        let address = number(line.first()?).filter(|&it| family_of(it) == family)?;
        (line[1..].iter().any(|it| it.eq_ignore_ascii_case(name))).then_some((address, line))
    });
    let (address, first) = matches.next()?;
    let (mut addresses, mut aliases) = (vec![address], first[2..].to_vec());
    let settings = std::fs::read("/etc/host.conf").unwrap_or_default();
    if lines(&settings).any(|line| matches!(line[..], [b"multi", b"on"])) {
        for (address, line) in matches {
            addresses.push(address);
            aliases.extend(
                line[2..]
                    .iter()
                    .chain(Some(&line[1]).filter(|&&it| it != first[1])),
            );
        }
    }
    let place = |address: &IpAddr| match address {
        IpAddr::V4(it) => buffer.put(&[u32::from_ne_bytes(it.octets())]).cast(),
        IpAddr::V6(it) => buffer.put(&[u128::from_ne_bytes(it.octets())]).cast(),
    };
    let list: Vec<_> = addresses.iter().map(place).chain([null_mut()]).collect();
    Some(hostent {
        h_name: buffer.text(first[1]),
        h_aliases: buffer.texts(aliases),
        h_addrtype: family,
        h_length: if address.is_ipv4() { 4 } else { 16 },
        h_addr_list: buffer.put(&list),
    })
}

/// Whether the only name server is the default one, on this machine, and nothing listens there. That
/// is usual in a sandbox. glibc fails at once, and musl would wait five seconds for an answer.
pub(super) fn has_no_server() -> bool {
    let settings = std::fs::read("/etc/resolv.conf").unwrap_or_default();
    let is_other =
        |line: Vec<&[u8]>| matches!(line[..], [b"nameserver", it, ..] if it != b"127.0.0.1");
    let knock = || {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.connect((Ipv4Addr::LOCALHOST, 53))?;
        socket.send(&[])?;
        socket.take_error()?.map_or(Ok(()), Err)
    };
    !lines(&settings).any(is_other)
        && knock().is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
}
