//! The GNU property note, where a file lists the CPU features that it was built for.

use super::LE;
use object::read::elf::NoteIterator;
use object::{LittleEndian, elf};

/// The value of a 32-bit property. A damaged note claims nothing.
pub fn gnu_property(notes: &[u8], kind: elf::GnuPropertyType) -> Option<u32> {
    NoteIterator::<elf::FileHeader64<LittleEndian>>::new(LE, 8, notes)
        .ok()?
        .map_while(Result::ok)
        .find_map(|note| note.gnu_properties(LE))?
        .map_while(Result::ok)
        .find(|property| property.pr_type() == kind)?
        .data_u32(LE)
        .ok()
}
