//! glibc's functions on `long double`, and the control of floating-point traps.

use core::arch::{asm, naked_asm};
use core::ffi::{c_char, c_int};

use crate::errno::{errno, set_errno};
use crate::musl::nan::payload;
use crate::musl::unit::Unit;

pub(in crate::musl) use core::arch::x86_64::__m128i as Quad;

exports! {
    isnanl isinfl finitel __issignalingl j0l j1l jnl y0l y1l ynl cpowl strtold strtold_l __strtold_l
    wcstold
}

/// `LDBL_DECIMAL_DIG`.
pub(in crate::musl) const LONG_DOUBLE_DIGITS: c_int = 21;
/// Where `fegetround` has its two bits, and for each value the sign of the infinity that is rounded
/// towards: 0 for zero, `None` for nearest.
pub(in crate::musl) const ROUNDING: (u32, [Option<i32>; 4]) =
    (10, [None, Some(-1), Some(1), Some(0)]);
/// Whether a number that is rounded up to the least normal one has underflowed.
pub(in crate::musl) const IS_TINY_BEFORE_ROUNDING: bool = false;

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
        let (is_negative, payload) = crate::musl::numbers::nan_details(text);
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
pub(in crate::musl) unsafe extern "C" fn parse_long_double(text: *const u8, to: *mut u8) {
    naked_asm!("push rsi", "xor esi, esi", "call {}", "pop rsi", "fstp tbyte ptr [rsi]", "ret", sym strtold)
}

use {strtold as strtold_l, strtold as __strtold_l};

/// glibc's `FE_ALL_EXCEPT`. The x87 control word masks an exception with the same bit, and MXCSR
/// with that bit shifted by 7.
pub(in crate::musl) const ALL_EXCEPTIONS: u32 = 0x3d;

/// Unmasks `enable`, masks `disable`, and returns what trapped before.
pub(in crate::musl) unsafe fn change_traps(enable: u32, disable: u32) -> u32 {
    let (enable, disable) = (enable & ALL_EXCEPTIONS, disable & ALL_EXCEPTIONS);
    let (mut x87, mut sse) = (0u32, 0u32);
    asm!("fnstcw [{}]", "stmxcsr [{}]", in(reg) &mut x87, in(reg) &mut sse, options(nostack));
    let before = !x87 & ALL_EXCEPTIONS;
    (x87, sse) = (x87 & !enable | disable, sse & !(enable << 7) | disable << 7);
    // SAFETY: only the masks change, as the caller asked. Both instructions touch just these
    // variables.
    asm!("fldcw [{}]", "ldmxcsr [{}]", in(reg) &x87, in(reg) &sse, options(nostack));
    before
}

#[unsafe(naked)]
pub(in crate::musl) unsafe extern "C" fn long_double_nan() {
    unsafe extern "C" fn significand(text: *const c_char) -> u64 {
        3 << 62 | payload(text)
    }
    naked_asm!(
        "sub rsp, 24",
        "call {}",
        "mov [rsp], rax",
        "mov word ptr [rsp + 8], 0x7fff",
        "fld tbyte ptr [rsp]",
        "add rsp, 24",
        "ret",
        sym significand,
    )
}
