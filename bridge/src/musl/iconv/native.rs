//! musl's own character sets as steps, for a machine that has no module for one.
//!
//! They go one character at a time. musl's state cannot be saved, and its encoders say only how
//! many characters they have replaced with `*`.

use std::ffi::CString;

use libc::iconv_t;

use super::NO_CONVERTER;
use super::builtin::is_tag;
use super::step::{Direction, Progress, Step, Stop, WIDE};
use crate::errno::errno;

struct Native {
    converter: iconv_t,
    direction: Direction,
    name: CString,
}

fn open_converter(name: &CString, direction: Direction) -> iconv_t {
    let (to, from) = match direction {
        Direction::Decode { .. } => (c"WCHAR_T".as_ptr(), name.as_ptr()),
        Direction::Encode => (name.as_ptr(), c"WCHAR_T".as_ptr()),
    };
    // SAFETY: both are C strings.
    unsafe { libc::iconv_open(to, from) }
}

pub(super) fn open(name: &[u8], direction: Direction) -> Option<Box<dyn Step>> {
    let name = CString::new(name.strip_suffix(b"//")?).ok()?;
    let converter = open_converter(&name, direction);
    (converter != NO_CONVERTER).then(|| {
        Box::new(Native {
            converter,
            direction,
            name,
        }) as _
    })
}

impl Native {
    fn call(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let (mut next, mut left) = (input.as_ptr().cast_mut().cast(), input.len());
        let (mut end, mut room) = (output.as_mut_ptr().cast(), output.len());
        // SAFETY: the converter is open, both buffers are as long as stated, and input is only read.
        let count =
            unsafe { libc::iconv(self.converter, &mut next, &mut left, &mut end, &mut room) };
        let (inexact, stop) = match (count, errno()) {
            (usize::MAX, libc::E2BIG) => (0, Stop::Full),
            (usize::MAX, libc::EINVAL) => (0, Stop::Incomplete),
            (usize::MAX, _) => (0, Stop::Illegal),
            _ => (count, Stop::Done),
        };
        Progress {
            read: input.len() - left,
            written: output.len() - room,
            inexact,
            stop,
        }
    }

    /// Reads either what changes the state, or one character. So there is never a state to rewind.
    fn decode(&mut self, input: &[u8], output: &mut [u8], skips_invalid: bool) -> Progress {
        if output.len() < WIDE {
            return Progress {
                stop: Stop::Full,
                ..Progress::default()
            };
        }
        let mut tries = (1..=input.len()).map(|len| self.call(&input[..len], output));
        let Some(mut done) = tries.find(|it| it.stop != Stop::Incomplete) else {
            let stop = if input.is_empty() {
                Stop::Done
            } else {
                Stop::Incomplete
            };
            return Progress {
                stop,
                ..Progress::default()
            };
        };
        if done.stop == Stop::Done && done.read < input.len() {
            done.stop = Stop::Full;
        }
        if done.stop == Stop::Illegal && skips_invalid {
            (done.read, done.inexact, done.stop) = (done.read + 1, 1, Stop::Full);
        }
        done
    }

    fn encode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let mut done = Progress::default();
        for character in input.as_chunks::<WIDE>().0 {
            let mut bytes = [0; 16];
            let one = self.call(character, &mut bytes);
            let len = match one.stop == Stop::Done && one.inexact == 0 {
                true => one.written,
                false if is_tag(u32::from_ne_bytes(*character)) => 0,
                false => {
                    return Progress {
                        stop: Stop::Illegal,
                        ..done
                    };
                }
            };
            let Some(room) = output[done.written..].get_mut(..len) else {
                return Progress {
                    stop: Stop::Full,
                    ..done
                };
            };
            room.copy_from_slice(&bytes[..len]);
            (done.read, done.written) = (done.read + WIDE, done.written + len);
        }
        done
    }
}

impl Step for Native {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        match self.direction {
            Direction::Decode { skips_invalid } => self.decode(input, output, skips_invalid),
            Direction::Encode => self.encode(input, output),
        }
    }

    fn finish(&mut self, _output: &mut [u8]) -> Progress {
        self.reset();
        Progress::default()
    }

    /// musl's `iconv` ignores a request to reset.
    fn reset(&mut self) {
        let fresh = open_converter(&self.name, self.direction);
        if fresh != NO_CONVERTER {
            // SAFETY: the old converter is open, and has just been given up.
            unsafe { libc::iconv_close(core::mem::replace(&mut self.converter, fresh)) };
        }
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: the converter is open.
        unsafe { libc::iconv_close(self.converter) };
    }
}
