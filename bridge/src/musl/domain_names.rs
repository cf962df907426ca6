//! BIND's functions on domain names: as text, as labels, and compressed in a message.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};

use crate::c_text::bytes;
use crate::errno::fail;

exports! {
    ns_name_pton ns_name_ntop ns_name_ntol ns_name_unpack ns_name_uncompress ns_name_pack
    ns_name_compress ns_name_skip ns_name_rollback ns_makecanon ns_samename ns_samedomain
    ns_subdomain res_dnok res_hnok res_ownok res_mailok
}

const LONGEST_LABEL: u8 = 63;
const LONGEST_NAME: usize = 255;
/// The bits that make two bytes an offset into the message.
const POINTER: u8 = 0xc0;

/// The labels of a name, without the empty one of the root.
type Labels = Vec<Vec<u8>>;

/// The labels of `text`, and whether it ends with a dot.
fn parse(mut text: &[u8]) -> Option<(Labels, bool)> {
    let (mut labels, mut label) = (Vec::new(), Vec::new());
    if text == b"." {
        return Some((labels, true));
    }
    while let [first, rest @ ..] = text {
        text = rest;
        match (first, rest) {
            (b'.', _) => labels.push(core::mem::take(&mut label)),
            (b'\\', [b'0'..=b'9', ..]) => {
                let digits = rest
                    .get(..3)
                    .filter(|it| it.iter().all(u8::is_ascii_digit))?;
                label.push(super::database::number(digits)?);
                text = &rest[3..];
            }
            (b'\\', _) => label.push(*text.split_off_first()?),
            _ => label.push(*first),
        }
    }
    let is_absolute = label.is_empty() && !labels.is_empty();
    labels.extend((!label.is_empty()).then_some(label));
    let fits = |label: &Vec<u8>| (1..=LONGEST_LABEL.into()).contains(&label.len());
    (labels.iter().all(fits) && encode(&labels).len() <= LONGEST_NAME)
        .then_some((labels, is_absolute))
}

fn encode(labels: &[Vec<u8>]) -> Vec<u8> {
    let counted = labels
        .iter()
        .flat_map(|it| [&[it.len() as u8], &it[..]].concat());
    counted.chain([0]).collect()
}

fn print(labels: &[Vec<u8>]) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b'"' | b'.' | b';' | b'\\' | b'(' | b')' | b'@' | b'$' => alloc::vec![b'\\', byte],
        b'!'..=b'~' => alloc::vec![byte],
        _ => alloc::format!("\\{byte:03}").into_bytes(),
    };
    let labels: Labels = labels
        .iter()
        .map(|it| it.iter().flat_map(escape).collect())
        .collect();
    let text = if labels.is_empty() {
        b".".to_vec()
    } else {
        labels.join(&b'.')
    };
    [&text[..], b"\0"].concat()
}

/// Reads the name at `offset`, and says how many bytes it has there. `byte` gives the message.
fn decode(offset: usize, byte: impl Fn(usize) -> Option<u8>) -> Option<(Labels, usize)> {
    let (mut labels, mut at, mut end, mut total) = (Vec::new(), offset, None, 1);
    // Pointers may form a circle.
    for _ in 0..2 * LONGEST_NAME {
        match byte(at)? {
            0 => return Some((labels, end.unwrap_or(at + 1) - offset)),
            len @ ..=LONGEST_LABEL => {
                labels.push(
                    (1..=len.into())
                        .map(|it: usize| byte(at + it))
                        .collect::<Option<_>>()?,
                );
                (at, total) = (at + 1 + usize::from(len), total + 1 + usize::from(len));
                (total <= LONGEST_NAME).then_some(())?;
            }
            high @ POINTER.. => {
                end.get_or_insert(at + 2);
                at = u16::from_be_bytes([high & !POINTER, byte(at + 1)?]).into();
            }
            _ => return None,
        }
    }
    None
}

/// A name that is not compressed.
unsafe fn decode_plain(name: *const u8) -> Option<Labels> {
    let mut at = 0;
    while (1..=LONGEST_LABEL).contains(&*name.add(at)) {
        at += 1 + usize::from(*name.add(at));
    }
    (*name.add(at) == 0).then_some(())?;
    decode(0, |index| Some(*name.add(index))).map(|it| it.0)
}

unsafe fn decode_in(
    message: *const u8,
    end: *const u8,
    name: *const u8,
) -> Option<(Labels, usize)> {
    let len = end.addr().checked_sub(message.addr())?;
    decode(name.addr().checked_sub(message.addr())?, |it| {
        (it < len).then(|| *message.add(it))
    })
}

/// Copies an answer out and returns its result. Every failure is called one of size.
unsafe fn deliver(answer: Option<(Vec<u8>, usize)>, to: *mut u8, size: usize) -> c_int {
    let Some((bytes, result)) = answer.filter(|it| it.0.len() <= size) else {
        return fail(libc::EMSGSIZE, -1);
    };
    to.copy_from(bytes.as_ptr(), bytes.len());
    result as c_int
}

fn with_len(bytes: Vec<u8>) -> (Vec<u8>, usize) {
    let len = bytes.len();
    (bytes, len)
}

unsafe extern "C" fn ns_name_pton(text: *const c_char, to: *mut u8, size: usize) -> c_int {
    deliver(
        parse(bytes(text)).map(|it| (encode(&it.0), it.1.into())),
        to,
        size,
    )
}

unsafe extern "C" fn ns_name_ntop(name: *const u8, to: *mut u8, size: usize) -> c_int {
    deliver(decode_plain(name).map(|it| with_len(print(&it))), to, size)
}

unsafe extern "C" fn ns_name_ntol(name: *const u8, to: *mut u8, size: usize) -> c_int {
    // No length is as large as a capital letter.
    deliver(
        decode_plain(name).map(|it| with_len(encode(&it).to_ascii_lowercase())),
        to,
        size,
    )
}

unsafe extern "C" fn ns_name_unpack(
    message: *const u8,
    end: *const u8,
    name: *const u8,
    to: *mut u8,
    size: usize,
) -> c_int {
    deliver(
        decode_in(message, end, name).map(|it| (encode(&it.0), it.1)),
        to,
        size,
    )
}

unsafe extern "C" fn ns_name_uncompress(
    message: *const u8,
    end: *const u8,
    name: *const u8,
    to: *mut u8,
    size: usize,
) -> c_int {
    deliver(
        decode_in(message, end, name).map(|it| (print(&it.0), it.1)),
        to,
        size,
    )
}

/// `known` lists the message's start and then its names so far, up to a null. It may grow up to
/// `known_end`.
type Known = *mut *const u8;

/// Writes a name, whose longest ending that the message already has becomes a pointer.
unsafe fn pack(
    labels: Option<Labels>,
    to: *mut u8,
    size: c_int,
    known: Known,
    known_end: Known,
) -> c_int {
    let Some(labels) = labels else {
        return fail(libc::EMSGSIZE, -1);
    };
    let list = (0..).map_while(|index| known.as_ref().map(|_| *known.add(index)));
    let list: Vec<*const u8> = list.take_while(|it| !it.is_null()).collect();
    // Each ending of each known name, with its offset.
    let mut endings = Vec::new();
    for name in list.iter().skip(1) {
        let mut at = name.addr() - list[0].addr();
        while at < 0x4000 && (1..=LONGEST_LABEL).contains(&*list[0].add(at)) {
            let ending = decode(at, |it| Some(*list[0].add(it)));
            endings.extend(ending.map(|it| (encode(&it.0), at as u16)));
            at += 1 + usize::from(*list[0].add(at));
        }
    }
    let offset_of = |kept: usize| {
        let wanted = encode(&labels[kept..]);
        endings
            .iter()
            .find(|it| it.0.eq_ignore_ascii_case(&wanted))
            .map(|it| (kept, it.1))
    };
    let shared = (0..labels.len()).find_map(offset_of);
    let kept = shared.map_or(labels.len(), |it| it.0);
    let mut packed = encode(&labels[..kept]);
    if let Some((_, offset)) = shared {
        packed.pop();
        packed.extend((offset | u16::from(POINTER) << 8).to_be_bytes());
    }
    let len = deliver(Some(with_len(packed)), to, size.max(0) as usize);
    let has_room = !list.is_empty() && known.wrapping_add(list.len() + 1) < known_end;
    if len > 0 && kept > 0 && has_room && to.addr() - list[0].addr() < 0x4000 {
        *known.add(list.len()).cast() = [to.cast_const(), core::ptr::null()];
    }
    len
}

unsafe extern "C" fn ns_name_pack(
    name: *const u8,
    to: *mut u8,
    size: c_int,
    known: Known,
    known_end: Known,
) -> c_int {
    pack(decode_plain(name), to, size, known, known_end)
}

unsafe extern "C" fn ns_name_compress(
    text: *const c_char,
    to: *mut u8,
    size: usize,
    known: Known,
    known_end: Known,
) -> c_int {
    pack(
        parse(bytes(text)).map(|it| it.0),
        to,
        size.min(LONGEST_NAME) as c_int,
        known,
        known_end,
    )
}

unsafe extern "C" fn ns_name_skip(name: &mut *const u8, end: *const u8) -> c_int {
    let mut at = *name;
    while at < end && (1..=LONGEST_LABEL).contains(&*at) {
        at = at.wrapping_add(1 + usize::from(*at));
    }
    *name = match (at < end).then(|| *at) {
        Some(0) => at.add(1),
        Some(POINTER..) if at.add(1) < end => at.add(2),
        _ => return fail(libc::EMSGSIZE, -1),
    };
    0
}

/// Forgets the known names from `first` on.
unsafe extern "C" fn ns_name_rollback(first: *const u8, mut known: Known, known_end: Known) {
    while known < known_end && !(*known).is_null() && *known < first {
        known = known.add(1);
    }
    if known < known_end {
        *known = core::ptr::null();
    }
}

/// Gives a name exactly one final dot.
unsafe extern "C" fn ns_makecanon(text: *const c_char, to: *mut u8, size: usize) -> c_int {
    deliver(
        (bytes(text).len() + 2 <= size).then(|| ([undotted(bytes(text)), b".\0"].concat(), 0)),
        to,
        size,
    )
}

fn undotted(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'.'] = text
        && !ends_with_escape(rest)
    {
        text = rest;
    }
    text
}

fn ends_with_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

unsafe extern "C" fn ns_samename(one: *const c_char, other: *const c_char) -> c_int {
    undotted(bytes(one))
        .eq_ignore_ascii_case(undotted(bytes(other)))
        .into()
}

unsafe extern "C" fn ns_samedomain(name: *const c_char, domain: *const c_char) -> c_int {
    let (name, domain) = (undotted(bytes(name)), undotted(bytes(domain)));
    let (start, ending) = name.split_at(name.len().saturating_sub(domain.len()));
    let is_whole = start.is_empty() || undotted(start).len() < start.len();
    (domain.is_empty() || is_whole && ending.eq_ignore_ascii_case(domain)).into()
}

unsafe extern "C" fn ns_subdomain(name: *const c_char, domain: *const c_char) -> c_int {
    (ns_samename(name, domain) == 0 && ns_samedomain(name, domain) != 0).into()
}

/// Whether `text` is a name in printable characters, whose labels pass `test`.
unsafe fn is_name(text: *const c_char, test: impl FnOnce(&[Vec<u8>]) -> bool) -> c_int {
    let parsed = parse(bytes(text)).filter(|_| bytes(text).iter().all(u8::is_ascii_graphic));
    parsed.is_some_and(|it| test(&it.0)).into()
}

fn is_host(labels: &[Vec<u8>]) -> bool {
    labels
        .iter()
        .flatten()
        .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(it))
}

unsafe extern "C" fn res_dnok(text: *const c_char) -> c_int {
    is_name(text, |_| true)
}

unsafe extern "C" fn res_hnok(text: *const c_char) -> c_int {
    is_name(text, |labels| {
        is_host(labels) && labels.first().is_none_or(|it| it[0] != b'-')
    })
}

unsafe extern "C" fn res_ownok(text: *const c_char) -> c_int {
    is_name(text, |labels| match labels {
        [first, rest @ ..] if first == b"*" => is_host(rest),
        _ => res_hnok(text) != 0,
    })
}

/// The first label is a mailbox, and may hold anything.
unsafe extern "C" fn res_mailok(text: *const c_char) -> c_int {
    is_name(text, |labels| {
        labels
            .split_first()
            .is_none_or(|it| !it.1.is_empty() && is_host(it.1))
    })
}
