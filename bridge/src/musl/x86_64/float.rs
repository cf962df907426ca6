//! glibc's functions on `long double` and `_Float128`, and floating-point traps.

// `_Float128` is passed in a vector register, as `__m128i` is.
#![allow(improper_ctypes_definitions)]

use core::arch::x86_64::__m128i;
use core::arch::{asm, naked_asm};
use core::ffi::{c_char, c_int};

use super::float128::{self, INFINITY as INFINITY_128};
use super::unit::Unit;
use crate::c_text::bytes;
use crate::errno::{errno, set_errno};

exports! {
    isnanl isinfl finitel __issignalingl j0l j1l jnl y0l y1l ynl cpowl __issignalingf128 __isnanf128
    __isinff128 __finitef128 __signbitf128 strtof128 strfromf128 feenableexcept fedisableexcept
    fegetexcept fesetenv feupdateenv feholdexcept strtold strtold_l __strtold_l wcstold wcstof128
}

#[repr(C)]
struct LongDouble {
    significand: u64,
    sign_and_exponent: u16,
}

impl LongDouble {
    fn is_special(&self) -> bool {
        self.sign_and_exponent & 0x7fff == 0x7fff
    }

    fn is_nan(&self) -> bool {
        self.is_special() && self.significand << 1 != 0
    }
}

/// A `long double` argument lies on the stack, where Rust can read it by address.
macro_rules! classifiers {
    ($($name:ident($x:ident) $body:block)*) => {$(
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            extern "C" fn classify($x: &LongDouble) -> c_int $body
            naked_asm!("lea rdi, [rsp + 8]", "jmp {}", sym classify)
        }
    )*};
}

classifiers! {
    isnanl(x) { x.is_nan().into() }
    finitel(x) { (!x.is_special()).into() }
    __issignalingl(x) { (x.is_nan() && x.significand & 1 << 62 == 0).into() }
    isinfl(x) {
        let sign = if x.sign_and_exponent >> 15 == 0 { 1 } else { -1 };
        if x.is_special() && !x.is_nan() { sign } else { 0 }
    }
}

/// musl has the Bessel functions only for `double`, so these are exact to that precision.
macro_rules! through_double {
    ($($name:ident = $double:literal)*) => {$(
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "push rax",
                "fld tbyte ptr [rsp + 16]",
                "fstp qword ptr [rsp]",
                "movsd xmm0, [rsp]",
                concat!("call ", $double),
                "movsd [rsp], xmm0",
                "fld qword ptr [rsp]",
                "pop rax",
                "ret",
            )
        }
    )*};
}

through_double!(j0l = "j0" j1l = "j1" jnl = "jn" y0l = "y0" y1l = "y1" ynl = "yn");

/// `cexpl(exponent * clogl(base))`, for the reason given at `cpow`.
#[unsafe(naked)]
unsafe extern "C" fn cpowl() {
    naked_asm!(
        // The callee's argument at 0 and 16, the base at 48 and 64, the exponent at 80 and 96.
        "sub rsp, 40",
        "movups xmm0, [rsp + 48]",
        "movups xmm1, [rsp + 64]",
        "movups [rsp], xmm0",
        "movups [rsp + 16], xmm1",
        "call clogl",
        // The logarithm is in st(0) and st(1). Each product pushes one more.
        "fld tbyte ptr [rsp + 80]",
        "fmul st, st(1)",
        "fld tbyte ptr [rsp + 96]",
        "fmul st, st(3)",
        "fchs",
        "faddp",
        "fstp tbyte ptr [rsp]",
        "fld tbyte ptr [rsp + 96]",
        "fmulp",
        "fld tbyte ptr [rsp + 80]",
        "fmulp st(2), st",
        "faddp",
        "fstp tbyte ptr [rsp + 16]",
        "call cexpl",
        "add rsp, 40",
        "ret",
    )
}

/// Corrects musl's result, and its `errno`, as `numbers.rs` does for the other types.
unsafe extern "C" fn finish_parsing<U: Unit>(text: *const U, value: &mut LongDouble, error: c_int) {
    if errno() == libc::EINVAL {
        set_errno(error);
    }
    if value.is_nan() {
        let (is_negative, payload) = super::numbers::nan_details(text);
        value.significand |= payload << 2 >> 2;
        value.sign_and_exponent = 0x7fff | u16::from(is_negative) << 15;
    }
}

/// Rust cannot hold the result.
macro_rules! parsers {
    ($($name:ident($unit:ty))*) => {$(
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                // The end's place and later the result at 0, the text at 16, `errno` at 24.
                "sub rsp, 40",
                "mov [rsp], rsi",
                "mov [rsp + 16], rdi",
                "call __errno_location",
                "mov eax, [rax]",
                "mov [rsp + 24], eax",
                "mov rdi, [rsp + 16]",
                "mov rsi, [rsp]",
                concat!("call ", stringify!($name)),
                "fstp tbyte ptr [rsp]",
                "mov rdi, [rsp + 16]",
                "mov rsi, rsp",
                "mov edx, [rsp + 24]",
                "call {finish}",
                "fld tbyte ptr [rsp]",
                "add rsp, 40",
                "ret",
                finish = sym finish_parsing::<$unit>,
            )
        }
    )*};
}

parsers!(strtold(u8) wcstold(u32));

/// Stores the result of `strtold`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn parse_long_double(text: *const u8, to: *mut u8) {
    naked_asm!("push rsi", "xor esi, esi", "call {}", "pop rsi", "fstp tbyte ptr [rsi]", "ret", sym strtold)
}

use {strtold as strtold_l, strtold as __strtold_l};

unsafe extern "C" fn strtof128(text: *const c_char, end: *mut *mut c_char) -> __m128i {
    // Every floating type has the same syntax, so musl finds where the number ends.
    let (mut stop, error) = (core::ptr::null_mut(), errno());
    libc::strtod(text, &mut stop);
    set_errno(error);
    if !end.is_null() {
        *end = stop;
    }
    let number = core::slice::from_raw_parts(text.cast(), stop.offset_from_unsigned(text));
    // SAFETY: both types are 16 bytes, any of which are valid.
    core::mem::transmute::<u128, __m128i>(float128::parse(number))
}

unsafe extern "C" fn wcstof128(
    text: *const libc::wchar_t,
    end: *mut *const libc::wchar_t,
) -> __m128i {
    // A number is all ASCII, so each of its wide characters becomes one byte.
    let ascii = (0..).map_while(|index| {
        u8::try_from(*text.add(index))
            .ok()
            .filter(|&it| matches!(it, 1..0x80))
    });
    let (narrow, mut stop): (alloc::vec::Vec<u8>, _) =
        (ascii.chain([0]).collect(), core::ptr::null_mut());
    let value = strtof128(narrow.as_ptr().cast(), &mut stop);
    if !end.is_null() {
        *end = text.add(stop.addr() - narrow.as_ptr().addr());
    }
    value
}

unsafe extern "C" fn strfromf128(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    x: __m128i,
) -> c_int {
    // glibc too aborts on any other format.
    let text = float128::print(bytes(format), bits(x)).unwrap_or_else(|| std::process::abort());
    libc::snprintf(
        to,
        size,
        c"%.*s".as_ptr(),
        text.len() as c_int,
        text.as_ptr(),
    )
}

fn bits(x: __m128i) -> u128 {
    // SAFETY: both types are 16 bytes, any of which are valid.
    unsafe { core::mem::transmute::<__m128i, u128>(x) }
}

/// The sign and the rest.
fn split(x: __m128i) -> (bool, u128) {
    (bits(x) >> 127 != 0, bits(x) << 1 >> 1)
}

extern "C" fn __isnanf128(x: __m128i) -> c_int {
    (split(x).1 > INFINITY_128).into()
}

extern "C" fn __issignalingf128(x: __m128i) -> c_int {
    (split(x).1 > INFINITY_128 && split(x).1 & 1 << 111 == 0).into()
}

extern "C" fn __isinff128(x: __m128i) -> c_int {
    match split(x) {
        (false, INFINITY_128) => 1,
        (true, INFINITY_128) => -1,
        _ => 0,
    }
}

extern "C" fn __finitef128(x: __m128i) -> c_int {
    (split(x).1 < INFINITY_128).into()
}

extern "C" fn __signbitf128(x: __m128i) -> c_int {
    split(x).0.into()
}

/// glibc's `FE_ALL_EXCEPT`. The x87 control word masks an exception with the same bit, and MXCSR
/// with that bit shifted by 7.
const ALL: u32 = 0x3d;

/// Unmasks `enable`, masks `disable`, and returns what trapped before.
unsafe fn change_traps(enable: u32, disable: u32) -> u32 {
    let (enable, disable) = (enable & ALL, disable & ALL);
    let (mut x87, mut sse) = (0u32, 0u32);
    asm!("fnstcw [{}]", "stmxcsr [{}]", in(reg) &mut x87, in(reg) &mut sse, options(nostack));
    let before = !x87 & ALL;
    (x87, sse) = (x87 & !enable | disable, sse & !(enable << 7) | disable << 7);
    // SAFETY: only the masks change, as the caller asked. Both instructions touch just these
    // variables.
    asm!("fldcw [{}]", "ldmxcsr [{}]", in(reg) &x87, in(reg) &sse, options(nostack));
    before
}

unsafe extern "C" fn feenableexcept(exceptions: u32) -> u32 {
    change_traps(exceptions, 0)
}

unsafe extern "C" fn fedisableexcept(exceptions: u32) -> u32 {
    change_traps(0, exceptions)
}

unsafe extern "C" fn fegetexcept() -> u32 {
    change_traps(0, 0)
}

unsafe extern "C" {
    #[link_name = "fesetenv"]
    fn musl_fesetenv(environment: isize) -> c_int;
    #[link_name = "feholdexcept"]
    fn musl_feholdexcept(environment: isize) -> c_int;
    fn fetestexcept(exceptions: u32) -> u32;
    fn feraiseexcept(exceptions: u32) -> c_int;
}

/// Adds `FE_NOMASK_ENV`, which musl would take for an address.
unsafe extern "C" fn fesetenv(environment: isize) -> c_int {
    const DEFAULT: isize = -1;
    const NO_MASK: isize = -2;
    if environment != NO_MASK {
        return musl_fesetenv(environment);
    }
    musl_fesetenv(DEFAULT);
    feenableexcept(ALL);
    0
}

unsafe extern "C" fn feupdateenv(environment: isize) -> c_int {
    let raised = fetestexcept(ALL);
    fesetenv(environment);
    feraiseexcept(raised)
}

/// Also turns traps off, which musl does not know of.
unsafe extern "C" fn feholdexcept(environment: isize) -> c_int {
    let status = musl_feholdexcept(environment);
    fedisableexcept(ALL);
    status
}
