//! The numbers of RPC programs, from `/etc/rpc`.

use core::ffi::{CStr, c_char, c_int};

use super::database::{Answer, Buffer, Cursor, Entry, Shared, number, words};
use crate::c_text::{bytes, strings};

exports! {
    setrpcent endrpcent getrpcent getrpcent_r getrpcbyname getrpcbyname_r getrpcbynumber
    getrpcbynumber_r
}

/// `struct rpcent`.
#[repr(C)]
struct Program {
    name: *mut c_char,
    aliases: *mut *mut c_char,
    number: c_int,
}

impl Entry for Program {
    const PATH: &CStr = c"/etc/rpc";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<Program> {
        let mut words = words(line);
        let (name, number) = (words.next()?, number::<u32>(words.next()?)? as c_int);
        Some(Program {
            name: buffer.text(name),
            aliases: buffer.texts(words),
            number,
        })
    }
}

enumeration!(Program: setrpcent endrpcent getrpcent getrpcent_r);

unsafe extern "C" fn getrpcbyname_r(
    name: *const c_char,
    entry: *mut Program,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Program,
) -> c_int {
    let is_named = |it: &Program| {
        strings(it.aliases)
            .chain([bytes(it.name)])
            .any(|it| it == bytes(name))
    };
    Answer::new(entry, buffer, size, result).find(is_named)
}

unsafe extern "C" fn getrpcbynumber_r(
    number: c_int,
    entry: *mut Program,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Program,
) -> c_int {
    Answer::new(entry, buffer, size, result).find(|it| it.number == number)
}

unsafe extern "C" fn getrpcbyname(name: *const c_char) -> *mut Program {
    static SHARED: Shared = Shared::new();
    SHARED.answer(|it| getrpcbyname_r(name, it.entry, it.buffer, it.size, it.result))
}

unsafe extern "C" fn getrpcbynumber(number: c_int) -> *mut Program {
    static SHARED: Shared = Shared::new();
    SHARED.answer(|it| getrpcbynumber_r(number, it.entry, it.buffer, it.size, it.result))
}
