//! Applying the relocations whose values are known, and passing the others on to the loader.

use super::got::Slots;
use super::layout::Layout;
use super::model::{Class, Object, Place, Section, Symbol};
use super::rule::{Base, Field, Relocation, Rule, Slot, Target};
use crate::arch;
use crate::error::{Error, ErrorKind, Result, Text};
use alloc::{format, vec::Vec};
use object::elf::RelocationType;

/// The sections' contents, each at its address.
pub struct Image {
    pub bytes: Vec<u8>,
    /// The entries of `DT_RELA`, as `r_info`, `r_offset` and `r_addend`.
    pub relocations: Vec<[u64; 3]>,
    pub has_text_relocations: bool,
}

struct Relocator<'a> {
    object: &'a Object<'a>,
    layout: &'a Layout,
    image: Image,
}

/// What is wrong with a reference to a symbol.
type Outcome<T = ()> = Result<T, &'static str>;

const NOT_PIC: &str = "is not position-independent; rebuild it with -fPIC";

pub fn image(object: &Object<'_>, layout: &Layout, slots: &Slots) -> Result<Image> {
    let (mut bytes, size) = (Vec::new(), layout.of(Class::Data).end);
    bytes.try_reserve_exact(size).map_err(|_| {
        let cause = format!("out of memory for its sections ({size} bytes)");
        Error::new(ErrorKind::System, cause)
    })?;
    bytes.resize(size, 0);
    for section in object.sections.iter().filter(|it| !it.contents.is_empty()) {
        bytes[section.address..][..section.contents.len()].copy_from_slice(&section.contents);
    }
    let image = Image {
        bytes,
        relocations: Vec::new(),
        has_text_relocations: false,
    };
    let mut this = Relocator {
        object,
        layout,
        image,
    };
    for section in &object.sections {
        for relocation in &section.relocations {
            (this.apply(section, relocation))
                .map_err(|fault| this.error(relocation.symbol, fault))?;
        }
    }
    for (&(symbol, slot, addend), offset) in slots {
        let place = object.sections[object.got].address + offset;
        (this.fill_slot(place, slot, &object.symbols[symbol], addend))
            .map_err(|fault| this.error(symbol, fault))?;
    }
    // The loader is fastest with the relative ones first, and each symbol's together.
    let relative = u64::from(arch::RELATIVE.0);
    (this.image.relocations).sort_by_key(|entry| (entry[0] != relative, entry[0]));
    Ok(this.image)
}

impl Relocator<'_> {
    fn error(&self, symbol: usize, fault: &str) -> Error {
        let symbol = &self.object.symbols[symbol];
        let name = match symbol.place {
            Place::In(section, _) if symbol.name.is_empty() => self.object.sections[section].name,
            _ => symbol.name,
        };
        Error::invalid(format!("a reference to `{}` {fault}", Text(name)))
    }

    fn address(&self, symbol: &Symbol<'_>) -> Outcome<i64> {
        let address = self.object.address(symbol.place);
        address.map(|it| it as i64).ok_or(match symbol.place {
            Place::Undefined | Place::Absolute(_) => NOT_PIC,
            Place::Dropped => "leads into a section that is not loaded",
            _ => "is an ordinary one, and the symbol is thread-local",
        })
    }

    fn block_offset(&self, symbol: &Symbol<'_>) -> Outcome<i64> {
        let offset = self.layout.tls_offset(self.object, symbol.place);
        (offset.map(|it| it as i64)).ok_or("needs it to be a thread-local variable of this file")
    }

    fn apply(&mut self, section: &Section<'_>, relocation: &Relocation) -> Outcome {
        let (object, Rule(target, base, field)) = (self.object, relocation.rule);
        let (symbol, addend) = (&object.symbols[relocation.symbol], relocation.addend);
        let (place, types) = (section.address + relocation.offset, &object.cpu.dynamic);
        let left_to_loader = self.image.relocations.len();
        match (target, base, field, symbol.place) {
            (Target::Symbol, Base::Zero, Field::Word, _) => {
                self.pointer(place, types.word, symbol, addend)?
            }
            (Target::ThreadOffset, _, Field::Word, _) => {
                self.variable(place, types.thread_offset, symbol, addend)?
            }
            (Target::ThreadOffset, ..) => {
                let kind = types.thread_offset_32.ok_or(NOT_PIC)?;
                self.variable(place, kind, symbol, addend)?
            }
            (Target::Size, .., Place::Undefined) => return Err("needs the size of an import"),
            (Target::Size, ..) => self.store(place, relocation, symbol.size as i64)?,
            (Target::BlockOffset, ..) => {
                self.store(place, relocation, self.block_offset(symbol)?)?
            }
            (_, Base::Zero, _, Place::Absolute(value)) => {
                self.store(place, relocation, value as i64)?
            }
            (_, Base::Zero, ..) => return Err(NOT_PIC),
            _ => self.store(place, relocation, self.address(symbol)?)?,
        }
        self.image.has_text_relocations |=
            self.image.relocations.len() > left_to_loader && !section.class.is_writable();
        Ok(())
    }

    fn store(&mut self, place: usize, relocation: &Relocation, target: i64) -> Outcome {
        let Rule(_, base, field) = relocation.rule;
        let target = target.wrapping_add(relocation.addend);
        let got = self.object.sections[self.object.got].address as i64;
        let page = |address: i64| address & !0xfff;
        let value = match base {
            Base::Zero => target,
            Base::Place => target.wrapping_sub(place as i64),
            Base::Got => target.wrapping_sub(got),
            Base::Page => page(target).wrapping_sub(page(place as i64)),
            Base::OwnPage => target - page(target),
            Base::GotPage => target.wrapping_sub(page(got)),
        };
        (field.store(&mut self.image.bytes[place..], value))
            .ok_or("is misaligned or cannot reach that far")
    }

    fn store_word(&mut self, place: usize, value: i64) {
        self.image.bytes[place..][..8].copy_from_slice(&value.to_le_bytes());
    }

    fn pass_on(&mut self, place: usize, kind: RelocationType, symbol: u32, addend: i64) {
        let info = u64::from(symbol) << 32 | u64::from(kind.0);
        (self.image.relocations).push([info, place as u64, addend as u64]);
    }

    /// A word that holds an address. `kind` is used if the loader chooses the definition.
    fn pointer(
        &mut self,
        place: usize,
        kind: RelocationType,
        symbol: &Symbol<'_>,
        addend: i64,
    ) -> Outcome {
        if symbol.is_preemptible() {
            self.pass_on(place, kind, symbol.dynamic_index, addend);
        } else if let Place::Absolute(value) = symbol.place {
            self.store_word(place, addend.wrapping_add(value as i64));
        } else {
            let kind = match symbol.is_ifunc() {
                true => self.object.cpu.dynamic.irelative,
                false => arch::RELATIVE,
            };
            self.pass_on(place, kind, 0, self.address(symbol)?.wrapping_add(addend));
        }
        Ok(())
    }

    /// A relocation for a thread-local variable. Symbol 0 stands for the library's own block.
    fn variable(
        &mut self,
        place: usize,
        kind: RelocationType,
        symbol: &Symbol<'_>,
        addend: i64,
    ) -> Outcome {
        let (index, offset) = match symbol.is_preemptible() {
            true => (symbol.dynamic_index, 0),
            false => (0, self.block_offset(symbol)?),
        };
        self.pass_on(place, kind, index, offset.wrapping_add(addend));
        Ok(())
    }

    fn fill_slot(&mut self, place: usize, slot: Slot, symbol: &Symbol<'_>, addend: i64) -> Outcome {
        let types = &self.object.cpu.dynamic;
        match slot {
            Slot::Address => self.pointer(place, types.word, symbol, addend),
            Slot::Call => self.pointer(place, types.jump_slot, symbol, addend),
            Slot::ThreadOffset => self.variable(place, types.thread_offset, symbol, addend),
            Slot::Descriptor => self.variable(place, types.descriptor, symbol, addend),
            Slot::TlsIndex => {
                self.variable(place, types.tls_module, symbol, 0)?;
                self.variable(place + 8, types.block_offset, symbol, addend)
            }
            Slot::TlsBlock => {
                let block = Symbol::local(Place::TlsBlock);
                self.variable(place, types.tls_module, &block, 0)
            }
        }
    }
}
