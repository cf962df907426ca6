//! A program without libc has no tools to save a library for.

use crate::error::Result;
use crate::link::Config;
use crate::search::Input;

pub fn for_tools<'a>(_input: &'a Input<'_>, _config: &Config) -> Result<Option<Input<'a>>> {
    Ok(None)
}
