//! Finding the other copies of sograft among ld.so's modules.
//!
//! A program exports nothing, so a symbol would not do. Each copy has an ELF note, which leads to a
//! word that holds the start of the list of copies once that copy is in use.

use crate::elf::Layout;
use crate::elf::{ProgramHeader, Vaddr};
use crate::host::Module;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf};

/// The note's type. It changes with the layout of the list.
const LAYOUT: u32 = 1;

// The note holds a distance, which needs no relocation.
core::arch::global_asm!(
    ".pushsection .bss.sograft_first_copy, \"aw\", %nobits",
    ".balign 8",
    concat!(".globl ", private_symbol!("first_copy")),
    concat!(".hidden ", private_symbol!("first_copy")),
    concat!(private_symbol!("first_copy"), ": .zero 8"),
    ".popsection",
    ".pushsection .note.sograft, \"a\", %note",
    ".balign 4",
    ".long 8, 4, {layout}",
    ".asciz \"sograft\"",
    concat!(".long ", private_symbol!("first_copy"), " - ."),
    ".popsection",
    layout = const LAYOUT,
);

unsafe extern "C" {
    #[link_name = private_symbol!("first_copy")]
    safe static FIRST_COPY: AtomicUsize;
}

/// The start of the list of copies, which is `own` if no other is in use yet. `modules` come from
/// one walk, whose lock keeps two copies from both being the first.
pub fn first_copy(modules: &[Module<'_>], own: usize) -> usize {
    let first = modules.iter().find_map(first_copy_known_to).unwrap_or(own);
    FIRST_COPY.store(first, SeqCst);
    first
}

fn first_copy_known_to(module: &Module<'_>) -> Option<usize> {
    let bias = module.identity.bias;
    // ld.so has not checked notes, nor where they lead.
    let is_mapped = |start: usize, size| {
        let layout = Layout::read(module.headers);
        (layout.segment(Vaddr(start.wrapping_sub(bias)), size)).is_some_and(|it| it.access.read)
    };
    let in_segment = |header: &ProgramHeader| {
        let start = bias.wrapping_add(header.p_vaddr.get(LE) as usize);
        let size = header.p_filesz.get(LE) as usize;
        // SAFETY: the module stays loaded, and notes do not change.
        let bytes = || unsafe { core::slice::from_raw_parts(start as *const u8, size) };
        let bytes = is_mapped(start, size).then(bytes)?;
        let notes = NoteIterator::<elf::FileHeader64<LE>>::new(LE, header.p_align.get(LE), bytes);
        let notes = notes.ok()?.map_while(Result::ok);
        let mut ours = notes.filter(|it| it.name() == b"sograft" && it.n_type(LE).0 == LAYOUT);
        ours.find_map(|note| {
            let distance = i32::from_le_bytes(note.desc().try_into().ok()?);
            let word = (note.desc().as_ptr() as usize).wrapping_add_signed(distance as isize);
            // SAFETY: it is that copy's `FIRST_COPY`.
            let read = || unsafe { (*(word as *const AtomicUsize)).load(SeqCst) };
            (word.is_multiple_of(8) && is_mapped(word, 8))
                .then(read)
                .filter(|&first| first != 0)
        })
    };
    let is_note = |header: &&ProgramHeader| header.p_type.get(LE) == elf::PT_NOTE;
    module.headers.iter().filter(is_note).find_map(in_segment)
}
