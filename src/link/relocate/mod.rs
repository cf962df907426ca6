//! Applying an object's relocations. None of a new object's code runs until all have been bound.

mod apply;
mod bulk;
mod hooked;
mod thread_local;

pub use thread_local::StaticTlsMoves;

use super::resolve::Resolver;
use super::{Id, Object, Overrides, Services, Sieve};
use crate::arch::Width;
use crate::elf::Vaddr;
use crate::error::{Error, Result};
use crate::event::{Observer, Phase};
use crate::host::Lease;
use crate::image::Writer;
use crate::sorted::Set;
use crate::tls;
use alloc::{format, sync::Arc, vec::Vec};

/// What the objects of one open are linked against.
pub struct Linker<'a> {
    pub scope: Vec<&'a Arc<Object>>,
    pub sieve: Option<Sieve>,
    pub overrides: Overrides<'a>,
    pub static_tls: &'a StaticTlsMoves,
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
            object.image.prefault(object.relocations.main_table());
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
                    let (all, is_eager) = (&object.relocations, lazy_got.is_none());
                    *count = match object.config.hooks.on_relocation {
                        None => all.feed(&mut relocator, is_eager),
                        Some(_) => all.feed(&mut hooked::Hooked(&mut relocator), is_eager),
                    }?;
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

    /// Makes its reads of glibc's thread record suit musl's. `needed` are its dependencies, which
    /// come first. Even a giant is searched if it builds on one that has such reads.
    #[cfg(all(target_env = "musl", target_arch = "x86_64"))]
    pub fn adapt_thread_reads(&self, needed: impl Iterator<Item = Id>) -> Result<()> {
        use core::sync::atomic::Ordering::Relaxed;
        let object = &self.object;
        let is_inherited = super::DIRECTORY.read(|directory| {
            let used = (needed.chain(self.providers.iter())).filter_map(|id| directory.get(id));
            let is_lazy = !object.late_edges.is_empty();
            let in_reach = directory.global(object.space()).filter(|_| is_lazy);
            used.chain(in_reach)
                .any(|it| it.shares_thread_reads.load(Relaxed))
        });
        if !object.is_for_musl && (is_inherited || object.image.may_read_thread(&object.symbols)) {
            let has_reads = (object.image.adapt_thread_reads())
                .map_err(|error| error.in_object(object.label()))?;
            (object.shares_thread_reads).store(is_inherited || has_reads, Relaxed);
        }
        Ok(())
    }

    /// Runs the ifunc resolvers, makes RELRO read-only and gives threads their initial TLS.
    /// `lease_of` gives the lease on a provider that the host has opened.
    pub fn finish<'a>(&self, lease_of: &dyn Fn(Id) -> Option<&'a Lease>) -> Result<()> {
        let object = &self.object;
        // A resolver of the object's own may call an imported ifunc, so those come first.
        for last in [false, true] {
            let mut in_text = Vec::new();
            for item in self
                .deferred
                .iter()
                .filter(|item| item.is_irelative == last)
            {
                let target = item
                    .provider
                    .image
                    .call_ifunc(item.resolver, lease_of(item.provider.id));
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
