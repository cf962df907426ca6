//! C23's conversions between the locale's characters and UTF-8, from glibc 2.36.

use core::cell::Cell;
use core::ffi::c_char;

use crate::errno::fail;

exports! { c8rtomb mbrtoc8 }

/// An `mbstate_t`. Between whole characters it is free to hold the UTF-8 bytes in transit.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct State {
    /// The host's own in the midst of a character, and else zero, or `HOLDING` and a count.
    progress: u32,
    held: [u8; 4],
}

const INITIAL: State = State {
    progress: 0,
    held: [0; 4],
};
/// Neither libc's progress is ever this in its upper bits.
const HOLDING: u32 = 0x0075_3800;
const INVALID: usize = usize::MAX;
/// A unit has come from an earlier character, and no input was read.
const FROM_STATE: usize = usize::MAX - 2;

impl State {
    fn held(&self) -> &[u8] {
        let count = self.progress.wrapping_sub(HOLDING) as usize;
        self.held.get(..count).unwrap_or_default()
    }

    fn holding(bytes: &[u8]) -> State {
        let mut state = INITIAL;
        if !bytes.is_empty() {
            state.progress = HOLDING + bytes.len() as u32;
            state.held[..bytes.len()].copy_from_slice(bytes);
        }
        state
    }
}

unsafe extern "C" {
    fn mbrtowc(to: *mut u32, from: *const c_char, len: usize, state: *mut State) -> usize;
    fn wcrtomb(to: *mut c_char, from: u32, state: *mut State) -> usize;
}

std::thread_local! {
    static READING: Cell<State> = const { Cell::new(INITIAL) };
    static WRITING: Cell<State> = const { Cell::new(INITIAL) };
}

unsafe extern "C" fn mbrtoc8(
    to: Option<&mut u8>,
    from: *const c_char,
    len: usize,
    state: Option<&mut State>,
) -> usize {
    let state = state.unwrap_or_else(|| &mut *READING.with(Cell::as_ptr));
    let (mut buffer, before) = ([0; 4], *state);
    let (units, result) = if before.held().is_empty() {
        let mut wide = 0;
        let read = mbrtowc(&mut wide, from, len, state);
        if read >= FROM_STATE || from.is_null() {
            return read;
        }
        let Some(character) = char::from_u32(wide) else {
            return fail(libc::EILSEQ, INVALID);
        };
        (character.encode_utf8(&mut buffer).as_bytes(), read)
    } else {
        (before.held(), FROM_STATE)
    };
    if let Some(to) = to.filter(|_| !from.is_null()) {
        *to = units[0];
    }
    *state = State::holding(&units[1..]);
    result
}

unsafe extern "C" fn c8rtomb(to: *mut c_char, unit: u8, state: Option<&mut State>) -> usize {
    let state = state.unwrap_or_else(|| &mut *WRITING.with(Cell::as_ptr));
    let units = [state.held(), &[if to.is_null() { 0 } else { unit }]].concat();
    match str::from_utf8(&units) {
        Ok(text) => {
            *state = INITIAL;
            wcrtomb(to, text.chars().next().unwrap_or_default() as u32, state)
        }
        Err(error) if error.error_len().is_none() => {
            *state = State::holding(&units);
            0
        }
        Err(_) => fail(libc::EILSEQ, INVALID),
    }
}
