//! One hash table over adapters, host symbols and aliases, built at compile time.

#![forbid(unsafe_code)]

use super::export::{Adapter, Address};
use super::table::{ADDRESSES, ALIASES, HOST, OPTIONAL};
use super::version::{Audience, Request};
use super::{ADAPTERS, releases};
use core::ffi::CStr;
use sograft_bridge_tables::parts::{MATH, RESOLVER};

/// Which of glibc's libraries has a name. Only libc is in every library's scope.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// `libc.so.6`, and the libraries that glibc has merged into it.
    Libc,
    /// `libm.so.6`.
    Math,
    /// `libresolv.so.2`.
    Resolver,
}

/// A name that loaded code asks for.
pub struct Import<'a> {
    /// The symbol's name.
    pub name: &'a [u8],
    /// The version that it requires.
    pub version: Option<&'a [u8]>,
    /// The asker was built for musl, so it wants none of the adapters.
    pub is_from_musl: bool,
    /// It is asked for with `dlsym`, and not by a relocation.
    pub is_lookup: bool,
}

/// A quick test of a name's GNU hash, which nearly all names that [`find`] lacks fail.
#[inline(always)]
pub fn may_serve(hash: u32) -> bool {
    let (word, bits) = filter_bits(hash);
    !INDEX.filter[word] & bits == 0
}

/// The GNU hash of every name that [`find`] can answer, some of them more than once.
pub fn hashes() -> &'static [u32] {
    &INDEX.hashes
}

#[inline(always)]
const fn filter_bits(hash: u32) -> (usize, u64) {
    // The high bits of a short name's hash are nearly constant.
    let mixed = hash.wrapping_mul(0x9e37_79b9);
    let word = mixed >> (32 - FILTER_WORDS.ilog2());
    (word as usize, 1 << (hash % 64) | 1 << ((mixed >> 16) % 64))
}

/// The address of a function or variable, as whoever asks expects it.
pub fn find(query: &Import<'_>) -> Option<usize> {
    rows_named(query.name).next()?;
    let request = Request::new(query.version, query.is_from_musl)?;
    answer(query.name, request).or_else(|| {
        // A library that was not linked with libc's parts names no versions, and glibc lets its
        // imports, though not `dlsym`, reach names that have been withdrawn.
        let is_unlinked = matches!(request, Request::Plain) && !query.is_lookup;
        is_unlinked.then(|| answer(query.name, Request::OLDEST))?
    })
}

fn answer(name: &[u8], request: Request) -> Option<usize> {
    let native = matches!(request, Request::Musl);
    let mut rows = rows_named(name).filter(|row| row.audience.includes(request) && row.is_linked());
    // Adapters come first in a chain, so the last row is musl's own if it has one.
    let row = if native { rows.last() } else { rows.next() }?;
    let address = match row.target {
        Target::Adapter(index) => ADAPTER_ADDRESSES[usize::from(index)],
        Target::Host(index) => ADDRESSES[usize::from(index)],
        // The target may be a name that only musl has.
        Target::Alias(target) => {
            let plain = (!native).then(|| answer(target.bytes(), Request::Plain));
            return plain
                .flatten()
                .or_else(|| answer(target.bytes(), Request::Musl));
        }
    };
    if matches!(row.audience, Audience::Old(_)) {
        releases::fill(address.0);
    }
    (!address.0.is_null()).then(|| address.0.expose_provenance())
}

/// What a library built for glibc gets under `name`, for an adapter that builds on another.
pub(super) fn served(name: &str) -> *const () {
    let address = answer(name.as_bytes(), Request::Plain).expect("a name that the bridge serves");
    core::ptr::with_exposed_provenance(address)
}

/// Where glibc has a name that [`find`] can answer.
pub fn part_of(name: &[u8]) -> Part {
    rows_named(name).next().map_or(Part::Libc, |row| row.part)
}

/// A name of the function or variable that starts at `address`. It reads the whole table.
pub fn name_at(address: usize) -> Option<&'static CStr> {
    let is_there = |row: &&Row| match row.target {
        Target::Adapter(index) => ADAPTER_ADDRESSES[usize::from(index)].0.addr() == address,
        Target::Host(index) => ADDRESSES[usize::from(index)].0.addr() == address,
        Target::Alias(_) => false,
    };
    let names = INDEX.rows.iter().filter(is_there).map(|row| row.name);
    // The shortest is the plainest: `printf` rather than `_IO_printf`.
    let name = names.min_by_key(|name| name.len)?;
    CStr::from_bytes_until_nul(&INDEX.text[name.start as usize..]).ok()
}

/// Every name that [`find`] can answer, each once.
pub fn names() -> impl Iterator<Item = &'static [u8]> {
    let is_first = |row: &&Row| {
        rows_named(row.name.bytes())
            .next()
            .is_some_and(|first| core::ptr::eq(first, *row))
    };
    INDEX
        .rows
        .iter()
        .filter(is_first)
        .map(|row| row.name.bytes())
}

/// The rows for `name`, in the order in which they were added.
fn rows_named(name: &[u8]) -> impl Iterator<Item = &'static Row> {
    (home_slot(name)..)
        .map(|slot| INDEX.slots[slot % SLOTS])
        .take_while(|&row| row != VACANT)
        .map(|row| &INDEX.rows[usize::from(row)])
        .filter(move |row| usize::from(row.name.len) == name.len() && row.name.bytes() == name)
}

/// Hashes the length and both ends, so a long C++ name costs no more than a short one.
const fn home_slot(name: &[u8]) -> usize {
    let (head, tail) = if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
    } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        (
            u32::from_le_bytes(*head) as u64,
            u32::from_le_bytes(*tail) as u64,
        )
    } else if let [first, .., last] = name {
        (*first as u64 | (name[1] as u64) << 8, *last as u64)
    } else {
        (0, 0)
    };
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (head ^ name.len() as u64).wrapping_mul(ODD).rotate_left(32) ^ tail;
    (mixed.wrapping_mul(ODD) >> (64 - SLOTS.ilog2())) as usize
}

/// A span of [`Index::text`]. Unlike a `&str` it needs no relocation at start-up.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
struct Name {
    start: u32,
    len: u8,
}

impl Name {
    fn bytes(self) -> &'static [u8] {
        &INDEX.text[self.start as usize..][..usize::from(self.len)]
    }
}

#[derive(Clone, Copy)]
enum Target {
    Adapter(u16),
    Host(u16),
    Alias(Name),
}

#[derive(Clone, Copy)]
struct Row {
    name: Name,
    part: Part,
    audience: Audience,
    target: Target,
}

impl Row {
    /// False for an optional symbol that this program lacks, so that an adapter answers.
    fn is_linked(&self) -> bool {
        !matches!(self.target, Target::Host(index) if ADDRESSES[usize::from(index)].0.is_null())
    }
}

const VACANT: u16 = u16::MAX;
const ROWS: usize = OPTIONAL.len() + FLAT.len() + HOST.len() + ALIASES.len();
/// At most half full, so most misses end at their first slot.
const SLOTS: usize = (ROWS * 2).next_power_of_two();
/// About one in seventy of other names passes a Bloom filter of this size.
const FILTER_WORDS: usize = 1024;

/// Runs `$body` with `$item` bound to each element in turn; `for` is not allowed in constants.
macro_rules! each {
    ($index:ident, $item:pat in $list:expr => $body:expr) => {{
        let (list, mut $index) = ($list, 0);
        while $index < list.len() {
            let $item = list[$index];
            $body;
            $index += 1;
        }
    }};
}

const ADAPTER_COUNT: usize = {
    let mut count = 0;
    each!(i, group in ADAPTERS => each!(j, file in group => count += file.len()));
    count
};

const FLAT: &[Adapter] = &{
    let (mut flat, mut count) = ([ADAPTERS[0][0][0]; ADAPTER_COUNT], 0);
    each!(i, group in ADAPTERS => each!(j, file in group => each!(k, adapter in file => {
        flat[count] = adapter;
        count += 1;
    })));
    flat
};

static ADAPTER_ADDRESSES: [Address; ADAPTER_COUNT] = {
    let mut addresses = [Address(core::ptr::null()); ADAPTER_COUNT];
    each!(i, adapter in FLAT => addresses[i] = adapter.address);
    addresses
};

const TEXT: usize = {
    // A NUL follows each name.
    let mut bytes = ROWS + ALIASES.len();
    each!(i, (name, _) in OPTIONAL => bytes += name.len());
    each!(i, adapter in FLAT => bytes += adapter.name.len());
    each!(i, (name, _) in HOST => bytes += name.len());
    each!(i, (name, _, target) in ALIASES => bytes += name.len() + target.len());
    bytes
};

struct Index {
    filter: [u64; FILTER_WORDS],
    hashes: [u32; ROWS],
    slots: [u16; SLOTS],
    rows: [Row; ROWS],
    text: [u8; TEXT],
    rows_used: usize,
    text_used: usize,
}

impl Index {
    const fn intern(&mut self, name: &str) -> Name {
        let start = self.text_used;
        each!(i, byte in name.as_bytes() => self.text[start + i] = byte);
        self.text_used += name.len() + 1;
        Name {
            start: start as u32,
            len: name.len() as u8,
        }
    }

    const fn add(&mut self, name: &str, audience: Audience, target: Target) {
        let mut slot = home_slot(name.as_bytes());
        while self.slots[slot] != VACANT {
            slot = (slot + 1) % SLOTS;
        }
        self.slots[slot] = self.rows_used as u16;
        let mut hash = 5381_u32;
        each!(i, byte in name.as_bytes() => hash = hash.wrapping_mul(33).wrapping_add(byte as u32));
        let (word, bits) = filter_bits(hash);
        self.filter[word] |= bits;
        self.hashes[self.rows_used] = hash;
        self.rows[self.rows_used] = Row {
            name: self.intern(name),
            part: Part::Libc,
            audience,
            target,
        };
        self.rows_used += 1;
    }

    /// Says which part has `name`, if the bridge serves it.
    const fn assign(&mut self, name: &str, part: Part) {
        let mut slot = home_slot(name.as_bytes());
        while self.slots[slot] != VACANT {
            let row = &mut self.rows[self.slots[slot] as usize];
            let mut is_same = row.name.len as usize == name.len();
            if is_same {
                each!(i, byte in name.as_bytes() => is_same &= self.text[row.name.start as usize + i] == byte);
            }
            if is_same {
                row.part = part;
            }
            slot = (slot + 1) % SLOTS;
        }
    }
}

static INDEX: Index = {
    let name = Name { start: 0, len: 0 };
    let mut index = Index {
        filter: [0; FILTER_WORDS],
        hashes: [0; ROWS],
        slots: [VACANT; SLOTS],
        rows: [Row {
            name,
            part: Part::Libc,
            audience: Audience::Musl,
            target: Target::Host(0),
        }; ROWS],
        text: [0; TEXT],
        rows_used: 0,
        text_used: 0,
    };
    each!(i, (name, audience) in OPTIONAL => index.add(name, audience, Target::Host(i as u16)));
    each!(i, it in FLAT => index.add(it.name, it.audience, Target::Adapter(i as u16)));
    each!(i, (name, audience) in HOST => {
        index.add(name, audience, Target::Host((OPTIONAL.len() + i) as u16));
    });
    each!(i, (name, audience, target) in ALIASES => {
        let target = index.intern(target);
        index.add(name, audience, Target::Alias(target));
    });
    each!(i, name in MATH => index.assign(name, Part::Math));
    each!(i, name in RESOLVER => index.assign(name, Part::Resolver));
    index
};
