//! libm as glibc's: errors also set `errno`, which musl never does, and a few more functions.

use core::ffi::c_int;

use libc::{EDOM, ERANGE};

use crate::errno::set_errno;

/// Wraps musl's functions so that the result decides `errno`: a NaN from numbers is a domain error,
/// and an infinity from finite numbers a range error. After `zero if`, so is a result of zero.
macro_rules! with_errno {
    ($($double:ident $float:ident ($($x:ident),*) $(zero if $underflow:expr)?;)*) => {
        pub(crate) const WITH_ERRNO: &[crate::export::Adapter] = {
            exports! { $($double $float)* }
            EXPORTS
        };
        $(
            with_errno!(@ $double, f64, ($($x),*), false $(|| $underflow)?);
            with_errno!(@ $float, f32, ($($x),*), false $(|| $underflow)?);
        )*
    };
    (@ $name:ident, $type:ty, ($($x:ident),*), $underflow:expr) => {
        extern "C" fn $name($($x: $type),*) -> $type {
            unsafe extern "C" {
                safe fn $name($($x: $type),*) -> $type;
            }
            let result = $name($($x),*);
            if result.is_nan() {
                if $(!$x.is_nan())&&* {
                    set_errno(EDOM);
                }
            } else if (result.is_infinite() || result == 0.0 && $underflow) $(&& $x.is_finite())* {
                set_errno(ERANGE);
            }
            result
        }
    };
}

with_errno! {
    acos acosf (x);
    acosh acoshf (x);
    asin asinf (x);
    atanh atanhf (x);
    cos cosf (x);
    cosh coshf (x);
    exp expf (x) zero if true;
    exp10 exp10f (x) zero if true;
    exp2 exp2f (x) zero if true;
    expm1 expm1f (x);
    fmod fmodf (x, y);
    hypot hypotf (x, y);
    lgamma lgammaf (x);
    log logf (x);
    log10 log10f (x);
    log1p log1pf (x);
    log2 log2f (x);
    pow powf (x, y) zero if x != 0.0;
    remainder remainderf (x, y);
    sin sinf (x);
    sinh sinhf (x);
    sqrt sqrtf (x);
    tan tanf (x);
    tgamma tgammaf (x) zero if true;
}

exports! {
    isnan isnanf isinf isinff __finite __finitef __issignaling __issignalingf roundeven roundevenf
    nextup nextupf nextdown nextdownf cpow cpowf
}

macro_rules! extras {
    ($type:ty: $nan:ident $inf:ident $finite:ident $signaling:ident
     $even:ident $up:ident $down:ident) => {
        // These four look only at the bits, since comparing a signalling NaN raises an exception.
        extern "C" fn $nan(x: $type) -> c_int {
            (x.to_bits() << 1 > <$type>::INFINITY.to_bits() << 1).into()
        }

        /// Gives the sign of an infinity.
        extern "C" fn $inf(x: $type) -> c_int {
            let is = |other: $type| c_int::from(x.to_bits() == other.to_bits());
            is(<$type>::INFINITY) - is(<$type>::NEG_INFINITY)
        }

        extern "C" fn $finite(x: $type) -> c_int {
            (x.to_bits() << 1 < <$type>::INFINITY.to_bits() << 1).into()
        }

        extern "C" fn $signaling(x: $type) -> c_int {
            let (magnitude, infinity) = (x.to_bits() << 1 >> 1, <$type>::INFINITY.to_bits());
            let quiet = 1 << (<$type>::MANTISSA_DIGITS - 2);
            (magnitude > infinity && magnitude & quiet == 0).into()
        }

        /// Not `rint`, which follows the rounding mode.
        extern "C" fn $even(x: $type) -> $type {
            if (x - x.trunc()).abs() == 0.5 {
                (x / 2.0).round() * 2.0
            } else {
                x.round()
            }
        }

        extern "C" fn $up(x: $type) -> $type {
            x.next_up()
        }

        extern "C" fn $down(x: $type) -> $type {
            x.next_down()
        }
    };
}

extras!(f64: isnan isinf __finite __issignaling roundeven nextup nextdown);
extras!(f32: isnanf isinff __finitef __issignalingf roundevenf nextupf nextdownf);

/// Passed as C passes a `_Complex`.
#[repr(C)]
struct Complex<T>(T, T);

/// musl's own `cpow` cannot be linked: it calls a part of libgcc that Rust's runtime lacks.
macro_rules! power {
    ($type:ty: $pow:ident $log:ident $exp:ident) => {
        extern "C" fn $pow(base: Complex<$type>, Complex(c, d): Complex<$type>) -> Complex<$type> {
            unsafe extern "C" {
                safe fn $log(z: Complex<$type>) -> Complex<$type>;
                safe fn $exp(z: Complex<$type>) -> Complex<$type>;
            }
            let Complex(a, b) = $log(base);
            $exp(Complex(a * c - b * d, a * d + b * c))
        }
    };
}

power!(f64: cpow clog cexp);
power!(f32: cpowf clogf cexpf);
