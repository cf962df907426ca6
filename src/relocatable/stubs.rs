//! The PLT, and other code that stands between a reference and a target that the loader chooses.

use super::model::{Object, Place, Symbol};
use super::rule::{Base, Relocation, Rule, Slot, Target};
use crate::error::{Error, Result};
use alloc::collections::BTreeMap;

/// Afterwards no relocation has the target `Call` or `Detour`.
pub fn add_to(object: &mut Object<'_>) -> Result<()> {
    let mut entries = BTreeMap::new();
    for section in 0..object.sections.len() {
        let mut relocations = core::mem::take(&mut object.sections[section].relocations);
        for relocation in &mut relocations {
            let (rule, symbol) = (relocation.rule, relocation.symbol);
            if rule.0 == Target::Detour {
                relocation.symbol = add_detour(object, section, relocation)?;
                relocation.addend = 0;
            } else if needs_plt(rule, &object.symbols[symbol]) {
                relocation.symbol = *entries.entry(symbol).or_insert_with(|| {
                    let entry = object.add_code((object.cpu.jump)(symbol));
                    object.add_symbol(Symbol::local(entry))
                });
            }
            if matches!(rule.0, Target::Call | Target::Detour) {
                relocation.rule.0 = Target::Symbol;
            }
        }
        object.sections[section].relocations = relocations;
    }
    Ok(())
}

fn needs_plt(Rule(target, base, _): Rule, symbol: &Symbol<'_>) -> bool {
    // The PLT entry is the one address that a private ifunc has.
    let is_private_ifunc = symbol.is_ifunc() && !symbol.is_preemptible();
    match target {
        Target::Call => {
            symbol.is_preemptible() || symbol.is_ifunc() || !matches!(symbol.place, Place::In(..))
        }
        Target::Symbol => is_private_ifunc || symbol.is_ifunc() && base != Base::Zero,
        Target::Slot(Slot::Address) => is_private_ifunc,
        _ => false,
    }
}

/// Gives the symbol of the new code.
fn add_detour(object: &mut Object<'_>, section: usize, relocation: &Relocation) -> Result<usize> {
    let instruction = object.sections[section].contents[relocation.offset..].first_chunk();
    let (&instruction, detour) = (instruction.zip(object.cpu.detour))
        .ok_or_else(|| Error::invalid("a local-exec relocation has no instruction"))?;
    let next = object.add_symbol(Symbol::local(Place::In(section, relocation.offset + 4)));
    let variable = (relocation.symbol, relocation.addend);
    let code = object.add_code(detour(u32::from_le_bytes(instruction), variable, next));
    Ok(object.add_symbol(Symbol::local(code)))
}
