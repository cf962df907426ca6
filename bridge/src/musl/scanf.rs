//! The `scanf` family: narrow and wide, in the dialects before and since C99, and since C23.

use core::ffi::c_int;

use super::scanner::{Dialect, Input, scan};
use super::stdio::{Orientation, Stream};
use super::unit::Unit;
use super::variadic::VaList;

exports! {
    scanf fscanf sscanf vscanf vfscanf vsscanf wscanf fwscanf swscanf vwscanf vfwscanf vswscanf
    __isoc99_scanf __isoc99_fscanf __isoc99_sscanf __isoc99_vscanf __isoc99_vfscanf
    __isoc99_vsscanf __isoc99_wscanf __isoc99_fwscanf __isoc99_swscanf __isoc99_vwscanf
    __isoc99_vfwscanf __isoc99_vswscanf
}

/// Ahead of the tables, which give every host's C99 functions these names too.
pub(super) const C23: &[crate::export::Adapter] = {
    later_exports! {
        "2.38": __isoc23_scanf, __isoc23_fscanf, __isoc23_sscanf, __isoc23_vscanf, __isoc23_vfscanf,
            __isoc23_vsscanf, __isoc23_wscanf, __isoc23_fwscanf, __isoc23_swscanf, __isoc23_vwscanf,
            __isoc23_vfwscanf, __isoc23_vswscanf;
    }
    LATER
};

/// A string, read no further than the format needs.
impl<U: Unit> Input for *const U {
    unsafe fn get(&mut self) -> Option<u32> {
        let unit = Some((**self).into()).filter(|&unit| unit != 0)?;
        *self = self.add(1);
        Some(unit)
    }
}

impl Input for (&Stream, Orientation) {
    unsafe fn get(&mut self) -> Option<u32> {
        match self.1 {
            Orientation::Narrow => self.0.get().map(u32::from),
            Orientation::Wide => self.0.get_wide(),
        }
    }

    unsafe fn give_back(&mut self, unit: u32) {
        match self.1 {
            Orientation::Narrow => self.0.unget(unit as u8),
            Orientation::Wide => self.0.unget_wide(unit),
        };
    }

    unsafe fn pass(&mut self, take: &mut dyn FnMut(&[u8]) -> usize) {
        self.0.consume(take(self.0.unread()));
    }
}

unsafe fn scan_stream<U: Unit>(
    stream: &Stream,
    format: *const U,
    dialect: Dialect,
    list: &mut VaList,
) -> c_int {
    let orientation = if U::IS_WIDE {
        Orientation::Wide
    } else {
        Orientation::Narrow
    };
    stream.locked(
        || match stream.orient(orientation) && stream.is_readable() {
            true => scan(&mut (stream, orientation), format, dialect, list),
            false => libc::EOF,
        },
    )
}

macro_rules! families {
    ($($dialect:ident $unit:ty: $input:ident $file:ident $text:ident,
     $v_input:ident $v_file:ident $v_text:ident;)*) => {$(
        unsafe extern "C" fn $v_text(
            mut text: *const $unit,
            format: *const $unit,
            list: &mut VaList,
        ) -> c_int {
            scan(&mut text, format, Dialect::$dialect, list)
        }

        unsafe extern "C-unwind" fn $v_file(
            stream: &Stream,
            format: *const $unit,
            list: &mut VaList,
        ) -> c_int {
            scan_stream(stream, format, Dialect::$dialect, list)
        }

        unsafe extern "C-unwind" fn $v_input(format: *const $unit, list: &mut VaList) -> c_int {
            $v_file(Stream::input(), format, list)
        }

        variadic!($input(1) => $v_input);
        variadic!($file(2) => $v_file);
        variadic!($text(2) => $v_text);
    )*};
}

families! {
    Gnu u8: scanf fscanf sscanf, vscanf vfscanf vsscanf;
    Gnu u32: wscanf fwscanf swscanf, vwscanf vfwscanf vswscanf;
    C99 u8: __isoc99_scanf __isoc99_fscanf __isoc99_sscanf,
        __isoc99_vscanf __isoc99_vfscanf __isoc99_vsscanf;
    C99 u32: __isoc99_wscanf __isoc99_fwscanf __isoc99_swscanf,
        __isoc99_vwscanf __isoc99_vfwscanf __isoc99_vswscanf;
    C23 u8: __isoc23_scanf __isoc23_fscanf __isoc23_sscanf,
        __isoc23_vscanf __isoc23_vfscanf __isoc23_vsscanf;
    C23 u32: __isoc23_wscanf __isoc23_fwscanf __isoc23_swscanf,
        __isoc23_vwscanf __isoc23_vfwscanf __isoc23_vswscanf;
}
