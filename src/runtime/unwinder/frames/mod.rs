//! Finds the description of the frame at an address, for the unwinder that is linked in.
//!
//! This module defines every name of libgcc's `unwind-dw2-fde-dip.o`, so the linker leaves that
//! member out. libgcc's way can be told of a library only by registration, and then takes a lock
//! and allocates. Ours does neither, and reads only the tables of the module that it is asked about.

mod modules;
mod reader;
mod records;
mod registry;

pub use records::Fde;
pub use registry::forget_readers;
#[cfg(target_env = "musl")]
pub use {
    modules::{is_in_module, program_code},
    reader::{Reader, Tables},
};

use reader::Bases;
use registry::Sections;

/// The FDE that covers `address`.
///
/// # Safety
/// The code there, if any, must stay loaded or registered while the result is used.
#[cfg_attr(target_env = "gnu", inline(always))]
pub unsafe fn find(address: usize) -> Option<Fde> {
    // SAFETY: the caller's promise.
    unsafe { modules::find(address).or_else(|| registry::find(address)) }
}

/// Refers to the functions below, so that a linker takes them out of a static library.
#[inline]
pub fn keep() {
    core::hint::black_box(_Unwind_Find_FDE as *const ());
}

/// `struct dwarf_eh_bases`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FrameBases {
    pub tables: Bases,
    /// Where the function starts.
    pub function: usize,
}

impl From<&Fde> for FrameBases {
    fn from(fde: &Fde) -> Self {
        Self {
            tables: fde.tables.bases,
            function: fde.code.start,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_Find_FDE(address: usize, bases: *mut FrameBases) -> usize {
    // SAFETY: the caller asks about code that is in use, and has room for the answer.
    unsafe {
        find(address).map_or(0, |fde| {
            bases.write(FrameBases::from(&fde));
            fde.address
        })
    }
}

// In the functions below, `storage` is memory that the caller lends for libgcc's own record. It is
// only handed back.

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame_info_bases(
    section: usize,
    storage: usize,
    text: usize,
    data: usize,
) {
    // With `-static`, the start files register the program, which has no need of it.
    if !modules::program_indexes(section) {
        // SAFETY: the caller keeps the records until it deregisters them.
        unsafe { registry::add(section, Sections::One, storage, Bases { text, data }) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame_info(section: usize, storage: usize) {
    // SAFETY: the same contract.
    unsafe { __register_frame_info_bases(section, storage, 0, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame(section: usize) {
    // A musl program is written for LLVM's unwinder, which takes one FDE at a time.
    let sections = match cfg!(target_env = "musl") {
        true => Sections::OneOrLoneFde,
        false => Sections::One,
    };
    // SAFETY: the caller keeps the records until it deregisters them.
    unsafe { registry::add(section, sections, 0, Bases::default()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame_info_table_bases(
    list: usize,
    storage: usize,
    text: usize,
    data: usize,
) {
    // SAFETY: the caller keeps the records until it deregisters them.
    unsafe { registry::add(list, Sections::List, storage, Bases { text, data }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame_info_table(list: usize, storage: usize) {
    // SAFETY: the same contract.
    unsafe { __register_frame_info_table_bases(list, storage, 0, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame_table(list: usize) {
    // SAFETY: the same contract.
    unsafe { __register_frame_info_table_bases(list, 0, 0, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn __deregister_frame_info_bases(registered: usize) -> usize {
    registry::remove(registered).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __deregister_frame_info(registered: usize) -> usize {
    __deregister_frame_info_bases(registered)
}

#[unsafe(no_mangle)]
extern "C" fn __deregister_frame(registered: usize) {
    registry::remove(registered);
}
