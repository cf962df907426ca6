//! The frames that just-in-time compilers register for the code that they make.

use super::reader::{Bases, Tables};
use super::records::Fde;
use crate::os::Published;
use alloc::{collections::BTreeMap, vec::Vec};

static REGISTRY: Published<Registry> = Published::new(Registry::new(), Registry::new());

/// Each key is an address and the number of a registration, since one address may come twice.
struct Registry {
    /// By the start of its code, where each FDE is.
    functions: BTreeMap<(usize, u64), (usize, Bases)>,
    /// By the address that the caller gave.
    registrations: BTreeMap<(usize, u64), Registration>,
    count: u64,
}

struct Registration {
    storage: usize,
    /// Its keys in `functions`. The records themselves may be gone by the time it is removed.
    starts: Vec<usize>,
}

impl Registry {
    const fn new() -> Self {
        Self {
            functions: BTreeMap::new(),
            registrations: BTreeMap::new(),
            count: 0,
        }
    }
}

/// What a registered address holds.
#[derive(Clone, Copy)]
pub enum Sections {
    /// Records up to a zero length.
    One,
    /// The same if the first is a CIE, and else that FDE alone.
    OneOrLoneFde,
    /// Pointers to sections, up to a null one.
    List,
}

/// # Safety
/// The result may be used only on registered records, while they are registered.
unsafe fn registered_tables(bases: Bases) -> Tables {
    // SAFETY: whoever registers records vouches for them, and gives no bounds.
    unsafe { Tables::new(1..usize::MAX, bases) }
}

/// # Safety
/// `address` must be null, or hold what `sections` says until it is removed.
pub unsafe fn add(address: usize, sections: Sections, storage: usize, bases: Bases) {
    // SAFETY: the caller's promise.
    let tables = unsafe { registered_tables(bases) };
    let entry = |fde: Fde| (fde.code.start, fde.address);
    let section = |address| Fde::all(tables, address).map(entry);
    let entries: Vec<_> = match sections {
        Sections::One => section(address).collect(),
        Sections::OneOrLoneFde => match Fde::read(&tables, address) {
            Some(fde) => [entry(fde)].into(),
            None => section(address).collect(),
        },
        Sections::List => {
            let mut list = tables.at(address);
            core::iter::from_fn(|| list.as_mut()?.word().filter(|&section| section != 0))
                .flat_map(section)
                .collect()
        }
    };
    REGISTRY.update(|registry| {
        registry.count += 1;
        let number = registry.count;
        for &(start, fde) in &entries {
            registry.functions.insert((start, number), (fde, bases));
        }
        let starts = entries.iter().map(|&(start, _)| start).collect();
        (registry.registrations).insert((address, number), Registration { storage, starts });
    });
}

/// Undoes the latest registration of `address`, and returns the storage that came with it.
pub fn remove(address: usize) -> Option<usize> {
    let mut storage = None;
    REGISTRY.update(|registry| {
        let registrations = &mut registry.registrations;
        let latest = (registrations.range((address, 0)..=(address, u64::MAX))).next_back();
        if let Some((&key @ (_, number), registration)) = latest {
            for &start in &registration.starts {
                registry.functions.remove(&(start, number));
            }
            storage = Some(registration.storage);
            registrations.remove(&key);
        }
    });
    storage
}

/// # Safety
/// Only for a forked child, whose other threads are gone.
pub unsafe fn forget_readers() {
    // SAFETY: the caller's promise, and no read calls out to code that could fork.
    unsafe { REGISTRY.forget_readers() }
}

/// The registered FDE that covers `address`.
///
/// # Safety
/// It must stay registered while the result is used.
#[inline(never)]
pub unsafe fn find(address: usize) -> Option<Fde> {
    REGISTRY.read(|registry| {
        let (_, &(fde, bases)) = (registry.functions.range(..=(address, u64::MAX))).next_back()?;
        // SAFETY: a removal waits for this read, and the caller answers for the time after it.
        let tables = unsafe { registered_tables(bases) };
        Fde::read(&tables, fde).filter(|fde| fde.code.contains(&address))
    })
}
