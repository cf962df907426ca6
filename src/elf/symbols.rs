//! The dynamic symbol table, and the rules for which entry answers a name.

use super::glance::is_same_name;
use super::hash::{HashTable, gnu_hash};
use super::versions::{self, Name, Version};
use super::{LE, Places, Tables, Vaddr, bad_string, entries, read, string};
use crate::error::{Error, Result};
use crate::memory::Bytes;
use crate::sync::SetOnce;
use crate::{arch, limits};
use alloc::{format, vec::Vec};
use core::ffi::CStr;
use object::{LittleEndian, elf};

type Entry = elf::Sym64<LittleEndian>;

const UNSORTED_VERSIONS: usize = 256;

#[derive(Clone, Copy)]
pub struct Symbol<'a>(&'a Entry);

impl Symbol<'_> {
    /// A link-time address, or for TLS an offset in the block.
    pub fn value(self) -> Vaddr {
        Vaddr(self.0.st_value.get(LE) as usize)
    }

    pub fn size(self) -> usize {
        self.0.st_size.get(LE) as usize
    }

    pub fn kind(self) -> elf::SymbolType {
        self.0.st_type()
    }

    pub fn binding(self) -> elf::SymbolBind {
        self.0.st_bind()
    }

    pub fn other(self) -> elf::SymbolOther {
        self.0.st_other
    }

    pub fn is_defined(self) -> bool {
        self.0.st_shndx.get(LE) != elf::SHN_UNDEF
    }

    pub fn is_absolute(self) -> bool {
        self.0.st_shndx.get(LE) == elf::SHN_ABS
    }

    /// Whether a reference to it always means this file's own definition.
    pub fn binds_locally(self) -> bool {
        self.binding() == elf::STB_LOCAL
            || (self.is_defined() && self.0.st_visibility() != elf::STV_DEFAULT)
    }

    /// Whether it is defined, and its address is just the bias plus its value.
    #[inline]
    pub fn is_plain(self) -> bool {
        // Functions, objects and weak symbols are mixed, so the tests share one branch.
        self.is_defined()
            & !self.is_absolute()
            & (self.kind().0 <= elf::STT_FUNC.0)
            & (self.binding() != elf::STB_GNU_UNIQUE)
    }

    /// Whether it is [plain](Self::is_plain) and exported in the ordinary way.
    #[inline(always)]
    pub(super) fn is_usual_export(self) -> bool {
        // One bit for each `st_info`: global or weak, and of no type, an object or a function.
        const USUAL: u64 = 0b111 << 16 | 0b111 << 32;
        let info = u32::from(self.binding().0) << 4 | u32::from(self.kind().0);
        USUAL.checked_shr(info).is_some_and(|bits| bits & 1 != 0)
            && (1..elf::SHN_ABS.0).contains(&self.0.st_shndx.get(LE).0)
            && self.value().0 != 0
            && self.0.st_visibility() == elf::STV_DEFAULT
    }

    /// Where the entry itself is, for `dladdr1`.
    pub fn entry_address(self) -> usize {
        core::ptr::from_ref(self.0) as usize
    }

    #[inline]
    pub fn is_exported(self, purpose: Purpose) -> bool {
        use elf::{STT_COMMON, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, STT_TLS};
        // An undefined function with a value is an executable's PLT entry, which stands for the
        // function's address everywhere but must not be what a call binds to.
        let has_place = match self.is_defined() {
            true => self.value().0 != 0 || self.is_absolute() || self.kind() == STT_TLS,
            false => self.value().0 != 0 && purpose != Purpose::Call,
        };
        has_place
            && matches!(
                self.kind(),
                STT_NOTYPE | STT_OBJECT | STT_FUNC | STT_COMMON | STT_TLS | STT_GNU_IFUNC
            )
            && matches!(
                self.binding(),
                elf::STB_GLOBAL | elf::STB_WEAK | elf::STB_GNU_UNIQUE
            )
            && matches!(
                self.0.st_visibility(),
                elf::STV_DEFAULT | elf::STV_PROTECTED
            )
    }
}

/// Who asks for a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A PLT slot.
    Call,
    /// Any other relocation.
    Reference,
    /// `sym`, `dlsym` or `dlvsym`.
    Lookup,
}

pub struct Query<'a> {
    pub name: &'a [u8],
    pub hash: u32,
    pub version: Option<&'a [u8]>,
    pub purpose: Purpose,
    /// The asker was built for musl, so it wants none of the libc bridge's adapters.
    #[allow(dead_code, reason = "only a static host has the bridge")]
    pub is_from_musl: bool,
    /// Without a version, it means the default one.
    pub wants_default: bool,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(name: &'a [u8], version: Option<&'a [u8]>, purpose: Purpose) -> Self {
        Self {
            name,
            hash: gnu_hash(name),
            version,
            purpose,
            is_from_musl: false,
            wants_default: matches!(purpose, Purpose::Lookup),
        }
    }
}

/// How well a definition's version suits a query.
enum Fit {
    Exact,
    /// The default version, taken if nothing fits exactly.
    Default,
    No,
}

/// A version that a dependency must define.
pub struct Need<'a> {
    pub file: &'a [u8],
    pub version: &'a [u8],
}

#[derive(Default)]
pub struct Symbols {
    pub hash: HashTable,
    table: Bytes,
    strings: Bytes,
    version_indices: Bytes,
    versions: Vec<Version>,
    wants_default_versions: bool,
    /// The versions that it defines, by name, if there are many.
    sorted_versions: SetOnce<Vec<Name>>,
}

impl Symbols {
    pub fn parse(places: &Places, strings: Bytes, tables: &impl Tables) -> Result<Self> {
        let optional = |address: Option<Vaddr>, field| {
            address.map_or(Ok(Bytes::default()), |at| tables.open_ended(at, field))
        };
        Ok(Self {
            hash: HashTable::parse(places, tables)?,
            table: optional(places.symbols, "DT_SYMTAB")?,
            version_indices: optional(places.version_symbols, "DT_VERSYM")?,
            versions: versions::parse(places, &strings, tables)?,
            wants_default_versions: places.wants_default_versions,
            strings,
            sorted_versions: SetOnce::new(),
        })
    }

    /// A copy that needs the module's memory no more.
    pub fn detach(&self) -> Self {
        let count = self.hash.indices().end as usize;
        Self {
            hash: self.hash.detach(),
            table: self.table.copy(count * size_of::<Entry>()),
            strings: self.strings.copy(usize::MAX),
            version_indices: self.version_indices.copy(2 * count),
            versions: self.versions.clone(),
            wants_default_versions: self.wants_default_versions,
            sorted_versions: SetOnce::new(),
        }
    }

    /// Whether two [detached](Self::detach) tables hold the same symbols.
    pub fn equals(&self, other: &Self) -> bool {
        *self.table == *other.table && *self.strings == *other.strings
    }

    #[inline]
    pub fn entry(&self, index: u32) -> Option<Symbol<'_>> {
        let start = index as usize * size_of::<Entry>();
        read(self.table.get(start..start + size_of::<Entry>())?, 0).map(Symbol)
    }

    /// Gives a symbol with the hash that the GNU table keeps for it, whose low bit means nothing.
    #[inline(always)]
    pub fn hashed<'a>(&'a self) -> Option<impl Fn(u32) -> Option<(Symbol<'a>, u32)> + Copy> {
        let (first, hashes) = self.hash.stored_hashes()?;
        let table = entries(&self.table).get(first as usize..)?;
        let table = &table[..table.len().min(hashes.len())];
        Some(move |index: u32| {
            let index = (index as usize).wrapping_sub(first as usize);
            Some((Symbol(table.get(index)?), u32::from_le_bytes(hashes[index])))
        })
    }

    /// The large tables that lookups read at random: the hash table's buckets, the symbols, as far
    /// as their number is known without a search, and their names.
    pub fn tables(&self) -> [&[u8]; 3] {
        let to_names = (self.strings.as_ptr() as usize).wrapping_sub(self.table.as_ptr() as usize);
        let symbols = self.table.get(..to_names).unwrap_or(&[]);
        [self.hash.buckets(), symbols, &self.strings]
    }

    /// Gives a hint that a symbol is about to be read.
    #[inline(always)]
    pub fn prefetcher(&self) -> impl Fn(u32) + use<> {
        let table = self.table.as_ptr() as usize;
        move |index| arch::prefetch(table + index as usize * size_of::<Entry>())
    }

    /// Hints that a symbol's name is about to be read.
    #[inline(always)]
    pub fn prefetch_name(&self, index: u32) {
        if let Some(Symbol(entry)) = self.entry(index) {
            arch::prefetch(self.strings.as_ptr() as usize + entry.st_name.get(LE) as usize);
        }
    }

    /// The symbol that a relocation names.
    #[inline]
    pub fn get(&self, index: u32) -> Result<Symbol<'_>> {
        self.entry(index).ok_or_else(|| {
            Error::invalid(format!(
                "r_info names symbol {index}, which is outside DT_SYMTAB"
            ))
        })
    }

    #[inline]
    pub fn name(&self, symbol: Symbol<'_>) -> Option<&[u8]> {
        string(
            &self.strings,
            symbol.0.st_name.get(LE) as usize,
            limits::NAME_LENGTH,
        )
    }

    /// As [`name`](Self::name), for a pass over all symbols. It gives up once they have repeated
    /// the string table several times, so that the pass costs no more than the file's size.
    pub fn names<'a>(&'a self) -> impl FnMut(Symbol<'_>) -> Option<&'a [u8]> {
        let mut left = limits::STRING_TABLE_REPEATS * self.strings.len();
        move |symbol| {
            let name = self.name(symbol)?;
            left = left.checked_sub(name.len())?;
            Some(name)
        }
    }

    /// That many bytes of its name, if a NUL follows them.
    #[inline(always)]
    fn name_of_length(&self, symbol: Symbol<'_>, length: usize) -> Option<&[u8]> {
        let start = symbol.0.st_name.get(LE) as usize;
        self.strings.get(start..=start + length)?.strip_suffix(&[0])
    }

    #[inline(always)]
    pub(super) fn is_named(&self, symbol: Symbol<'_>, name: &[u8]) -> bool {
        (self.name_of_length(symbol, name.len())).is_some_and(|own| is_same_name(own, name))
    }

    pub fn c_name(&self, symbol: Symbol<'_>) -> Option<&CStr> {
        CStr::from_bytes_until_nul(self.strings.get(symbol.0.st_name.get(LE) as usize..)?).ok()
    }

    /// What a relocation against symbol `index` asks for.
    #[inline]
    pub fn query(&self, index: u32, purpose: Purpose) -> Result<Query<'_>> {
        let name = self
            .name(self.get(index)?)
            .ok_or_else(|| bad_string("st_name", limits::NAME_LENGTH))?;
        let mut query = Query::new(name, self.version_of(index), purpose);
        query.wants_default |= self.wants_default_versions;
        Ok(query)
    }

    #[inline]
    pub fn version_of(&self, index: u32) -> Option<&[u8]> {
        self.version_name(self.version_index(index)?)
    }

    #[inline]
    fn version_index(&self, index: u32) -> Option<elf::VersymIndex> {
        let entry = self.version_indices.as_chunks().0.get(index as usize)?;
        Some(elf::VersymIndex(u16::from_le_bytes(*entry)))
    }

    #[inline]
    fn version_name(&self, index: elf::VersymIndex) -> Option<&[u8]> {
        let version = self.versions.get(usize::from(index.index().0))?;
        version.name.get(&self.strings)
    }

    /// The definition that answers `query`.
    #[inline]
    pub fn find(&self, query: &Query<'_>) -> Option<Symbol<'_>> {
        if self.hash.may_hold(query.hash) {
            self.search(query)
        } else {
            None
        }
    }

    fn search(&self, query: &Query<'_>) -> Option<Symbol<'_>> {
        let (mut default, mut compared) = (None, 0);
        let exact = self.hash.search(
            query.name,
            query.hash,
            #[inline(always)]
            |index| {
                let symbol = self
                    .entry(index)
                    .filter(|symbol| symbol.is_exported(query.purpose))?;
                let name = (self.name_of_length(symbol, query.name.len()))
                    .filter(|_| compared <= limits::COMPARED_BYTES)?;
                compared += name.len() + query.version.map_or(0, <[u8]>::len);
                if !is_same_name(name, query.name) {
                    return None;
                }
                match self.fit(index, query) {
                    Fit::Exact => return Some(symbol),
                    Fit::Default => default = default.or(Some(symbol)),
                    Fit::No => {}
                }
                None
            },
        );
        exact.or(default)
    }

    #[inline(always)]
    fn fit(&self, index: u32, query: &Query<'_>) -> Fit {
        let Some(version) = self.version_index(index) else {
            return Fit::Exact;
        };
        let is_lookup = query.purpose == Purpose::Lookup;
        match (query.version, version.index().0) {
            (Some(wanted), _) => match self.version_name(version) {
                Some(name) if name.len() == wanted.len() && is_same_name(name, wanted) => {
                    Fit::Exact
                }
                // An unversioned interposer, such as a program's own `malloc`, serves any import.
                None if !is_lookup && !version.is_hidden() => Fit::Exact,
                _ => Fit::No,
            },
            (None, 0 | 1) => Fit::Exact,
            // An importer that is older than all versions gets the first.
            (None, 2) if !query.wants_default => Fit::Exact,
            (None, _) if version.is_hidden() => Fit::No,
            (None, _) => Fit::Default,
        }
    }

    /// Whether the module holds an unwinder that others can use.
    pub fn defines_unwinder(&self) -> bool {
        let query = Query::new(b"_Unwind_RaiseException", None, Purpose::Call);
        self.find(&query).is_some()
    }

    /// Every symbol that a lookup can reach.
    pub fn exports(&self) -> impl Iterator<Item = (u32, Symbol<'_>)> {
        let all = self
            .hash
            .indices()
            .map_while(|index| Some((index, self.entry(index)?)));
        all.filter(|(_, symbol)| symbol.is_exported(Purpose::Lookup))
    }

    /// Gives `visit` the GNU hash of every name that a search can find, but for its low bit.
    /// `None` if it could not read them all.
    #[inline]
    pub fn for_each_hash(&self, mut visit: impl FnMut(u32)) -> Option<()> {
        if let Some((_, hashes)) = self.hash.stored_hashes() {
            let hashes = hashes.iter().take(self.hash.indices().len());
            hashes.for_each(|&hash| visit(u32::from_le_bytes(hash)));
            return Some(());
        }
        let mut name = self.names();
        self.exports()
            .try_for_each(|(_, symbol)| name(symbol).map(gnu_hash).map(&mut visit))
    }

    /// Whether a lookup without a version passes over symbol `index`: its version has the hidden
    /// bit, and is not the local or the base one.
    #[inline]
    pub fn is_hidden_version(&self, index: u32) -> bool {
        self.version_index(index)
            .is_some_and(|version| version.0 > 0x8001)
    }

    /// The versions that dependencies must define.
    pub fn needs(&self) -> impl Iterator<Item = Need<'_>> {
        self.versions
            .iter()
            .filter(|version| !version.is_weak)
            .filter_map(|version| {
                Some(Need {
                    file: version.file.get(&self.strings)?,
                    version: version.name.get(&self.strings)?,
                })
            })
    }

    /// Whether a need for `version` is met. A file that defines no versions meets every need.
    pub fn offers(&self, version: &[u8]) -> bool {
        let name = |own: &Name| own.get(&self.strings);
        let defined = self
            .versions
            .iter()
            .filter(|own| own.file.get(&self.strings).is_none());
        let defined = defined
            .map(|own| own.name)
            .filter(|own| name(own).is_some());
        // Trying each need against each definition suits the few that real libraries have.
        if self.versions.len() <= UNSORTED_VERSIONS {
            let mut defined = defined.peekable();
            return defined.peek().is_none() || defined.any(|own| name(&own) == Some(version));
        }
        self.sorted_versions.set_with(|| {
            let mut sorted: Vec<_> = defined.collect();
            sorted.sort_unstable_by_key(name);
            Some(sorted)
        });
        self.sorted_versions.get().is_none_or(|sorted| {
            sorted.is_empty() || sorted.binary_search_by_key(&Some(version), name).is_ok()
        })
    }
}
