//! The relocations of thread-local variables.

use super::{Relocator, store};
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::link::{Definition, Object, Value};
use crate::memory;
use crate::tls;
use alloc::{sync::Arc, vec::Vec};
use core::cell::RefCell;

impl Relocator<'_> {
    pub(super) fn thread_local(
        &mut self,
        kind: RelocationKind,
        place: Vaddr,
        symbol: u32,
        addend: usize,
    ) -> Result<()> {
        let (provider, offset) = match self.resolver.resolve(symbol, Purpose::Call)? {
            None => (None, addend),
            Some(Definition {
                provider: Some(provider),
                value,
                ..
            }) if provider.tls_module() != 0 => match value {
                Value::Tls(offset) => (Some(provider), offset.wrapping_add(addend)),
                // Symbol 0, or a section's symbol, stands for the start of the object's own block.
                _ if self.object.symbols.get(symbol)?.binds_locally() => (Some(provider), addend),
                _ => return Err(self.mismatch(symbol, "is used as thread-local, and is not")),
            },
            Some(_) => {
                return Err(self.mismatch(
                    symbol,
                    "is used as thread-local, and its library has no PT_TLS",
                ));
            }
        };
        let module = provider.map_or(0, |provider| provider.tls_module());
        let (width, value) = match kind {
            RelocationKind::TlsModule => (Width::Word, module),
            RelocationKind::TlsStatic(width) => (
                width,
                provider
                    .map_or(Ok(0), |provider| self.linker.static_tls.offset_of(provider))?
                    .wrapping_add(offset),
            ),
            RelocationKind::TlsDescriptor => {
                provider
                    .filter(|provider| self.linker.static_tls.planned(provider).is_none())
                    .and_then(|provider| provider.tls.as_ref())
                    .inspect(|module| module.fix_if_free());
                let [function, argument] =
                    match provider.map(|provider| self.linker.static_tls.planned(provider)) {
                        None => [arch::absolute_descriptor_entry(), offset],
                        Some(Some(block)) => [self.static_descriptor(), block.wrapping_add(offset)],
                        Some(None) => tls::dynamic_descriptor(module, offset)?,
                    };
                store(&mut self.writer, place.plus(8), Width::Word, argument)?;
                (Width::Word, function)
            }
            _ => (Width::Word, offset.wrapping_sub(arch::TLS_BIAS)),
        };
        store(&mut self.writer, place, width, value)
    }

    fn static_descriptor(&self) -> usize {
        // Supplied memory means no `mmap`, and a dry run leaves nothing behind.
        if self.object.config.memory.is_some() || self.linker.is_dry {
            return arch::static_descriptor_entry();
        }
        memory::static_descriptor_near(self.object.image.range().start)
    }
}

/// The blocks that an open's initial-exec code needs in the arena. They may be those of libraries
/// that are already loaded, so they move only once the open is sure to go ahead.
#[derive(Default)]
pub struct StaticTlsMoves(RefCell<Vec<(Arc<Object>, tls::Reservation)>>);

impl StaticTlsMoves {
    /// The offset from the thread pointer that an object's block has, or is going to have.
    fn planned(&self, provider: &Object) -> Option<usize> {
        let moves = self.0.borrow();
        let own = moves.iter().find(|(object, _)| object.id == provider.id);
        provider
            .fixed_tls_offset()
            .or(own.map(|(_, place)| place.offset))
    }

    /// As `planned`, but it plans a move if there is none.
    fn offset_of(&self, provider: &Arc<Object>) -> Result<usize> {
        if let Some(offset) = self.planned(provider) {
            return Ok(offset);
        }
        let on_demand = || {
            let cause = "initial-exec code needs its TLS, which the host allocates on demand";
            Err(Error::new(ErrorKind::Unsupported, cause))
        };
        let place = (provider
            .tls
            .as_deref()
            .map_or_else(on_demand, tls::Module::reserve))
        .map_err(|error| error.in_object(provider.label()))?;
        let offset = place.offset;
        self.0.borrow_mut().push((provider.clone(), place));
        Ok(offset)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.0.take().into_iter().try_for_each(|(object, place)| {
            let moved = object.tls.as_ref().map_or(Ok(()), |it| it.move_to(place));
            moved.map_err(|error| error.in_object(object.label()))
        })
    }
}
