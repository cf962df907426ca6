//! Applying one relocation of any kind.

use super::{Deferred, Relocator, store};
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, Relocation, Vaddr};
use crate::error::{Error, Result, Text};
use crate::link::{Definition, Object, Value};
use alloc::{format, sync::Arc};

impl<'a> Relocator<'a> {
    #[inline(never)]
    pub(super) fn apply(&mut self, relocation: Relocation) -> Result<()> {
        use RelocationKind as Kind;
        let Relocation { place, symbol, .. } = relocation;
        let kind = arch::relocation_kind(relocation.kind).ok_or_else(|| {
            Error::invalid(format!(
                "r_info holds the unknown relocation type {}",
                relocation.kind.0
            ))
        })?;
        let addend = relocation
            .addend
            .map_or_else(|| self.stored_addend(kind, place), Ok)?;
        match kind {
            Kind::None => Ok(()),
            Kind::Relative => self.writer.rebase(place, Some(addend)),
            Kind::Irelative => self.defer(
                place,
                Width::Word,
                0,
                self.object,
                self.object.image.address(Vaddr(addend)),
                true,
            ),
            Kind::Absolute(width) => self.address(place, width, symbol, Purpose::Reference, addend),
            Kind::GotEntry => self.address(place, Width::Word, symbol, Purpose::Reference, addend),
            Kind::JumpSlot => self.address(place, Width::Word, symbol, Purpose::Call, addend),
            Kind::PcRelative(width) => self.address(
                place,
                width,
                symbol,
                Purpose::Reference,
                addend.wrapping_sub(self.object.image.address(place)),
            ),
            Kind::Size(width) => {
                let size = self
                    .resolver
                    .resolve(symbol, Purpose::Reference)?
                    .map_or(0, |found| found.size);
                store(&mut self.writer, place, width, size.wrapping_add(addend))
            }
            // Those wait until the libraries' variables have their final values.
            Kind::Copy if self.object.is_executable => Ok(()),
            Kind::Copy => Err(Error::invalid(
                "it has a copy relocation, which only an executable may have",
            )),
            Kind::TlsModule | Kind::TlsOffset | Kind::TlsStatic(_) | Kind::TlsDescriptor => {
                self.thread_local(kind, place, symbol, addend)
            }
        }
    }

    #[inline(never)]
    pub(super) fn prepare_lazy_plt(&mut self, got: Vaddr) -> Result<()> {
        let object = self.object;
        let header = arch::PLT_HEADER;
        let prelinked = usize::from_le_bytes(self.writer.read(got.plus(header.object))?);
        store(
            &mut self.writer,
            got.plus(header.object),
            Width::Word,
            object.id.0,
        )?;
        store(
            &mut self.writer,
            got.plus(header.entry),
            Width::Word,
            (self.linker.services.lazy_entry)(),
        )?;
        for relocation in object.relocations.plt() {
            if self.is_taken_by_hook(relocation)? {
                continue;
            }
            let symbol = object.symbols.get(relocation.symbol)?;
            let can_wait = arch::relocation_kind(relocation.kind) == Some(RelocationKind::JumpSlot)
                && !(symbol.binds_locally() || arch::needs_eager_binding(symbol.other()))
                && object.image.stays_writable(relocation.place);
            // The slot holds the link-time address of the code that calls the resolver, unless
            // `prelink` has bound it.
            let distance = relocation
                .place
                .0
                .wrapping_sub(got.plus(header.first_slot).0);
            let unbound = (prelinked != 0).then(|| arch::unbound_slot(prelinked, distance));
            if can_wait {
                self.writer.rebase(relocation.place, unbound)
            } else {
                self.apply(relocation)
            }?;
        }
        Ok(())
    }

    /// The addend of a `Rel` entry.
    fn stored_addend(&mut self, kind: RelocationKind, place: Vaddr) -> Result<usize> {
        use RelocationKind::*;
        match kind {
            None | Copy | GotEntry | JumpSlot | TlsModule => Ok(0),
            Absolute(width) | PcRelative(width) | Size(width) | TlsStatic(width)
                if width != Width::Word =>
            {
                self.writer
                    .read(place)
                    .map(|bytes| i32::from_le_bytes(bytes) as usize)
            }
            TlsDescriptor => self.writer.read(place.plus(8)).map(usize::from_le_bytes),
            _ => self.writer.read(place).map(usize::from_le_bytes),
        }
    }

    #[inline]
    fn address(
        &mut self,
        place: Vaddr,
        width: Width,
        symbol: u32,
        purpose: Purpose,
        addend: usize,
    ) -> Result<()> {
        let address = match self.resolver.resolve(symbol, purpose)? {
            None if width != Width::Word => return Ok(()),
            None => 0,
            Some(Definition {
                value: Value::Address(address),
                ..
            }) => address,
            Some(Definition {
                value: Value::Ifunc(resolver),
                provider: Some(provider),
                ..
            }) => {
                // A resolver of this open's, or of a module that has no lease yet, cannot run now.
                match (!self.linker.is_dry)
                    .then(|| provider.image.call_ifunc(resolver, None))
                    .flatten()
                {
                    Some(address) => address,
                    None => return self.defer(place, width, addend, provider, resolver, false),
                }
            }
            Some(_) => {
                return Err(
                    self.mismatch(symbol, "is thread-local, and is used as an ordinary symbol")
                );
            }
        };
        store(&mut self.writer, place, width, address.wrapping_add(addend))
    }

    fn defer(
        &mut self,
        place: Vaddr,
        width: Width,
        addend: usize,
        provider: &Arc<Object>,
        resolver: usize,
        is_irelative: bool,
    ) -> Result<()> {
        if !provider.image.is_code(resolver) {
            let cause = format!(
                "an ifunc resolver ({}) is outside the executable segments",
                provider.image.vaddr(resolver)
            );
            return Err(Error::invalid(cause).in_object(provider.label()));
        }
        self.deferred.push(Deferred {
            place,
            width,
            addend,
            provider: provider.clone(),
            resolver,
            is_irelative,
        });
        // Proves that the place is writable while failing is still harmless.
        store(&mut self.writer, place, width, 0)
    }

    pub(super) fn mismatch(&self, symbol: u32, fault: &str) -> Error {
        let name = self
            .object
            .symbols
            .query(symbol, Purpose::Reference)
            .map_or(&[][..], |query| query.name);
        Error::invalid(format!("symbol {symbol} ({}) {fault}", Text(name)))
    }
}
