//! `call`: one call of a function whose signature is known only from the command line.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::io::{self, Write};
use std::mem::{ManuallyDrop, transmute};
use std::os::unix::ffi::OsStrExt;

use crate::Outcome;
use crate::args::{Call, Returns};
use crate::text::Text;

const INTEGER_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
/// Whether a float takes a free integer register before it goes to the stack.
const FLOATS_SPILL_TO_INTEGERS: bool = cfg!(target_arch = "riscv64");
const FLOAT_REGISTERS: usize = 8;
/// Integer registers and stack slots together, and so the most arguments that always fit.
const WORDS: usize = 24;

unsafe extern "C" {
    fn fflush(stream: *mut c_void) -> c_int;
}

pub fn call(call: &Call) -> Outcome {
    let arguments = call.args.iter().map(|word| Argument::parse(word));
    let frame = Frame::new(arguments.collect::<Result<_, _>>()?)?;
    // Never closed: the function may have started threads.
    let library = crate::run::open(&call.load.mode.options(), &call.load.lib);
    let library = ManuallyDrop::new(library?);

    // SAFETY: the user vouches for the function, its arguments and the type of its result.
    let result = unsafe {
        let mut parts = call.function.as_bytes().split(|&byte| byte == b'@');
        let function = *match (parts.next(), parts.next_back()) {
            (Some(name), Some(version)) => library.sym_version(name, version)?,
            _ => library.sym::<*mut c_void>(&call.function)?,
        };
        let word = || frame.call::<u64>(function);
        let double = || frame.call::<f64>(function);
        match call.returns {
            Returns::Int => format!("{}\n", word() as i32).into_bytes(),
            Returns::Uint => format!("{}\n", word() as u32).into_bytes(),
            Returns::Long => format!("{}\n", word() as i64).into_bytes(),
            Returns::Ulong => format!("{}\n", word()).into_bytes(),
            Returns::Ptr => format!("{:#x}\n", word()).into_bytes(),
            Returns::Float => format!("{:?}\n", double()).into_bytes(),
            Returns::F32 => format!("{:?}\n", frame.call::<f32>(function)).into_bytes(),
            Returns::Str => match word() as *const c_char {
                text if text.is_null() => {
                    let function = Text::from(&*call.function);
                    return Err(format!("{function} returned a null pointer").into());
                }
                text => [CStr::from_ptr(text).to_bytes(), b"\n"].concat(),
            },
            Returns::Void => {
                word();
                Vec::new()
            }
        }
    };
    // SAFETY: a null stream means all of them. What the function printed precedes its result.
    unsafe { fflush(std::ptr::null_mut()) };
    io::stdout().write_all(&result)?;
    Ok(0)
}

enum Argument {
    Integer(u64),
    /// The bits of a vector register or stack slot: a `float` takes the low half, and RISC-V wants ones
    /// in the other.
    Float(u64),
    String(CString),
}

impl Argument {
    fn parse(word: &OsStr) -> Result<Argument, String> {
        let string = |bytes: &[u8]| CString::new(bytes).ok().map(Argument::String);
        let double = |text: &str| text.parse().ok().map(f64::to_bits).map(Argument::Float);
        let single = |text: &str| text.parse().ok().map(f32::to_bits);
        let text = word.to_string_lossy();
        let argument = match text.split_once(':') {
            Some(("str", _)) => string(&word.as_bytes()["str:".len()..]),
            Some(("int", value)) => integer(value),
            Some(("float", value)) => double(value),
            Some(("f32", value)) => {
                single(value).map(|bits| Argument::Float(!0 << 32 | u64::from(bits)))
            }
            // An integer that is too large must not slip into a float register or become a string.
            _ if is_integer(&text) => integer(&text),
            // "inf" and "nan" are words unless a prefix says otherwise.
            _ => double(&text)
                .filter(|_| text.contains(|c: char| c.is_ascii_digit()))
                .or_else(|| string(word.as_bytes())),
        };
        argument.ok_or_else(|| format!("{} is not a number of its type", Text::from(word)))
    }
}

/// Splits an integer into whether it is negative, its digits and their radix.
fn digits(text: &str) -> (bool, &str, u32) {
    let magnitude = text.strip_prefix(['-', '+']).unwrap_or(text);
    match magnitude.strip_prefix("0x") {
        Some(digits) => (text.starts_with('-'), digits, 16),
        None => (text.starts_with('-'), magnitude, 10),
    }
}

fn is_integer(text: &str) -> bool {
    let (_, digits, radix) = digits(text);
    !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))
}

fn integer(text: &str) -> Option<Argument> {
    let (negative, digits, radix) = digits(text);
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = match negative {
        true => 0_i64.checked_sub_unsigned(magnitude)? as u64,
        false => magnitude,
    };
    Some(Argument::Integer(value))
}

/// Arguments laid out as the psABIs say: integers and floats fill their own
/// registers, and whatever is left of either goes to the stack in order, a word each.
struct Frame {
    floats: [f64; FLOAT_REGISTERS],
    words: [u64; WORDS],
    /// Owns the strings that `words` points to.
    _arguments: Vec<Argument>,
}

impl Frame {
    fn new(arguments: Vec<Argument>) -> Result<Frame, String> {
        let (mut floats, mut words) = ([0; FLOAT_REGISTERS], [0; WORDS]);
        let (integers, stack) = words.split_at_mut(INTEGER_REGISTERS);
        let (mut integer, mut stack) = (integers.iter_mut(), stack.iter_mut());
        let mut float = floats.iter_mut();
        for argument in &arguments {
            let (register, value) = match argument {
                Argument::Integer(value) => (integer.next(), *value),
                Argument::String(text) => (integer.next(), text.as_ptr() as u64),
                Argument::Float(bits) => {
                    let spill = || FLOATS_SPILL_TO_INTEGERS.then(|| integer.next())?;
                    (float.next().or_else(spill), *bits)
                }
            };
            let place = register.or_else(|| stack.next());
            *place.ok_or_else(|| format!("too many arguments: {WORDS} always fit"))? = value;
        }
        Ok(Frame {
            floats: floats.map(f64::from_bits),
            words,
            _arguments: arguments,
        })
    }

    /// Calls `function` with every register and slot; it ignores those that it does not declare.
    ///
    /// A variadic call places integers as a plain one does, and it also tells an x86-64 `printf` how
    /// many vector registers are in use.
    #[rustfmt::skip]
    unsafe fn call<R>(&self, function: *mut c_void) -> R {
        let (f, w) = (self.floats, self.words);
        // SAFETY: the caller vouches for the function's signature.
        unsafe {
            transmute::<*mut c_void, unsafe extern "C" fn(f64, f64, f64, f64, f64, f64, f64, f64, ...) -> R>(function)(
                f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7],
                w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7],
                w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15],
                w[16], w[17], w[18], w[19], w[20], w[21], w[22], w[23],
            )
        }
    }
}
