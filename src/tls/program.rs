//! The TLS of a program that we run. Its code has the offsets built in: the block ends at the thread
//! pointer. That is where the host's own block ends, so the host's last variable is room for it.

use super::Module;
use super::arena::{self, OWN_IMAGE, Place, WHOLE_IMAGE};
use crate::arch::ARENA_ALIGN;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Identity;
use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const ROOM: usize = match option_env!("SOGRAFT_PROGRAM_TLS") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size) => size.next_multiple_of(ARENA_ALIGN),
        Err(_) => panic!("SOGRAFT_PROGRAM_TLS must be a number of bytes"),
    },
    // What the command's large arena leaves, if glibc is to start threads on 16 KiB stacks.
    None if cfg!(all(feature = "cli", target_env = "gnu")) => 256,
    None => 2048,
};

/// The offset of the room's end from the thread pointer.
///
/// Linkers put `.tcommon` after all of `.tbss`, and drop it from a host that never runs a program. lld
/// orders the two as it first meets them, so a byte of `.tbss` that is in use goes ahead.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "a naked function is emitted once")]
extern "C" fn room_end() -> usize {
    core::arch::naked_asm!(
        ".pushsection .tbss.sograft_ahead,\"awT\",@nobits",
        ".type sograft_ahead_of_program_tls,@tls_object",
        "sograft_ahead_of_program_tls:",
        ".zero 1",
        ".popsection",
        "mov rax, qword ptr [rip + sograft_ahead_of_program_tls@GOTTPOFF]",
        ".pushsection .tcommon,\"awT\",@nobits",
        ".balign {align}",
        ".type sograft_program_tls,@tls_object",
        "sograft_program_tls:",
        ".zero {size}",
        ".popsection",
        "mov rax, qword ptr [rip + sograft_program_tls@GOTTPOFF]",
        "add rax, {size}",
        "ret",
        align = const ARENA_ALIGN,
        size = const ROOM,
    )
}

fn unsupported(cause: &str) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

impl Module {
    /// Puts a program's block where its code expects it. The loader's lock must be held.
    pub fn place_as_program(&self, host: Identity) -> Result<()> {
        let layout = self.template.layout.pad_to_align();
        let (size, align) = (layout.size(), layout.align());
        if align > ARENA_ALIGN {
            return Err(unsupported(&format!(
                "its TLS needs {align}-byte alignment, and static TLS has {ARENA_ALIGN}"
            )));
        }
        if size > ROOM {
            let cause = format!("its TLS needs {size} bytes, and a program's may have {ROOM}");
            let advice = format!("build the host with SOGRAFT_PROGRAM_TLS={size} or more");
            return Err(Error::new(ErrorKind::StaticTlsExhausted, cause).note(advice));
        }
        if room_end() != 0 {
            let cause = "its TLS must end at the thread pointer, where the host has its own";
            return Err(unsupported(cause).note(
                "sograft must be linked into the host's executable, with no TLS aligned to over 64 bytes",
            ));
        }
        if self.template.image_size > 0 && WHOLE_IMAGE.get().is_none() {
            let end = replace_host_image(host).ok_or_else(|| {
                unsupported(
                    "its TLS has initial values, and libc's record of the host's is not known",
                )
            })?;
            WHOLE_IMAGE.set_with(|| Some(end));
        }
        let start = size.wrapping_neg().wrapping_sub(arena::arena_offset());
        self.move_to(self.reservation(Place(start..start + size)))
    }
}

/// libc fills the room with zeros for each new thread. This makes it copy an image of the host's
/// whole block instead, and gives that image's end.
fn replace_host_image(host: Identity) -> Option<usize> {
    /// glibc's record is a link map of about 150 words, and musl's are smaller.
    const MOST_WORDS: usize = 192;
    let own = OWN_IMAGE.get()?;
    let tls = own.layout.tls?;
    let record =
        Some(record_of_host(host.link_map())).filter(|&record| record != 0)? as *const AtomicUsize;
    // In both libcs these three are neighbours.
    let known = [own.address(tls.image.start), tls.image.size, tls.size];
    // SAFETY: the search ends inside the record, or else in the memory that libc keeps after it.
    let word = |index: usize| unsafe { &*record.add(index) };
    let is_image = |&first: &usize| (0..3).all(|it| word(first + it).load(SeqCst) == known[it]);
    let first = (0..MOST_WORDS).find(is_image)?;
    let mut whole: Vec<u8> = own.read(tls.image, "PT_TLS").ok()?;
    whole.resize(tls.size, 0);
    let whole = whole.leak().as_mut_ptr_range();
    // In this order, a thread that is starting reads no more than there is.
    word(first).store(whole.start as usize, SeqCst);
    word(first + 1).store(tls.size, SeqCst);
    Some(whole.end as usize)
}

/// The system loader's handle of the host is its record.
#[cfg(not(target_feature = "crt-static"))]
fn record_of_host(handle: usize) -> usize {
    handle
}

/// `r_debug.r_map`.
#[cfg(all(target_feature = "crt-static", target_env = "gnu"))]
fn record_of_host(_handle: usize) -> usize {
    let debug = crate::host::debug_record_symbol() as *const usize;
    // SAFETY: that is the record's second word.
    unsafe { debug.add(1).read() }
}

/// `libc.tls_head`.
#[cfg(all(target_feature = "crt-static", target_env = "musl"))]
fn record_of_host(_handle: usize) -> usize {
    unsafe extern "C" {
        static __libc: usize;
    }
    // SAFETY: it has been the third word since musl 1.2.1, and it never changes.
    unsafe { (&raw const __libc).add(2).read() }
}
