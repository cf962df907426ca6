//! The loops over relocation tables, which settle the two commonest kinds themselves.

use super::Relocator;
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{RelaTable, Relocation, Sink, Vaddr};
use crate::error::Result;

impl Sink for Relocator<'_> {
    #[inline(always)]
    fn relative(&mut self, place: Vaddr) -> Result<()> {
        self.writer.rebase(place, None)
    }

    #[inline(never)]
    fn table(&mut self, table: RelaTable<'_>) -> Result<()> {
        let mut index = self.leading_relatives(table)?;
        loop {
            index = self.own_symbols(table, index)?;
            let Some(relocation) = table.get(index) else {
                return Ok(());
            };
            // Imports come in runs, and each reads a name from a cold part of the string table.
            if let Some(next) = table.get(index + 2) {
                self.object.symbols.prefetch_name(next.symbol);
            }
            self.apply(relocation)?;
            index += 1;
        }
    }

    fn other(&mut self, relocation: Relocation) -> Result<()> {
        self.apply(relocation)
    }
}

/// Each gives the index of the first that it leaves.
/// A new process finds the tables cold, and the CPU's own prefetcher stops at each page.
impl Relocator<'_> {
    #[inline(never)]
    fn leading_relatives(&self, table: RelaTable<'_>) -> Result<usize> {
        let (mut writer, mut index) = (self.writer, 0);
        while let Some(relocation) = table.get(index).filter(|next| next.kind == arch::RELATIVE) {
            table.prefetch(index + 128);
            writer.prefetch(relocation.place.plus(1024));
            writer.rebase(relocation.place, relocation.addend)?;
            index += 1;
        }
        Ok(index)
    }

    #[inline(always)]
    fn own_symbols(&mut self, table: RelaTable<'_>, mut index: usize) -> Result<usize> {
        use RelocationKind::{Absolute, GotEntry, JumpSlot};
        let (own_address, prefetch) = (
            self.resolver.own_addresses(),
            self.object.symbols.prefetcher(),
        );
        while let Some(relocation) = table.get(index) {
            table.prefetch(index + 64);
            if let Some(ahead) = table.get(index + 12) {
                prefetch(ahead.symbol);
                self.writer.prefetch(ahead.place);
            }
            let Some(address) = own_address(relocation.symbol).filter(|_| {
                matches!(
                    arch::relocation_kind(relocation.kind),
                    Some(Absolute(Width::Word) | GotEntry | JumpSlot)
                )
            }) else {
                break;
            };
            let value = address.wrapping_add(relocation.addend.unwrap_or(0));
            self.writer.write(relocation.place, value.to_le_bytes())?;
            index += 1;
        }
        Ok(index)
    }
}
