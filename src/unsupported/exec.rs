//! In place of running a program, on a CPU or a platform where that cannot be done.

use crate::error::{Error, ErrorKind};
use crate::image::Trust;
use crate::loader::Request;
use alloc::vec::Vec;

pub fn exec(request: Request<'_>, _words: &[Vec<u8>], _keeps_sigpipe: bool, _: Trust) -> Error {
    let (cause, name) = (
        "sograft runs programs only on x86-64 Linux",
        request.source.name,
    );
    Error::new(ErrorKind::Unsupported, cause)
        .in_object(&name)
        .opening(&name)
}
