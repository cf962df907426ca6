//! Pointing a loaded library's import elsewhere, as function interposers do.

use super::{Answer, lock};
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, Query, RelaTable, Relocation, Sink, Vaddr};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::image::Trust;
use crate::link::{self, Object, Search, Services};
use alloc::{format, sync::Arc, vec::Vec};

/// Gathers the relocations that put one symbol's address into a word.
struct References<'a> {
    object: &'a Object,
    name: &'a [u8],
    found: Vec<Relocation>,
}

impl Sink for References<'_> {
    fn relative(&mut self, _place: Vaddr) -> Result<()> {
        Ok(())
    }

    fn table(&mut self, table: RelaTable<'_>) -> Result<()> {
        let mut all = (0..).map_while(|index| table.get(index));
        all.try_for_each(|relocation| self.other(relocation))
    }

    fn other(&mut self, relocation: Relocation) -> Result<()> {
        use RelocationKind::{Absolute, GotEntry, JumpSlot};
        let symbols = &self.object.symbols;
        let kind = arch::relocation_kind(relocation.kind);
        if matches!(kind, Some(Absolute(Width::Word) | GotEntry | JumpSlot))
            && relocation.addend.unwrap_or(0) == 0
            && relocation.place.0.is_multiple_of(8)
            && symbols
                .entry(relocation.symbol)
                .and_then(|it| symbols.name(it))
                == Some(self.name)
        {
            self.found.push(relocation);
        }
        Ok(())
    }
}

/// Points every reference of `object`'s to `name` at `address`, and gives what they led to.
pub fn rebind(
    object: &Arc<Object>,
    name: &[u8],
    address: usize,
    services: &Services,
    _: Trust,
) -> Result<usize> {
    let mut references = References {
        object,
        name,
        found: Vec::new(),
    };
    object.relocations.feed(&mut references, true)?;
    let is_slot = |it: &Relocation| {
        arch::relocation_kind(it.kind) != Some(RelocationKind::Absolute(Width::Word))
    };
    // A variable may have been given another value since, so the GOT is the one to believe.
    let Some(first) = references.found.iter().copied().max_by_key(is_slot) else {
        let cause = format!("it has no import of {} that can be changed", Text(name));
        return Err(Error::new(ErrorKind::SymbolNotFound, cause).in_object(object.label()));
    };
    let target = target_of(object, first, services)?;
    // It keeps others from changing the access to the same pages.
    let _graph = lock::lock()?;
    for relocation in references.found {
        let choose = |current| (is_slot(&relocation) || current == target).then_some(address);
        let replaced = object.image.replace_import(relocation.place, None, choose);
        replaced.map_err(|error| error.in_object(object.label()))?;
    }
    Ok(target)
}

/// Where a reference leads. A slot that is still unbound would bind itself again if it were called,
/// so for that it is what the first call would find.
fn target_of(object: &Arc<Object>, reference: Relocation, services: &Services) -> Result<usize> {
    let mut current = 0;
    object.image.replace_import(reference.place, None, |word| {
        current = word;
        None
    })?;
    let is_call = arch::relocation_kind(reference.kind) == Some(RelocationKind::JumpSlot);
    let may_be_lazy = !object.is_mapped() || !object.late_edges.is_empty();
    if !(is_call && may_be_lazy && object.image.is_code(current)) {
        return Ok(current);
    }
    let query = Query {
        is_from_musl: object.is_for_musl,
        ..object.symbols.query(reference.symbol, Purpose::Call)?
    };
    let search = || link::lookup(object, &query, Search::Default, services);
    while let Some(answer) = Answer::of(&search, true)? {
        if answer.keep_for(object) {
            return Ok(answer.address().unwrap_or(0));
        }
    }
    Ok(0)
}
