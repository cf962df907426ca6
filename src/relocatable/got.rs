//! The global offset table.

use super::model::{Object, Place, Symbol};
use super::rule::{Slot, Target};
use alloc::collections::BTreeMap;

/// The offset of the entry for each symbol, use and addend.
pub type Slots = BTreeMap<(usize, Slot, i64), usize>;

/// Afterwards no relocation has the target `Slot` or `Got`.
pub fn add_to(object: &mut Object<'_>) -> Slots {
    let table = object.add_symbol(Symbol::local(Place::In(object.got, 0)));
    let (mut slots, mut size) = (Slots::new(), 0);
    for relocation in object
        .sections
        .iter_mut()
        .flat_map(|it| &mut it.relocations)
    {
        if let Target::Slot(slot) = relocation.rule.0 {
            let (inner, outer) = match object.cpu.slots_hold_addends {
                true => (relocation.addend, 0),
                false => (0, relocation.addend),
            };
            let offset = (slots.entry((relocation.symbol, slot, inner))).or_insert_with(|| {
                let length = match slot {
                    Slot::Address | Slot::Call | Slot::ThreadOffset => 8,
                    Slot::TlsIndex | Slot::TlsBlock | Slot::Descriptor => 16,
                };
                size += length;
                size - length
            });
            relocation.addend = outer.wrapping_add(*offset as i64);
        }
        if matches!(relocation.rule.0, Target::Slot(_) | Target::Got) {
            (relocation.rule.0, relocation.symbol) = (Target::Symbol, table);
        }
    }
    object.sections[object.got].size = size;
    slots
}
