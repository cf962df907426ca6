//! The relocations of thread-local variables.

use super::{Relocator, store};
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::link::{Definition, Kind, Object, Value};
use crate::memory;
use crate::tls;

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
                    .map_or(Ok(0), |provider| fix_tls(provider))?
                    .wrapping_add(offset),
            ),
            RelocationKind::TlsDescriptor => {
                provider
                    .and_then(|provider| provider.tls.as_ref())
                    .inspect(|module| module.fix_if_free());
                let [function, argument] =
                    match provider.map(|provider| provider.fixed_tls_offset()) {
                        None => [arch::absolute_descriptor_entry(), offset],
                        Some(Some(block)) => [self.static_descriptor(), block.wrapping_add(offset)],
                        Some(None) => tls::dynamic_descriptor(module, offset)?,
                    };
                store(&mut self.writer, place.plus(8), Width::Word, argument)?;
                (Width::Word, function)
            }
            _ => (Width::Word, offset),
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

/// The offset of an object's TLS block from the thread pointer, for initial-exec code.
fn fix_tls(provider: &Object) -> Result<usize> {
    let offset = match (provider.kind, &provider.tls) {
        (Kind::Mapped, Some(module)) => module.fix(),
        _ => provider.fixed_tls_offset().ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                "initial-exec code needs its TLS, which the host allocates on demand",
            )
        }),
    };
    offset.map_err(|error| error.in_object(provider.label()))
}
