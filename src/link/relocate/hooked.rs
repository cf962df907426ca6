//! Showing each relocation to the host's callback. It stands in front of the ordinary loops, so an
//! open without one pays nothing.

use super::Relocator;
use crate::arch;
use crate::elf::{self, Purpose, RelaTable, Sink, Vaddr};
use crate::error::Result;
use crate::link::{Action, Relocation};

pub(super) struct Hooked<'a, 'b>(pub &'b mut Relocator<'a>);

impl Sink for Hooked<'_, '_> {
    fn relative(&mut self, place: Vaddr) -> Result<()> {
        self.other(elf::Relocation {
            place,
            kind: arch::RELATIVE,
            symbol: 0,
            addend: None,
        })
    }

    fn table(&mut self, table: RelaTable<'_>) -> Result<()> {
        let mut all = (0..).map_while(|index| table.get(index));
        all.try_for_each(|relocation| self.other(relocation))
    }

    fn other(&mut self, relocation: elf::Relocation) -> Result<()> {
        match self.0.is_taken_by_hook(relocation)? {
            true => Ok(()),
            false => self.0.apply(relocation),
        }
    }
}

impl Relocator<'_> {
    /// Asks the callback, if there is one, and does what it says short of applying the relocation.
    pub(super) fn is_taken_by_hook(&mut self, relocation: elf::Relocation) -> Result<bool> {
        let elf::Relocation { place, symbol, .. } = relocation;
        let object = self.object;
        let Some(hook) = &object.config.hooks.on_relocation else {
            return Ok(false);
        };
        let is_known = arch::relocation_kind(relocation.kind).is_some();
        let named = (symbol != 0).then(|| object.symbols.query(symbol, Purpose::Reference));
        let found = match symbol {
            1.. if !is_known => self.resolver.resolve(symbol, Purpose::Reference)?,
            _ => None,
        };
        let action = hook(&Relocation {
            library: object.label(),
            bias: object.image.bias,
            offset: place.0,
            kind: relocation.kind.0,
            is_known,
            symbol: named.transpose()?.map(|query| query.name),
            symbol_address: found
                .and_then(|it| it.value.fixed())
                .map(|it| it as *const _),
            addend: relocation.addend.map(usize::cast_signed),
        });
        match action {
            Action::Apply => return Ok(false),
            Action::Skip => {}
            Action::Write64(value) => self.writer.write(place, value.to_le_bytes())?,
            Action::Write32(value) => self.writer.write(place, value.to_le_bytes())?,
        }
        Ok(true)
    }
}
