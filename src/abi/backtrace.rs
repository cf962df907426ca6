//! `backtrace_symbols` and `backtrace_symbols_fd`. libc's own cannot name our libraries.

use super::dladdr::{AddressInfo, RTLD_DL_LINKMAP, describe};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use std::io::Write;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut *mut c_char;
}

/// Writes glibc's form, `path(symbol+0xOFFSET)`, then `gap` and `[0xADDRESS]`. It does not
/// allocate.
fn write_frame(address: usize, gap: &str, to: &mut impl Write) -> std::io::Result<()> {
    if let Some(description) = describe(address, RTLD_DL_LINKMAP) {
        let AddressInfo {
            path,
            symbol,
            symbol_address,
            ..
        } = description.info;
        // SAFETY: both are strings of the module, or of the program's arguments.
        let text = |text: *const c_char| unsafe { CStr::from_ptr(text) }.to_bytes();
        let (name, start) = if symbol.is_null() {
            // SAFETY: a link map starts with its module's bias.
            (&[][..], unsafe { *(description.extra as *const usize) })
        } else {
            (text(symbol), symbol_address)
        };
        [text(path), b"(", name]
            .iter()
            .try_for_each(|part| to.write_all(part))?;
        write!(to, "+{:#x}){gap}", address.wrapping_sub(start))?;
    }
    write!(to, "[{address:#x}]")
}

/// # Safety
/// `addresses` must point to `count` of them.
unsafe fn frames<'a>(addresses: *const usize, count: c_int) -> &'a [usize] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { core::slice::from_raw_parts(addresses, count) },
        _ => &[],
    }
}

/// The pointers and their texts are one allocation, which the caller frees.
pub unsafe extern "C" fn symbols(addresses: *const usize, count: c_int) -> *mut *mut c_char {
    let (mut text, mut starts) = (Vec::new(), Vec::new());
    // SAFETY: `backtrace_symbols`' contract.
    for &address in unsafe { frames(addresses, count) } {
        starts.push(text.len());
        let _ = write_frame(address, " ", &mut text);
        text.push(0);
    }
    let table = malloc(size_of_val(&starts[..]) + text.len());
    if !table.is_null() {
        // SAFETY: the allocation has room for the pointers and then the text.
        unsafe {
            let texts = table.add(starts.len()).cast::<c_char>();
            texts.copy_from(text.as_ptr().cast(), text.len());
            starts
                .iter()
                .enumerate()
                .for_each(|(index, &start)| table.add(index).write(texts.add(start)));
        }
    }
    table
}

pub unsafe extern "C" fn symbols_to_file(addresses: *const usize, count: c_int, file: c_int) {
    use std::os::fd::FromRawFd;
    if file < 0 {
        return;
    }
    // SAFETY: the descriptor stays the caller's, and is not closed.
    let mut file = core::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(file) });
    // SAFETY: `backtrace_symbols_fd`'s contract.
    for &address in unsafe { frames(addresses, count) } {
        let _ = write_frame(address, "", &mut *file).and_then(|()| file.write_all(b"\n"));
    }
}
