//! Applying an object's relocations. None of a new object's code runs until all have been bound.

use super::resolve::Resolver;
use super::{Definition, Id, Kind, Object, Services, Sieve, Value};
use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, RelaTable, Relocation, Sink, Vaddr};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::event::{Observer, Phase};
use crate::image::Writer;
use crate::sorted::Set;
use crate::{sys, tls};
use alloc::{format, sync::Arc, vec::Vec};

/// What the objects of one open are linked against.
pub struct Linker<'a> {
    pub scope: Vec<&'a Arc<Object>>,
    pub sieve: Option<Sieve>,
    pub host_global: &'a [Arc<Object>],
    /// The namespace's objects whose unique symbols are in use.
    pub uniques: &'a [Arc<Object>],
    /// Objects of ours from this one on are not relocated yet.
    pub first_new: Id,
    pub services: &'a Services,
    pub observer: &'a Observer,
    pub is_dry: bool,
}

/// An object whose relocations are applied, except those that need an ifunc resolver of this open.
pub struct Linked {
    pub object: Arc<Object>,
    pub providers: Set<Id>,
    deferred: Vec<Deferred>,
}

struct Deferred {
    place: Vaddr,
    width: Width,
    addend: usize,
    provider: Arc<Object>,
    resolver: usize,
    is_irelative: bool,
}

impl<'a> Linker<'a> {
    /// `uniques` gathers the objects whose unique symbols the open has begun to use.
    pub fn link(
        &'a self,
        object: &'a Arc<Object>,
        uniques: &mut Vec<&'a Arc<Object>>,
    ) -> Result<Linked> {
        let linked = self.observer.phase(Phase::Link, object.label(), |count| {
            object.image.rebase_dynamic_section()?;
            object
                .image
                .relocate(object.dynamic.has_text_relocations(), |writer| {
                    let resolver = Resolver::new(self, object, core::mem::take(uniques));
                    let mut relocator = Relocator {
                        linker: self,
                        object,
                        writer,
                        resolver,
                        deferred: Vec::new(),
                    };
                    let lazy_got = object
                        .dynamic
                        .plt_got
                        .filter(|_| !object.late_edges.is_empty());
                    *count = object
                        .relocations
                        .feed(&mut relocator, lazy_got.is_none())?;
                    if let Some(got) = lazy_got {
                        relocator.prepare_lazy_plt(got)?;
                    }
                    let Relocator {
                        mut resolver,
                        deferred,
                        ..
                    } = relocator;
                    *uniques = core::mem::take(&mut resolver.uniques);
                    resolver.check()?;
                    Ok(Linked {
                        object: object.clone(),
                        providers: resolver.providers,
                        deferred,
                    })
                })
        });
        linked.map_err(|error| error.in_object(object.label()))
    }
}

impl Linked {
    pub fn needs_resolvers(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Runs the ifunc resolvers, makes RELRO read-only and gives threads their initial TLS.
    pub fn finish(&self) -> Result<()> {
        let object = &self.object;
        // A resolver of the object's own may call an imported ifunc, so those come first.
        for last in [false, true] {
            let mut in_text = Vec::new();
            for item in self
                .deferred
                .iter()
                .filter(|item| item.is_irelative == last)
            {
                let target = item.provider.image.call_ifunc(item.resolver);
                let target = target.unwrap_or(0).wrapping_add(item.addend);
                match object.image.layout.segment(item.place, 1) {
                    Some(segment) if segment.access.write => {
                        store(&mut object.image.writer(), item.place, item.width, target)?
                    }
                    _ => in_text.push((item, target)),
                }
            }
            // Code cannot run while it is writable, and each change of access visits every segment.
            object.image.relocate(!in_text.is_empty(), |mut writer| {
                in_text.iter().try_for_each(|&(item, target)| {
                    store(&mut writer, item.place, item.width, target)
                })
            })?;
        }
        object.image.seal()?;
        object.tls.as_deref().map_or(Ok(()), tls::Module::start)
    }
}

struct Relocator<'a> {
    linker: &'a Linker<'a>,
    object: &'a Arc<Object>,
    writer: Writer<'a>,
    resolver: Resolver<'a>,
    deferred: Vec<Deferred>,
}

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

/// The two loops that apply most relocations. Each gives the index of the first that it leaves.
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

impl<'a> Relocator<'a> {
    #[inline(never)]
    fn apply(&mut self, relocation: Relocation) -> Result<()> {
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
            Kind::Copy => Err(Error::invalid(
                "it has a copy relocation, which only an executable may have",
            )),
            Kind::TlsModule | Kind::TlsOffset | Kind::TlsStatic(_) | Kind::TlsDescriptor => {
                self.thread_local(kind, place, symbol, addend)
            }
        }
    }

    #[inline(never)]
    fn prepare_lazy_plt(&mut self, got: Vaddr) -> Result<()> {
        let object = self.object;
        store(&mut self.writer, got.plus(8), Width::Word, object.id.0)?;
        store(
            &mut self.writer,
            got.plus(16),
            Width::Word,
            (self.linker.services.lazy_entry)(),
        )?;
        for relocation in object.relocations.plt() {
            let symbol = object.symbols.get(relocation.symbol)?;
            let can_wait = arch::relocation_kind(relocation.kind) == Some(RelocationKind::JumpSlot)
                && !(symbol.binds_locally() || arch::needs_eager_binding(symbol.other()))
                && object.image.stays_writable(relocation.place);
            // The slot holds the link-time address of the code that calls the resolver.
            if can_wait {
                self.writer.rebase(relocation.place, None)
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
                let is_ready = !(self.linker.is_dry
                    || provider.is_mapped() && provider.id >= self.linker.first_new);
                match is_ready
                    .then(|| provider.image.call_ifunc(resolver))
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

    fn thread_local(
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
        sys::static_descriptor_near(self.object.image.range().start)
    }

    fn mismatch(&self, symbol: u32, fault: &str) -> Error {
        let name = self
            .object
            .symbols
            .query(symbol, Purpose::Reference)
            .map_or(&[][..], |query| query.name);
        Error::invalid(format!("symbol {symbol} ({}) {fault}", Text(name)))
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

#[inline]
fn store(writer: &mut Writer<'_>, place: Vaddr, width: Width, value: usize) -> Result<()> {
    let fits = match width {
        Width::Word => return writer.write(place, value.to_le_bytes()),
        Width::Unsigned32 => u32::try_from(value).is_ok(),
        Width::Signed32 => i32::try_from(value as isize).is_ok(),
    };
    if !fits {
        return Err(Error::invalid(format!(
            "the 32-bit relocation at {place} cannot reach its target; rebuild with -fPIC"
        )));
    }
    writer.write(place, (value as u32).to_le_bytes())
}
