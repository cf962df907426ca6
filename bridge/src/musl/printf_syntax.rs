//! The syntax of a `printf` format, as glibc reads it.

#![forbid(unsafe_code)]

use alloc::boxed::Box;
use core::ffi::c_int;
use std::sync::OnceLock;

use super::unit::{Cursor, Unit};

/// `struct printf_info`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Info {
    pub(super) precision: c_int,
    pub(super) width: c_int,
    pub(super) conversion: c_int,
    pub(super) flags: u16,
    /// One bit for each registered modifier.
    pub(super) user: u16,
    pub(super) pad: c_int,
}

// The bit fields of `Info::flags`.
pub(super) const LONG_DOUBLE: u16 = 1;
pub(super) const SHORT: u16 = 1 << 1;
pub(super) const LONG: u16 = 1 << 2;
pub(super) const ALTERNATE: u16 = 1 << 3;
pub(super) const SPACE: u16 = 1 << 4;
pub(super) const LEFT: u16 = 1 << 5;
pub(super) const SIGN: u16 = 1 << 6;
const GROUP: u16 = 1 << 7;
pub(super) const CHAR: u16 = 1 << 9;
const LOCAL_DIGITS: u16 = 1 << 11;

pub(super) const FLAGS: [(u16, u8); 6] = [
    (ALTERNATE, b'#'),
    (GROUP, b'\''),
    (SIGN, b'+'),
    (SPACE, b' '),
    (LEFT, b'-'),
    (LOCAL_DIGITS, b'I'),
];

impl Info {
    pub(super) fn new() -> Info {
        Info {
            precision: -1,
            width: 0,
            conversion: 0,
            flags: 0,
            user: 0,
            pad: b' '.into(),
        }
    }

    pub(super) fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    pub(super) fn letter(&self) -> u8 {
        (self.conversion as u32).byte()
    }

    pub(super) fn integer_size(&self) -> usize {
        match () {
            _ if self.has(LONG | LONG_DOUBLE) => 8,
            _ if self.has(SHORT) => 2,
            _ if self.has(CHAR) => 1,
            _ => 4,
        }
    }

    /// Takes a width from an argument, where a negative one aligns to the left.
    pub(super) fn set_width(&mut self, width: c_int) {
        self.width = width.saturating_abs();
        self.flags |= if width < 0 { LEFT } else { 0 };
    }
}

/// The argument that `N$` names, counted from zero. `None` is the next one.
pub(super) type Position = Option<usize>;

/// One conversion, from its `%` to its letter.
#[derive(Clone, Copy)]
pub(super) struct Spec {
    pub(super) info: Info,
    pub(super) value: Position,
    /// Set for `*`.
    pub(super) width: Option<Position>,
    pub(super) precision: Option<Position>,
    /// Whether a number in it is too large for an `int`.
    pub(super) overflows: bool,
}

/// A format as pairs of literal text and the conversion after it, if any.
pub(super) fn pieces<U: Unit>(format: &[U]) -> impl Iterator<Item = (&[U], Option<Spec>)> {
    let mut rest = Cursor(format);
    core::iter::from_fn(move || {
        rest.0.first()?;
        let text = rest.take_while(|byte| byte != b'%');
        Some((text, rest.eat(b"%").then(|| spec(&mut rest))))
    })
}

fn spec<U: Unit>(rest: &mut Cursor<U>) -> Spec {
    let (value, mut info) = (rest.position(), Info::new());
    loop {
        match FLAGS.iter().find(|(_, symbol)| *symbol == rest.at(0)) {
            Some((flag, _)) => info.flags |= flag,
            None if rest.at(0) == b'0' => info.pad = b'0'.into(),
            None => break,
        }
        rest.take(1);
    }
    let mut overflows = false;
    let mut amount = |rest: &mut Cursor<U>, given: &mut c_int| {
        let position = rest.eat(b"*").then(|| rest.position());
        let number = rest.number();
        overflows |= number.is_none();
        *given = number.unwrap_or(0);
        position
    };
    let width = amount(rest, &mut info.width);
    let precision = rest.eat(b".").then(|| amount(rest, &mut info.precision));
    match modifier_at(rest) {
        Some(bit) => info.user = bit,
        None => info.flags |= length(rest),
    }
    info.conversion = rest.take(1).first().map_or(0, |&unit| unit.into() as c_int);
    Spec {
        info,
        value,
        width,
        precision: precision.flatten(),
        overflows,
    }
}

/// Reads a length modifier, which `scanf` has too.
pub(super) fn length<U: Unit>(rest: &mut Cursor<U>) -> u16 {
    let (flags, len) = match [rest.at(0), rest.at(1)] {
        [b'h', b'h'] => (CHAR, 2),
        [b'h', _] => (SHORT, 1),
        [b'l', b'l'] => (LONG | LONG_DOUBLE, 2),
        [b'l' | b'z' | b'Z' | b't' | b'j', _] => (LONG, 1),
        [b'L' | b'q', _] => (LONG_DOUBLE, 1),
        _ => (0, 0),
    };
    rest.take(len);
    flags
}

/// The length modifiers that loaded code has registered.
pub(super) static MODIFIERS: [OnceLock<Box<[u8]>>; 16] = [const { OnceLock::new() }; 16];

/// Reads the longest registered modifier that comes next, the latest if a library that was loaded
/// twice registered it twice, and gives its bit.
fn modifier_at<U: Unit>(rest: &mut Cursor<U>) -> Option<u16> {
    let modifiers = MODIFIERS.iter().map_while(OnceLock::get).enumerate();
    let (slot, modifier) = modifiers
        .filter(|(_, it)| rest.starts_with(it))
        .max_by_key(|(_, it)| it.len())?;
    rest.take(modifier.len());
    Some(1 << slot)
}
