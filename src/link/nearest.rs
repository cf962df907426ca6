//! From an address to the symbol that covers it.

use crate::elf::{Symbol, Symbols, Vaddr};
use crate::memory::Scratch;
use crate::sync::SetOnce;
use core::cmp::Reverse;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use object::elf::STT_TLS;

/// Sorting costs about as much as this many scans.
const SCANS_BEFORE_SORTING: usize = 16;

/// Crash handlers ask for this, so the sorted table stays off the heap.
pub struct Nearest {
    scans: AtomicUsize,
    /// By start: the start, the furthest end up to here, and the symbol's index.
    sorted: SetOnce<Scratch<[u64; 3]>>,
}

fn candidates(symbols: &Symbols) -> impl Iterator<Item = (u32, Symbol<'_>)> {
    symbols
        .exports()
        .filter(|(_, symbol)| !symbol.is_absolute() && symbol.kind() != STT_TLS)
}

/// A symbol without a size covers only its own address.
fn end(symbol: Symbol<'_>) -> Vaddr {
    symbol.value().plus(if symbol.is_defined() {
        symbol.size().max(1)
    } else {
        1
    })
}

impl Nearest {
    pub fn new() -> Self {
        Self {
            scans: AtomicUsize::new(0),
            sorted: SetOnce::new(),
        }
    }

    /// Of the symbols that cover `address`, the one that starts last, and of those the first.
    pub fn find<'a>(&self, symbols: &'a Symbols, address: Vaddr) -> Option<Symbol<'a>> {
        let covers = |symbol: &Symbol<'_>| symbol.value() <= address && address < end(*symbol);
        let Some(sorted) = self.sorted.get() else {
            if self.scans.fetch_add(1, Relaxed) == SCANS_BEFORE_SORTING {
                self.sorted.set_with(|| sort(symbols));
            }
            return candidates(symbols)
                .map(|(_, symbol)| symbol)
                .filter(covers)
                .min_by_key(|symbol| Reverse(symbol.value()));
        };
        let before = sorted[..sorted.partition_point(|entry| entry[0] <= address.0 as u64)]
            .iter()
            .rev();
        before
            .take_while(|entry| entry[1] > address.0 as u64)
            .filter_map(|entry| symbols.get(entry[2] as u32).ok())
            .find(covers)
    }
}

fn sort(symbols: &Symbols) -> Option<Scratch<[u64; 3]>> {
    let mut sorted = Scratch::<[u64; 3]>::new(candidates(symbols).count())?;
    for (entry, (index, symbol)) in sorted.iter_mut().zip(candidates(symbols)) {
        *entry = [symbol.value().0 as u64, end(symbol).0 as u64, index.into()];
    }
    sorted.sort_unstable_by_key(|entry| (entry[0], Reverse(entry[2])));
    let mut furthest = 0;
    for entry in sorted.iter_mut() {
        furthest = entry[1].max(furthest);
        entry[1] = furthest;
    }
    Some(sorted)
}
