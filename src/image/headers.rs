//! An image's program headers, as C code sees them.
#![forbid(unsafe_code)]

use crate::elf::ProgramHeader;
use alloc::{vec, vec::Vec};
use object::pod::{bytes_of_slice, bytes_of_slice_mut};

#[derive(Default)]
pub struct Headers {
    pub address: usize,
    pub count: usize,
    fingerprint: u64,
    /// An aligned copy, if no segment maps them.
    _copy: Vec<[u64; 7]>,
}

impl Headers {
    pub fn new(headers: &[ProgramHeader], mapped_at: Option<usize>) -> Self {
        let mut copy = Vec::new();
        let address = mapped_at.unwrap_or_else(|| {
            copy = vec![[0; 7]; headers.len()];
            bytes_of_slice_mut(&mut copy).copy_from_slice(bytes_of_slice(headers));
            copy.as_ptr() as usize
        });
        Self {
            address,
            count: headers.len(),
            fingerprint: fingerprint(headers),
            _copy: copy,
        }
    }

    /// Whether `other` is almost certainly the same. It works even once the module is gone.
    pub fn resemble(&self, other: &[ProgramHeader]) -> bool {
        self.count == other.len() && self.fingerprint == fingerprint(other)
    }
}

fn fingerprint(headers: &[ProgramHeader]) -> u64 {
    let words = bytes_of_slice(headers).as_chunks().0.iter();
    words.fold(0, |sum: u64, &word| {
        sum.rotate_left(7).wrapping_add(u64::from_ne_bytes(word))
    })
}
