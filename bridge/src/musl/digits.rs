//! `ecvt` and its kin, which give a number's digits and the place of its point.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use std::sync::Mutex;

use super::lock;
use super::variadic::{Argument, VaList};
use crate::errno::fail;

exports! { ecvt fcvt gcvt ecvt_r fcvt_r qecvt qfcvt qgcvt qecvt_r qfcvt_r }

/// A `double` or a `long double`, with what `printf` calls it and the most digits that it has.
#[derive(Clone, Copy)]
struct Number(Argument, &'static str, c_int);

impl Number {
    fn double(value: f64) -> Number {
        Number(Argument([value.to_bits(), 0]), "", 17)
    }

    unsafe fn long(list: &mut VaList) -> Number {
        Number(list.long_double(), "L", super::float::LONG_DOUBLE_DIGITS)
    }

    /// What `printf` makes of it.
    fn print(&self, precision: c_int, conversion: char) -> Vec<u8> {
        let format = format!("%.{precision}{}{conversion}\0", self.1);
        // The largest `long double` has 4,933 digits.
        let mut text = alloc::vec![0u8; 5000];
        let (to, list) = (
            text.as_mut_ptr().cast(),
            &mut VaList::of(core::slice::from_ref(&self.0)),
        );
        // SAFETY: the list holds one argument, of the format's type.
        let len = unsafe {
            super::native_printf::vsnprintf(to, text.len(), format.as_ptr().cast(), list)
        };
        text.truncate(len as usize);
        text
    }
}

struct Digits {
    text: Vec<u8>,
    point: c_int,
    is_negative: bool,
}

impl Digits {
    /// From `printf`'s `%e` or `%f`. What is not finite keeps its text.
    fn of(printed: Vec<u8>) -> Digits {
        let unsigned = printed.strip_prefix(b"-").unwrap_or(&printed);
        if !unsigned[0].is_ascii_digit() {
            return Digits {
                text: printed,
                point: 0,
                is_negative: false,
            };
        }
        let mut parts = unsigned.split(|&byte| byte == b'e');
        let fraction = parts.next().unwrap_or_default();
        let exponent: c_int = parts.next().and_then(super::database::number).unwrap_or(0);
        Digits {
            text: fraction
                .iter()
                .copied()
                .filter(u8::is_ascii_digit)
                .collect(),
            point: fraction.iter().take_while(|it| it.is_ascii_digit()).count() as c_int + exponent,
            is_negative: unsigned.len() < printed.len(),
        }
    }

    fn significant(number: Number, count: c_int) -> Digits {
        let mut digits = Digits::of(number.print(
            if count > 0 {
                count.min(number.2) - 1
            } else {
                number.2
            },
            'e',
        ));
        if count <= 0 {
            // What is not finite has its point after one digit too.
            digits.point += c_int::from(!digits.text[0].is_ascii_digit());
            digits.text.clear();
        }
        digits
    }

    /// Rounded to `places` after the point, or before it if that is negative.
    fn fixed(number: Number, places: c_int) -> Digits {
        let exact = Digits::significant(number, 0);
        if places < 0 && exact.point > 1 {
            let mut digits =
                Digits::of(number.print((exact.point.saturating_add(places) - 1).max(0), 'e'));
            digits.text.resize(digits.point as usize, b'0');
            return digits;
        }
        let mut digits = Digits::of(number.print(places.clamp(0, number.2), 'f'));
        // Zero keeps its zeros, and so does a fraction that is rounded to a whole number.
        if exact.point <= 0 && places > 0 {
            let zeros = digits
                .text
                .iter()
                .take_while(|&&digit| digit == b'0')
                .count();
            digits.text.drain(..zeros);
            digits.point -= zeros as c_int;
        }
        digits
    }

    unsafe fn deliver(
        self,
        point: &mut c_int,
        sign: &mut c_int,
        to: *mut u8,
        size: usize,
    ) -> c_int {
        (*point, *sign) = (self.point, self.is_negative.into());
        if to.is_null() {
            return fail(libc::EINVAL, -1);
        }
        if self.text.len() >= size {
            return -1;
        }
        to.copy_from(
            [&self.text[..], b"\0"].concat().as_ptr(),
            self.text.len() + 1,
        );
        0
    }
}

/// Defines a function for `double` and one for `long double`, each plain and reentrant.
macro_rules! conversions {
    ($($plain:ident $reentrant:ident $long:ident $long_reentrant:ident = $module:ident;)*) => {$(
        mod $module {
            use super::*;

            /// The answer of a function that is not reentrant lasts until its next call.
            pub(super) fn keep(number: Number, count: c_int, point: &mut c_int, sign: &mut c_int) -> *mut u8 {
                static KEPT: [Mutex<Vec<u8>>; 2] = [const { Mutex::new(Vec::new()) }; 2];
                let mut kept = lock(&KEPT[number.1.len()]);
                let digits = Digits::$module(number, count);
                (*point, *sign) = (digits.point, digits.is_negative.into());
                kept.splice(.., digits.text.into_iter().chain([0]));
                kept.as_mut_ptr()
            }

            pub(super) unsafe extern "C" fn long(count: c_int, point: &mut c_int, sign: &mut c_int, list: &mut VaList) -> *mut u8 {
                keep(Number::long(list), count, point, sign)
            }

            pub(super) unsafe extern "C" fn long_reentrant(
                count: c_int,
                point: &mut c_int,
                sign: &mut c_int,
                to: *mut u8,
                size: usize,
                list: &mut VaList,
            ) -> c_int {
                Digits::$module(Number::long(list), count).deliver(point, sign, to, size)
            }
        }

        extern "C" fn $plain(value: f64, count: c_int, point: &mut c_int, sign: &mut c_int) -> *mut u8 {
            $module::keep(Number::double(value), count, point, sign)
        }

        unsafe extern "C" fn $reentrant(
            value: f64,
            count: c_int,
            point: &mut c_int,
            sign: &mut c_int,
            to: *mut u8,
            size: usize,
        ) -> c_int {
            Digits::$module(Number::double(value), count).deliver(point, sign, to, size)
        }

        // A `long double` is passed as a variable argument would be.
        variadic!($long(3) => $module::long);
        variadic!($long_reentrant(5) => $module::long_reentrant);
    )*};
}

conversions! {
    ecvt ecvt_r qecvt qecvt_r = significant;
    fcvt fcvt_r qfcvt qfcvt_r = fixed;
}

unsafe fn general(number: Number, count: c_int, to: *mut c_char) -> *mut c_char {
    let text = number.print(if count < 0 { 6 } else { count.min(number.2) }, 'g');
    libc::strcpy(to, [&text[..], b"\0"].concat().as_ptr().cast())
}

unsafe extern "C" fn gcvt(value: f64, count: c_int, to: *mut c_char) -> *mut c_char {
    general(Number::double(value), count, to)
}

variadic!(qgcvt(2) => general_long);

unsafe extern "C" fn general_long(count: c_int, to: *mut c_char, list: &mut VaList) -> *mut c_char {
    general(Number::long(list), count, to)
}
