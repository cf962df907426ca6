//! glibc's extensible `printf`: registered conversions, modifiers and argument types, and the
//! walk over a format that gives each conversion its arguments.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::OnceLock;

use libc::{FILE, wchar_t};

use super::printf_syntax::{CHAR, Info, LONG, LONG_DOUBLE, MODIFIERS, Position, SHORT, pieces};
use super::printf_values::Output;
use super::unit::Unit;
use super::variadic::{Argument, VaList};
use crate::abort::fatal;
use crate::c_text::{bytes, wide};
use crate::errno::{errno, fail, set_errno};

exports! {
    register_printf_specifier register_printf_function register_printf_modifier
    register_printf_type parse_printf_format
}

type Print = unsafe extern "C-unwind" fn(*mut FILE, &Info, *const *const Argument) -> c_int;
type Describe = unsafe extern "C" fn(&Info, usize, *mut c_int, *mut c_int) -> c_int;
type Fetch = unsafe extern "C" fn(*mut c_void, &mut VaList);

// Read without a lock, since `snprintf` is used in signal handlers.
static HAS_PRINTERS: AtomicBool = AtomicBool::new(false);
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
    HAS_PRINTERS.store(true, Release);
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
    let letter = usize::from(info.letter());
    // SAFETY: each word is null or a function of that type, as `register_printf_specifier`
    // requires.
    let print = transmute::<usize, Option<Print>>(PRINTERS[letter].load(Acquire))?;
    let describe = transmute::<usize, Option<Describe>>(DESCRIBERS[letter].load(Relaxed))?;
    let count = describe(info, types.len(), types.as_mut_ptr(), sizes.as_mut_ptr());
    Some((print, count.try_into().ok()?))
}

fn standard_type(info: &Info) -> Option<c_int> {
    let has = |flags| info.has(flags);
    Some(match info.letter() {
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
    /// `None` for one that the format skips.
    arguments: Vec<Option<(c_int, usize)>>,
    next: usize,
}

impl Plan {
    /// `None` for a format that names more arguments than any call has.
    unsafe fn new<U: Unit>(format: &[U]) -> Option<Plan> {
        const MOST_ARGUMENTS: usize = 1 << 20;
        let mut plan = Plan::default();
        for spec in pieces(format).filter_map(|(_, spec)| spec) {
            let furthest = spec
                .value
                .max(spec.width.flatten())
                .max(spec.precision.flatten());
            if spec.overflows || furthest > Some(MOST_ARGUMENTS) {
                return fail(libc::EOVERFLOW, None);
            }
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
        Some(plan)
    }

    fn place(
        &mut self,
        position: Position,
        types: &[c_int],
        sizes: &[c_int],
    ) -> core::ops::Range<usize> {
        let start = match position {
            Some(index) => index,
            None => {
                self.next += types.len();
                self.next - types.len()
            }
        };
        let end = start + types.len();
        self.arguments.resize(self.arguments.len().max(end), None);
        for ((argument, &kind), &size) in self.arguments[start..].iter_mut().zip(types).zip(sizes) {
            *argument = Some((kind, size.max(0) as usize));
        }
        start..end
    }
}

unsafe extern "C" fn parse_printf_format(
    format: *const c_char,
    room: usize,
    types: *mut c_int,
) -> usize {
    let arguments = Plan::new(bytes(format)).unwrap_or_default().arguments;
    for (index, argument) in arguments.iter().take(room).enumerate() {
        *types.add(index) = argument.map_or(INT, |(kind, _)| kind);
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
    fetch_standard(kind, list)
}

unsafe fn fetch_standard(kind: c_int, list: &mut VaList) -> Argument {
    match kind {
        FLOAT | DOUBLE => Argument([list.double(), 0]),
        _ if kind == DOUBLE | FLAG_LONG_DOUBLE => list.long_double(),
        _ => Argument([list.integer(), 0]),
    }
}

/// Formats for `sink`, and returns what `printf` does. `_FORTIFY_SOURCE=2` sets `flag`.
pub(super) unsafe fn print<U: Unit>(
    flag: c_int,
    start: *const U,
    list: &mut VaList,
    sink: &mut dyn FnMut(&[U]) -> bool,
) -> c_int {
    if start.is_null() {
        return fail(libc::EINVAL, -1);
    }
    let format = U::string(start);
    let mut output = Output {
        sink,
        total: 0,
        error: errno(),
    };
    if flag > 0 && format.contains(&b'n'.into()) {
        refuse_writable_count(format);
    }
    let done = match HAS_PRINTERS.load(Acquire) || format.contains(&b'$'.into()) {
        true => print_planned(flag, format, list, &mut output),
        false => print_in_order(format, list, &mut output),
    };
    done.map_or(-1, |()| fail(output.error, output.total as c_int))
}

fn refuse_writable_count<U: Unit>(format: &[U]) {
    let counts = pieces(format).any(|(_, spec)| spec.is_some_and(|it| it.info.letter() == b'n'));
    if counts && super::maps::mapping_of(format.as_ptr().addr()).is_some_and(|it| it.writable) {
        fatal("*** %n in writable segment detected ***\n")
    }
}

/// Needs no heap.
unsafe fn print_in_order<U: Unit>(
    format: &[U],
    list: &mut VaList,
    output: &mut Output<U>,
) -> Option<()> {
    for (text, spec) in pieces(format) {
        output.put(text)?;
        let Some(mut spec) = spec else { break };
        if spec.overflows {
            return fail(libc::EOVERFLOW, None);
        }
        if spec.width.is_some() {
            spec.info.set_width(list.integer() as c_int);
        }
        if spec.precision.is_some() {
            spec.info.precision = (list.integer() as c_int).max(-1);
        }
        let value = standard_type(&spec.info).map(|kind| fetch_standard(kind, list));
        output.standard(&spec.info, value.unwrap_or_default())?;
    }
    Some(())
}

unsafe fn print_planned<U: Unit>(
    flag: c_int,
    format: &[U],
    list: &mut VaList,
    output: &mut Output<U>,
) -> Option<()> {
    let Plan {
        steps, arguments, ..
    } = Plan::new(format)?;
    if flag > 0 && arguments.contains(&None) {
        fatal("*** invalid %N$ use detected ***\n")
    }
    let mut storage = Vec::new();
    let values: Vec<Argument> = arguments
        .iter()
        .map(|argument| argument.unwrap_or((INT, 0)))
        .map(|(kind, size)| fetch(kind, size, list, &mut storage))
        .collect();
    let mut steps = steps.into_iter();
    for (text, _) in pieces(format) {
        output.put(text)?;
        let Some(mut step) = steps.next() else { break };
        if let Some(index) = step.width {
            step.info.set_width(values[index].0[0] as c_int);
        }
        if let Some(index) = step.precision {
            step.info.precision = (values[index].0[0] as c_int).max(-1);
        }
        let own = &values[step.values];
        let is_printed = match step.print {
            Some(print) => call_printer(print, &step.info, own, output)?,
            None => false,
        };
        if !is_printed {
            output.standard(&step.info, own.first().copied().unwrap_or_default())?;
        }
    }
    Some(())
}

/// Lets a registered printer write to a stream in memory, and says whether it took the conversion.
unsafe fn call_printer<U: Unit>(
    print: Print,
    info: &Info,
    values: &[Argument],
    output: &mut Output<U>,
) -> Option<bool> {
    const DECLINED: c_int = -2;
    let addresses: Vec<*const Argument> = values.iter().map(core::ptr::from_ref).collect();
    let (mut text, mut len) = (core::ptr::null_mut(), 0);
    let stream = super::stdio::memory::open_memstream(&raw mut text, &raw mut len)?.as_c();
    set_errno(output.error);
    let written = print(stream, info, addresses.as_ptr());
    super::stdio::open::fclose(stream);
    let done = match U::IS_WIDE {
        true => output.string(&Info::new(), text),
        false => output.put(core::slice::from_raw_parts(text.cast(), len)),
    };
    libc::free(text.cast());
    done.filter(|()| written >= 0 || written == DECLINED)
        .map(|()| written != DECLINED)
}
