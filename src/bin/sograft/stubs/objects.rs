//! The archive's object files: one for each symbol, so that a linker takes only those in use and
//! a program may define any of them itself, and one with the code that they share.

use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolId};
use object::write::{SymbolScope, SymbolSection};
use object::{BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind};

use super::archive::Member;
use super::cpu::{Code, Cpu, Target};
use super::interface::{Interface, Offer};
use crate::file::Parsed;
use crate::text::Text;

const WORD: usize = 8;

pub fn write(interface: &Interface, name: &str) -> Parsed<Vec<Member>> {
    let identifier = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let shared = Shared {
        interface,
        open: format!("sograft_stubs_{identifier}_open"),
        bind: format!("sograft_stubs_{identifier}_bind"),
    };
    let members = interface.symbols.iter().map(|(name, offer)| {
        let mut builder = Builder::new(&shared);
        match offer {
            Offer::Function(version) => builder.stub(name, version.as_ref())?,
            Offer::SpecialFunction => builder.refusal(name, SymbolKind::Text)?,
            Offer::Variable => builder.refusal(name, SymbolKind::Data)?,
            Offer::ThreadLocal => builder.refusal(name, SymbolKind::Tls)?,
        }
        builder.finish()
    });

    let mut builder = Builder::new(&shared);
    builder.function(shared.open.as_bytes(), interface.cpu.open)?;
    builder.function(shared.bind.as_bytes(), interface.cpu.bind)?;
    members.chain([builder.finish()]).collect()
}

/// What all of a library's objects have in common.
struct Shared<'a> {
    interface: &'a Interface,
    open: String,
    bind: String,
}

/// One object file in the making.
struct Builder<'a> {
    shared: &'a Shared<'a>,
    cpu: &'static Cpu,
    object: Object<'static>,
    defined: Vec<Vec<u8>>,
}

impl<'a> Builder<'a> {
    fn new(shared: &'a Shared<'a>) -> Self {
        let cpu = shared.interface.cpu;
        let mut object = Object::new(BinaryFormat::Elf, cpu.architecture, Endianness::Little);
        object.add_elf_gnu_property_u32(cpu.protection.0, cpu.protection.1);
        // Without this section, a linker gives the program an executable stack.
        object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Metadata);
        Builder {
            shared,
            cpu,
            object,
            defined: Vec::new(),
        }
    }

    fn stub(&mut self, name: &Text, version: Option<&Text>) -> Parsed<()> {
        let look_up = if version.is_some() { "dlvsym" } else { "dlsym" };
        let record = [
            Some(self.import(self.shared.bind.as_bytes())),
            Some(self.string(name.as_bytes())),
            version.map(|version| self.string(version.as_bytes())),
            Some(self.import(look_up.as_bytes())),
        ];
        self.pointers(StandardSection::Data, &record)?;
        self.function(name.as_bytes(), self.cpu.stub)
    }

    /// Defines `name` so that a link that uses it fails. It refers to a symbol that nothing
    /// defines, whose name is the explanation: every linker prints that.
    fn refusal(&mut self, name: &Text, kind: SymbolKind) -> Parsed<()> {
        let (section, nature) = match kind {
            SymbolKind::Text => (StandardSection::Data, "has a special calling convention in"),
            SymbolKind::Tls => (StandardSection::Tls, "is a thread-local variable of"),
            _ => (StandardSection::Data, "is a variable of"),
        };
        let library = &self.shared.interface.needed_as;
        let message =
            format!("{name} {nature} {library}, so it has no stub; look it up with dlsym");
        let explanation = self.import(message.as_bytes());
        let section = self.pointers(section, &[Some(explanation)])?;
        self.define(name.as_bytes(), kind, section, 0, WORD);
        Ok(())
    }

    /// Fills a section with the addresses of `targets`.
    fn pointers(
        &mut self,
        section: StandardSection,
        targets: &[Option<Place>],
    ) -> Parsed<SectionId> {
        let section = self.object.section_id(section);
        let zeros = vec![0; targets.len() * WORD];
        self.object.set_section_data(section, zeros, WORD as u64);
        for (index, target) in targets.iter().enumerate() {
            if let Some(target) = target {
                let relocation = target.at((index * WORD) as u64, self.cpu.pointer, 0);
                self.object.add_relocation(section, relocation)?;
            }
        }
        Ok(section)
    }

    fn function(&mut self, name: &[u8], code: &[Code]) -> Parsed<()> {
        let text = self.object.section_id(StandardSection::Text);
        let start = self.object.append_section_data(text, &[], 16);
        let mut bytes = Vec::new();
        for piece in code {
            match *piece {
                Code::Bytes(more) => bytes.extend(more),
                Code::Word(word) => bytes.extend(word.to_le_bytes()),
                Code::Refer(target, r_type, addend) => {
                    let offset = start + bytes.len() as u64 - 4;
                    let relocation = self.place_of(target).at(offset, r_type, addend);
                    self.object.add_relocation(text, relocation)?;
                }
            }
        }
        self.object.append_section_data(text, &bytes, 1);
        self.define(name, SymbolKind::Text, text, start, bytes.len());
        Ok(())
    }

    fn place_of(&mut self, target: Target) -> Place {
        match target {
            Target::Record => {
                let data = self.object.section_id(StandardSection::Data);
                Place(self.object.section_symbol(data), 0)
            }
            Target::Library => self.string(self.shared.interface.needed_as.as_bytes()),
            Target::Complaint => self.string(b"cannot call %s: %s\n"),
            Target::Open => self.import(self.shared.open.as_bytes()),
            Target::Libc(name) => self.import(name.as_bytes()),
        }
    }

    fn string(&mut self, text: &[u8]) -> Place {
        let section = self.object.section_id(StandardSection::ReadOnlyData);
        let offset = (self.object).append_section_data(section, &[text, b"\0"].concat(), 1);
        Place(self.object.section_symbol(section), offset as i64)
    }

    /// A symbol by its name: this object's, if it has one already.
    fn import(&mut self, name: &[u8]) -> Place {
        let symbol = self.object.symbol_id(name).unwrap_or_else(|| {
            self.object.add_symbol(Symbol {
                name: name.to_vec(),
                value: 0,
                size: 0,
                kind: SymbolKind::Unknown,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            })
        });
        Place(symbol, 0)
    }

    /// The symbol is hidden, or `-rdynamic` would bind the library's own calls to its stubs.
    fn define(&mut self, name: &[u8], kind: SymbolKind, section: SectionId, at: u64, size: usize) {
        self.defined.push(name.to_vec());
        self.object.add_symbol(Symbol {
            name: name.to_vec(),
            value: at,
            size: size as u64,
            kind,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }

    fn finish(self) -> Parsed<Member> {
        Ok(Member {
            contents: self.object.write().map_err(|error| error.to_string())?,
            symbols: self.defined,
        })
    }
}

/// A symbol, and an offset from it.
struct Place(SymbolId, i64);

impl Place {
    fn at(&self, offset: u64, r_type: object::elf::RelocationType, addend: i64) -> Relocation {
        Relocation {
            offset,
            symbol: self.0,
            addend: self.1 + addend,
            flags: RelocationFlags::Elf { r_type },
        }
    }
}
