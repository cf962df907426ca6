//! What we use of libc and ld.so without linking against it: names that are private, that older
//! releases lack, or that only serve to keep the host's own modules loaded.

use crate::elf::{Purpose, Query, Symbols};
use crate::host::Identity;
use crate::sync::SetOnce;
use core::ops::Range;

#[derive(Default)]
pub struct Internals {
    pub rtld_global: Option<Range<usize>>,
    pub find_object: Option<usize>,
    pub dlopen: Option<usize>,
    pub dlclose: Option<usize>,
    pub dladdr1: Option<usize>,
    pub iterate: Option<usize>,
    /// libthread_db's descriptors of fields: bits, count and offset, as three `u32`s.
    pub stack_used: Option<usize>,
    pub stack_user: Option<usize>,
    pub thread_link: Option<usize>,
    pub tls_offset: Option<usize>,
}

pub static INTERNALS: SetOnce<Internals> = SetOnce::new();

/// Notes where libc keeps what we read. `parts` are libc's modules, each with its own symbols.
pub fn learn<'a>(parts: impl Iterator<Item = (Identity, &'a Symbols)> + Clone) {
    let find = |name: &[u8]| {
        let query = Query::new(name, None, Purpose::Lookup);
        let mut lasting = parts.clone().filter(|(identity, _)| !identity.may_unload);
        lasting.find_map(|(identity, symbols)| {
            let symbol = symbols.find(&query)?;
            let start = identity.bias.wrapping_add(symbol.value().0);
            Some(start..start + symbol.size())
        })
    };
    let address = |name: &[u8]| find(name).map(|range| range.start);
    INTERNALS.set_with(|| {
        Some(Internals {
            rtld_global: find(b"_rtld_global"),
            find_object: address(b"_dl_find_object"),
            dlopen: address(b"dlopen"),
            dlclose: address(b"dlclose"),
            dladdr1: address(b"dladdr1"),
            iterate: address(b"dl_iterate_phdr"),
            stack_used: address(b"_thread_db_rtld_global__dl_stack_used"),
            stack_user: address(b"_thread_db_rtld_global__dl_stack_user"),
            thread_link: address(b"_thread_db_pthread_list"),
            tls_offset: address(b"_thread_db_link_map_l_tls_offset"),
        })
    });
    super::counters::locate();
}

/// The offset in the descriptor that `choose` picks, if the field has the expected size.
pub fn field_offset(choose: fn(&Internals) -> Option<usize>, bytes: u32) -> Option<usize> {
    // SAFETY: the address is that of a descriptor in libc's constant data.
    let [bits, _, offset] = unsafe { *(choose(INTERNALS.get()?)? as *const [u32; 3]) };
    (bits == bytes * 8).then_some(offset as usize)
}
