//! glibc's extensible `printf`: registered conversions, modifiers and argument types, and the
//! formatter for formats that use them or another spelling that musl rejects.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::fmt::Write;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::OnceLock;

use libc::{FILE, wchar_t};

use super::printf_syntax::{
    ALTERNATE, CHAR, Info, LEFT, LONG, LONG_DOUBLE, MODIFIERS, Pieces, Position, SHORT, SIGN,
    SPACE, Spec,
};
use super::variadic::{Argument, VaList};
use crate::c_text::{bytes, wide};
use crate::errno::{errno, fail, set_errno};

exports! {
    register_printf_specifier register_printf_function register_printf_modifier
    register_printf_type parse_printf_format
}

type Print = unsafe extern "C" fn(*mut FILE, &Info, *const *const Argument) -> c_int;
type Describe = unsafe extern "C" fn(&Info, usize, *mut c_int, *mut c_int) -> c_int;
type Fetch = unsafe extern "C" fn(*mut c_void, &mut VaList);

// Read without a lock, since `snprintf` is used in signal handlers.
static PRINTERS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
static DESCRIBERS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
static TYPES: [OnceLock<Fetch>; 256 - FIRST_USER_TYPE] =
    [const { OnceLock::new() }; 256 - FIRST_USER_TYPE];

// Argument types, `PA_*`.
const INT: c_int = 0;
const CHARACTER: c_int = 1;
const WIDE_CHARACTER: c_int = 2;
const STRING: c_int = 3;
const WIDE_STRING: c_int = 4;
const POINTER: c_int = 5;
const FLOAT: c_int = 6;
const DOUBLE: c_int = 7;
const FIRST_USER_TYPE: usize = 8;
const FLAG_LONG_DOUBLE: c_int = 1 << 8;
const FLAG_LONG: c_int = 1 << 9;
const FLAG_SHORT: c_int = 1 << 10;
const FLAG_POINTER: c_int = 1 << 11;

extern "C" fn register_printf_specifier(letter: c_int, print: usize, describe: usize) -> c_int {
    let Ok(letter) = u8::try_from(letter) else {
        return fail(libc::EINVAL, -1);
    };
    DESCRIBERS[usize::from(letter)].store(describe, Relaxed);
    PRINTERS[usize::from(letter)].store(print, Release);
    0
}

// Its describer merely ignores the last argument.
use register_printf_specifier as register_printf_function;

unsafe extern "C" fn register_printf_modifier(text: *const wchar_t) -> c_int {
    let narrow: Option<Box<[u8]>> = wide(text)
        .iter()
        .map(|&unit| unit.try_into().ok())
        .collect();
    let Some(narrow) = narrow.filter(|it| !it.is_empty()) else {
        return fail(libc::EINVAL, -1);
    };
    let slot = MODIFIERS
        .iter()
        .position(|slot| slot.set(narrow.clone()).is_ok());
    slot.map_or_else(|| fail(libc::ENOSPC, -1), |slot| 1 << slot)
}

extern "C" fn register_printf_type(fetch: Fetch) -> c_int {
    let slot = TYPES.iter().position(|slot| slot.set(fetch).is_ok());
    slot.map_or_else(
        || fail(libc::ENOSPC, -1),
        |slot| (FIRST_USER_TYPE + slot) as c_int,
    )
}

/// The registered printer that claims a conversion, and how many arguments it takes. Their types
/// and sizes are written to the slices, which are equally long.
unsafe fn claim(info: &Info, types: &mut [c_int], sizes: &mut [c_int]) -> Option<(Print, usize)> {
    let letter = info.conversion as usize;
    // SAFETY: each word is null or a function of that type, as `register_printf_specifier`
    // requires.
    let print = transmute::<usize, Option<Print>>(PRINTERS[letter].load(Acquire))?;
    let describe = transmute::<usize, Option<Describe>>(DESCRIBERS[letter].load(Relaxed))?;
    let count = describe(info, types.len(), types.as_mut_ptr(), sizes.as_mut_ptr());
    Some((print, count.try_into().ok()?))
}

/// Whether musl can format this conversion unaided.
pub(super) unsafe fn suits_musl(spec: &Spec) -> bool {
    !spec.glibc_only && claim(&spec.info, &mut [0], &mut [0]).is_none()
}

fn standard_type(info: &Info) -> Option<c_int> {
    let has = |flags| info.flags & flags != 0;
    Some(match info.conversion as u8 {
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' => match () {
            _ if has(LONG | LONG_DOUBLE) => INT | FLAG_LONG,
            _ if has(SHORT) => INT | FLAG_SHORT,
            _ if has(CHAR) => CHARACTER,
            _ => INT,
        },
        b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' if has(LONG_DOUBLE) => DOUBLE | FLAG_LONG_DOUBLE,
        b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' => DOUBLE,
        b'c' => CHARACTER,
        b'C' => WIDE_CHARACTER,
        b's' => STRING,
        b'S' => WIDE_STRING,
        b'p' => POINTER,
        b'n' => INT | FLAG_POINTER,
        _ => return None,
    })
}

/// A conversion with its arguments' places in the list.
struct Step {
    info: Info,
    width: Option<usize>,
    precision: Option<usize>,
    values: core::ops::Range<usize>,
    print: Option<Print>,
}

/// The steps of a format, and the type and size of each argument.
#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    arguments: Vec<(c_int, usize)>,
    next: usize,
}

impl Plan {
    unsafe fn new(format: &[u8]) -> Plan {
        let mut plan = Plan::default();
        for spec in Pieces(format).filter_map(|(_, spec)| spec) {
            let width = spec
                .width
                .map(|position| plan.place(position, &[INT], &[0]).start);
            let precision = spec
                .precision
                .map(|position| plan.place(position, &[INT], &[0]).start);
            let claimed = claim(&spec.info, &mut [0], &mut [0]);
            let mut types: Vec<c_int> = standard_type(&spec.info).into_iter().collect();
            let mut sizes = alloc::vec![0; claimed.map_or(1, |(_, count)| count)];
            if let Some((_, count)) = claimed {
                types.resize(count, INT);
                if count > 0 {
                    claim(&spec.info, &mut types, &mut sizes);
                }
            }
            let values = plan.place(spec.value, &types, &sizes);
            let print = claimed.map(|(print, _)| print);
            plan.steps.push(Step {
                info: spec.info,
                width,
                precision,
                values,
                print,
            });
        }
        plan
    }

    fn place(
        &mut self,
        position: Position,
        types: &[c_int],
        sizes: &[c_int],
    ) -> core::ops::Range<usize> {
        let start = match position {
            Position::At(index) => index,
            Position::Next => {
                self.next += types.len();
                self.next - types.len()
            }
        };
        let end = start + types.len();
        self.arguments
            .resize(self.arguments.len().max(end), (INT, 0));
        for ((argument, &kind), &size) in self.arguments[start..].iter_mut().zip(types).zip(sizes) {
            *argument = (kind, size.max(0) as usize);
        }
        start..end
    }
}

unsafe extern "C" fn parse_printf_format(
    format: *const c_char,
    room: usize,
    types: *mut c_int,
) -> usize {
    let arguments = Plan::new(bytes(format)).arguments;
    for (index, &(kind, _)) in arguments.iter().take(room).enumerate() {
        *types.add(index) = kind;
    }
    arguments.len()
}

/// Takes one argument. One of a registered type goes into `storage`, and is passed by address.
unsafe fn fetch(
    kind: c_int,
    size: usize,
    list: &mut VaList,
    storage: &mut Vec<Vec<Argument>>,
) -> Argument {
    let user = (kind as usize)
        .checked_sub(FIRST_USER_TYPE)
        .and_then(|slot| TYPES.get(slot)?.get());
    if let Some(fetch) = user {
        let mut memory = alloc::vec![Argument::default(); size.div_ceil(size_of::<Argument>())];
        let address = memory.as_mut_ptr();
        storage.push(memory);
        // SAFETY: the memory has the size that the type's describer gave, and `storage` keeps it
        // alive.
        fetch(address.cast(), list);
        return Argument([address as u64, 0]);
    }
    match kind {
        FLOAT | DOUBLE => Argument([list.double(), 0]),
        _ if kind == DOUBLE | FLAG_LONG_DOUBLE => list.long_double(),
        _ => Argument([list.integer(), 0]),
    }
}

/// `vfprintf`, one conversion at a time.
pub(super) unsafe fn print(stream: *mut FILE, format: &[u8], list: &mut VaList) -> c_int {
    /// A printer's answer for a conversion that it leaves to libc.
    const DECLINED: c_int = -2;
    let error_to_show = errno();
    let Plan {
        steps, arguments, ..
    } = Plan::new(format);
    let mut storage = Vec::new();
    let values: Vec<Argument> = arguments
        .iter()
        .map(|&(kind, size)| fetch(kind, size, list, &mut storage))
        .collect();
    let (mut steps, mut total) = (steps.into_iter(), 0);
    for (text, _) in Pieces(format) {
        if libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream) < text.len() {
            return -1;
        }
        total += text.len();
        let Some(Step {
            mut info,
            width,
            precision,
            values: own,
            print,
        }) = steps.next()
        else {
            break;
        };
        if let Some(width) = width.map(|index| values[index].0[0] as c_int) {
            info.width = width.saturating_abs();
            info.flags |= if width < 0 { LEFT } else { 0 };
        }
        if let Some(index) = precision {
            info.precision = (values[index].0[0] as c_int).max(-1);
        }
        let own = &values[own];
        let addresses: Vec<*const Argument> = own.iter().map(core::ptr::from_ref).collect();
        set_errno(error_to_show);
        let written = match print.map_or(DECLINED, |print| print(stream, &info, addresses.as_ptr()))
        {
            DECLINED => print_standard(
                stream,
                &info,
                own.first().copied().unwrap_or_default(),
                total,
            ),
            written => written,
        };
        let Ok(written) = usize::try_from(written) else {
            return -1;
        };
        total += written;
    }
    total
        .try_into()
        .unwrap_or_else(|_| fail(libc::EOVERFLOW, -1))
}

/// Has musl print one conversion, in its own spelling.
unsafe fn print_standard(stream: *mut FILE, info: &Info, value: Argument, total: usize) -> c_int {
    let has = |flags| info.flags & flags != 0;
    let letter = info.conversion as u8;
    let kind = standard_type(info);
    let (length, size) = match () {
        _ if has(LONG | LONG_DOUBLE) => ("l", 8),
        _ if has(SHORT) => ("h", 2),
        _ if has(CHAR) => ("hh", 1),
        _ => ("", 4),
    };
    let mut spec = alloc::string::String::from("%");
    let flags = [(ALTERNATE, '#'), (SIGN, '+'), (SPACE, ' '), (LEFT, '-')];
    spec.extend(
        flags
            .iter()
            .filter(|(flag, _)| has(*flag))
            .map(|(_, sign)| sign),
    );
    spec.extend((info.pad == b'0'.into()).then_some('0'));
    let _ = match (info.width, info.precision) {
        (0, -1) => Ok(()),
        (width, -1) => write!(spec, "{width}"),
        (0, precision) => write!(spec, ".{precision}"),
        (width, precision) => write!(spec, "{width}.{precision}"),
    };
    match letter {
        0 => return fail(libc::EINVAL, -1),
        b'%' => return libc::fprintf(stream, c"%%".as_ptr()),
        b'n' => {
            // SAFETY: the argument of `%n` points to an integer of the size that the length gives.
            (value.0[0] as *mut u8).copy_from(total.to_le_bytes().as_ptr(), size);
            return 0;
        }
        b'b' | b'B' => return print_binary(stream, info, value.0[0] & u64::MAX >> (64 - 8 * size)),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => spec += length,
        b'c' | b's' if has(LONG) => spec += "l",
        _ if kind == Some(DOUBLE | FLAG_LONG_DOUBLE) => spec += "L",
        // An unknown conversion stands for itself.
        _ if kind.is_none() && letter != b'm' => {
            spec.push('\0');
            return libc::fprintf(stream, c"%s%c".as_ptr(), spec.as_ptr(), info.conversion);
        }
        _ => {}
    }
    spec.extend([letter.into(), '\0']);
    // SAFETY: `spec` takes at most one argument, of the type that `value` was fetched as.
    super::native_printf::vfprintf(stream, spec.as_ptr().cast(), &mut VaList::of(&value))
}

unsafe fn print_binary(stream: *mut FILE, info: &Info, value: u64) -> c_int {
    let prefix = match info.conversion as u8 {
        _ if info.flags & ALTERNATE == 0 || value == 0 => "",
        b'b' => "0b",
        _ => "0B",
    };
    let left = info.flags & LEFT != 0;
    let least = match usize::try_from(info.precision) {
        Ok(precision) => precision,
        Err(_) if info.pad == b'0'.into() && !left => {
            (info.width as usize).saturating_sub(prefix.len()).max(1)
        }
        Err(_) => 1,
    };
    let digits = alloc::format!("{value:b}");
    let digits = digits.trim_start_matches('0');
    let text = [
        prefix,
        &"0".repeat(least.saturating_sub(digits.len())),
        digits,
        "\0",
    ]
    .concat();
    libc::fprintf(
        stream,
        c"%*s".as_ptr(),
        if left { -info.width } else { info.width },
        text.as_ptr(),
    )
}
