//! Immutable views of an image's tables.

use super::Image;
use crate::elf::{Dynamic, Relocations, Span, Symbols, Tables, Vaddr};
use crate::error::Result;
use crate::host;
use crate::memory::Bytes;
use alloc::{sync::Arc, vec::Vec};
use core::cell::RefCell;

/// A table in a segment that relocation may write is served from a copy of that segment,
/// so that no write can change what has been checked.
struct Views<'a> {
    image: &'a Image,
    writes_text: bool,
    copies: RefCell<Vec<(Vaddr, Bytes)>>,
}

impl Tables for Views<'_> {
    fn rest_of_segment(&self, address: Vaddr) -> Result<Option<Bytes>> {
        let image = self.image;
        let Some(segment) = image
            .layout
            .segment(address, 0)
            .filter(|segment| segment.access.read)
        else {
            return Ok(None);
        };
        let contents = segment.contents();
        let owner = image
            .mapping()
            .cloned()
            .map(|mapping| mapping as Arc<dyn Send + Sync>);
        let whole = if owner.is_some() && (segment.access.write || self.writes_text) {
            let mut copies = self.copies.borrow_mut();
            match copies.iter().find(|copy| copy.0 == contents.start) {
                Some((_, copy)) => copy.clone(),
                None => {
                    let copy = Bytes::from(image.read(contents, "PT_LOAD")?);
                    copies.push((contents.start, copy.clone()));
                    copy
                }
            }
        } else {
            // SAFETY: the segment is readable, and either never written, or it belongs to the
            // host, whose tables have stopped changing.
            unsafe { Bytes::new(image.address(contents.start), contents.size, owner) }
        };
        Ok(whole.skip(address.0 - contents.start.0))
    }
}

/// An image with its tables.
pub struct Parsed {
    pub image: Image,
    pub dynamic: Dynamic,
    pub symbols: Symbols,
    pub relocations: Relocations,
}

impl Parsed {
    /// The tables of one of our own images, or of an empty one.
    pub fn new(image: Image) -> Result<Self> {
        assert!(image.stays(None));
        // SAFETY: the views keep our own memory alive, and the host's stays.
        unsafe { image.parse() }
    }

    /// The tables of one of the host's modules. Those of one that may be unloaded are copied, so
    /// that a lookup never reads memory that can go away.
    pub fn of_host(module: &host::Module<'_>) -> Result<Self> {
        // SAFETY: it is loaded now, and no view is left of a module that may go.
        let mut parsed = unsafe { Image::adopt(module).parse() }?;
        if module.identity.may_unload() {
            parsed.dynamic.detach();
            parsed.symbols = parsed.symbols.detach();
            let may_be_patched =
                parsed.symbols.defines_unwinder() || lists_modules(&parsed.symbols);
            parsed.relocations = match may_be_patched {
                true => parsed.relocations.detach_imports(),
                false => Relocations::default(),
            };
        }
        Ok(parsed)
    }
}

/// Whether a module asks its loader which modules there are.
pub fn lists_modules(symbols: &Symbols) -> bool {
    let all = (1..symbols.hash.indices().end).map_while(|index| symbols.entry(index));
    let mut imports = all.filter(|symbol| !symbol.is_defined());
    imports.any(|symbol| {
        matches!(
            symbols.name(symbol),
            Some(b"dl_iterate_phdr" | b"_dl_find_object")
        )
    })
}

impl Image {
    /// Reads the dynamic section and the tables that it names.
    ///
    /// # Safety
    /// A module of the host must stay loaded while the result is used.
    unsafe fn parse(self) -> Result<Parsed> {
        let section = self.dynamic_section()?;
        // ld.so has turned some of a host module's values into run-time addresses.
        let range = if self.mapping().is_none() {
            self.range()
        } else {
            0..0
        };
        let address = |value: usize| {
            if range.contains(&value) {
                self.vaddr(value)
            } else {
                Vaddr(value)
            }
        };
        let (mut dynamic, places) = Dynamic::parse(&section, address)?;
        let views = Views {
            image: &self,
            writes_text: dynamic.has_text_relocations(),
            copies: RefCell::default(),
        };
        let strings = views.table(places.strings, "DT_STRTAB")?;
        dynamic.read_names(&section, &strings)?;
        let (symbols, relocations) = (
            Symbols::parse(&places, strings, &views)?,
            Relocations::parse(&places, &self.layout, &views)?,
        );
        drop(views);
        Ok(Parsed {
            image: self,
            dynamic,
            symbols,
            relocations,
        })
    }

    /// A copy, unless it is the host's and so has stopped changing.
    fn dynamic_section(&self) -> Result<Bytes> {
        let span = self.layout.dynamic.unwrap_or_default();
        let span = Span {
            size: span.size.min(Dynamic::MAX_SIZE),
            ..span
        };
        match self.readable(span).filter(|_| self.mapping().is_none()) {
            // SAFETY: it is readable, and the view ends with the parsing.
            Some(start) => Ok(unsafe { Bytes::new(start as usize, span.size, None) }),
            None => self.read(span, "PT_DYNAMIC").map(Bytes::from),
        }
    }

    /// Turns the addresses in a writable dynamic section into run-time ones, as glibc does.
    pub fn rebase_dynamic_section(&self) -> Result<()> {
        if !crate::arch::REBASES_DYNAMIC_SECTION {
            return Ok(());
        }
        let mut writer = self.writer();
        let (section, span) = (
            self.dynamic_section()?,
            self.layout.dynamic.unwrap_or_default(),
        );
        if self
            .layout
            .segment(span.start, section.len())
            .is_some_and(|segment| segment.access.write)
        {
            Dynamic::rebased_values(&section)
                .try_for_each(|offset| writer.rebase(span.start.plus(offset), None))?;
        }
        Ok(())
    }
}
