//! What an object tells the host about itself.

use super::{Export, Object};
use crate::host;
use crate::os::Access;
use core::{ffi::CStr, ops::Range};

impl Object {
    /// Its lowest address.
    pub fn base(&self) -> usize {
        self.image.range().start
    }

    /// The names in its `DT_NEEDED` entries.
    pub fn needed(&self) -> impl Iterator<Item = &[u8]> {
        let needed = self.dynamic.dependencies.iter().filter(|it| !it.is_filtee);
        needed.map(|dependency| &dependency.name[..])
    }

    /// The run-time range of each segment, and what its flags allow.
    pub fn segments(&self) -> impl Iterator<Item = (Range<usize>, Access)> {
        self.image.layout.segments.iter().map(|segment| {
            let start = self.image.address(segment.memory.start);
            (start..start + segment.memory.size, segment.access)
        })
    }

    /// The names of its undefined symbols.
    pub fn imports(&self) -> impl Iterator<Item = &[u8]> {
        let symbols = &self.symbols;
        let all = (1..symbols.hash.indices().end).map_while(|index| symbols.entry(index));
        all.filter(|symbol| !symbol.is_defined())
            .filter_map(|symbol| symbols.name(symbol))
    }

    pub fn exports(&self) -> impl Iterator<Item = Export<'_>> {
        let symbols = &self.symbols;
        let own = symbols.exports().filter_map(|(index, symbol)| {
            let export = Export {
                name: symbols.name(symbol)?,
                version: symbols.version_of(index),
                is_hidden: symbols.is_hidden_version(index),
            };
            // GNU ld adds a symbol for each version's own name.
            (symbol.is_defined() && export.version != Some(export.name)).then_some(export)
        });
        let bridged = self.is_bridge().then(host::bridge::names);
        own.chain(bridged.into_iter().flatten().map(|name| Export {
            name,
            version: None,
            is_hidden: false,
        }))
    }

    /// The name and the start of the exported symbol that covers `address`.
    pub fn name_at(&self, address: usize) -> Option<(Option<&CStr>, usize)> {
        let symbol = self.symbol_at(address)?;
        let start = self.image.address(symbol.value());
        Some((self.symbols.c_name(symbol), start))
    }
}
