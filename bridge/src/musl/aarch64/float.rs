//! glibc's functions on `long double`, which is `_Float128` here, and floating-point traps.

// A `long double` is passed in a vector register, as `uint8x16_t` is.
#![allow(improper_ctypes_definitions)]

use core::arch::asm;
use core::ffi::c_int;

use crate::errno::fail;

pub(in crate::musl) use core::arch::aarch64::uint8x16_t as Quad;

pub(in crate::musl) use crate::musl::nan::float128 as long_double_nan;
use crate::musl::quad::{
    __finitef128 as finitel, __isinff128 as isinfl, __isnanf128 as isnanl,
    __issignalingf128 as __issignalingl, strtof128 as strtold, strtof128 as strtold_l,
    strtof128 as __strtold_l, wcstof128 as wcstold,
};

exports! {
    isnanl isinfl finitel __issignalingl j0l j1l jnl y0l y1l ynl cpowl strtold strtold_l __strtold_l
    wcstold ilogb ilogbf ilogbl
}

/// `LDBL_DECIMAL_DIG`.
pub(in crate::musl) const LONG_DOUBLE_DIGITS: c_int = 36;
/// Where `fegetround` has its two bits, and for each value the sign of the infinity that is rounded
/// towards: 0 for zero, `None` for nearest.
pub(in crate::musl) const ROUNDING: (u32, [Option<i32>; 4]) =
    (22, [None, Some(1), Some(-1), Some(0)]);
/// Whether a number that is rounded up to the least normal one has underflowed.
pub(in crate::musl) const IS_TINY_BEFORE_ROUNDING: bool = true;
/// `FE_ALL_EXCEPT`. FPCR makes an exception trap with the same bit shifted by 8.
pub(in crate::musl) const ALL_EXCEPTIONS: u32 = 0x1f;

/// Calls a C function. Stable Rust cannot declare one that takes or gives a vector.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        unsafe extern "C" {
            fn $name();
        }
        // SAFETY: each use gives the function's type.
        let function: unsafe extern "C" fn($($type),*) -> $result =
            core::mem::transmute($name as *const ());
        function($($argument),*)
    }};
}

/// musl has the Bessel functions only for `double`, so these are exact to that precision.
macro_rules! through_double {
    ($($name:ident = $double:ident($($order:ident)?))*) => {$(
        unsafe extern "C" fn $name($($order: c_int,)? x: Quad) -> Quad {
            let x = call!(__trunctfdf2(x => Quad) -> f64);
            let result = call!($double($($order => c_int,)? x => f64) -> f64);
            call!(__extenddftf2(result => f64) -> Quad)
        }
    )*};
}

through_double!(j0l = j0() j1l = j1() jnl = jn(n) y0l = y0() y1l = y1() ynl = yn(n));

/// Passed as C passes a `long double _Complex`.
#[repr(C)]
struct Complex(Quad, Quad);

/// `cexpl(exponent * clogl(base))`, for the reason given at `cpow`.
unsafe extern "C" fn cpowl(base: Complex, Complex(c, d): Complex) -> Complex {
    let times = |x, y| call!(__multf3(x => Quad, y => Quad) -> Quad);
    let Complex(a, b) = call!(clogl(base => Complex) -> Complex);
    let real = call!(__subtf3(times(a, c) => Quad, times(b, d) => Quad) -> Quad);
    let imaginary = call!(__addtf3(times(a, d) => Quad, times(b, c) => Quad) -> Quad);
    call!(cexpl(Complex(real, imaginary) => Complex) -> Complex)
}

/// Stores the result of `strtold`.
pub(in crate::musl) unsafe fn parse_long_double(text: *const u8, to: *mut u8) {
    to.cast::<Quad>()
        .write_unaligned(strtold(text.cast(), core::ptr::null_mut()));
}

/// glibc's `FP_ILOGB0` and `FP_ILOGBNAN` are not musl's, which are both the lowest `int`.
macro_rules! exponents {
    ($($name:ident($type:ty, $is_nan:expr))*) => {$(
        unsafe extern "C" fn $name(x: $type) -> c_int {
            match call!($name(x => $type) -> c_int) {
                c_int::MAX => fail(libc::EDOM, c_int::MAX),
                c_int::MIN => fail(libc::EDOM, if $is_nan(x) { c_int::MAX } else { -c_int::MAX }),
                exponent => exponent,
            }
        }
    )*};
}

exponents!(ilogb(f64, f64::is_nan) ilogbf(f32, f32::is_nan) ilogbl(Quad, |x| isnanl(x) != 0));

/// Makes `enable` trap and `disable` not, and returns what trapped before. Traps are optional on
/// this CPU, and where it has none the answer to enabling one is -1.
pub(in crate::musl) unsafe fn change_traps(enable: u32, disable: u32) -> u32 {
    let [enable, disable] = [enable, disable].map(|it| u64::from(it & ALL_EXCEPTIONS) << 8);
    let (before, after): (u64, u64);
    asm!("mrs {}, fpcr", out(reg) before, options(nomem, nostack));
    // SAFETY: only the traps change, as the caller asked.
    asm!(
        "msr fpcr, {0}",
        "mrs {0}, fpcr",
        inout(reg) before & !disable | enable => after,
        options(nomem, nostack),
    );
    match after & enable == enable {
        true => (before >> 8) as u32 & ALL_EXCEPTIONS,
        false => u32::MAX,
    }
}
