//! One module, ours or the host's. What changes as libraries come and go is in the loader's graph.

use super::definition::{Definition, Sharing, Value};
use super::nearest::Nearest;
use super::{Config, Reloading, Space};
use crate::elf::{Dynamic, Glance, Query, Relocations, Symbol, Symbols};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::host::{self, Identity, Lease, LinkMap};
use crate::image::{Image, Parsed};
use crate::memory::{OwnedThunks, UniqueBox};
use crate::os::path;
use crate::search::Paths;
use crate::tls;
use alloc::{boxed::Box, ffi::CString, format, string::String, sync::Arc};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use object::elf;

/// Never 0 and never reused, and ordered by time of loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Loaded by us.
    Mapped,
    /// Loaded by the system.
    Host(Identity),
    /// A static host's libc, in place of one of the machine's libraries.
    Bridge(host::bridge::Part),
}

pub struct Object {
    pub id: Id,
    pub kind: Kind,
    pub path: CString,
    /// Declared before `image`, so that it is dropped first.
    pub tls: Option<Box<tls::Module>>,
    pub image: Image,
    pub dynamic: Dynamic,
    pub symbols: Symbols,
    pub relocations: Relocations,
    pub paths: Paths,
    pub config: Arc<Config>,
    pub link_map: UniqueBox<LinkMap>,
    pub is_for_musl: bool,
    /// It is the machine's libm in a static host. The bridge adds the names of later releases.
    pub is_bridged_libm: bool,
    /// It is a program that we run, and not a library.
    pub is_executable: bool,
    /// Its own group comes before the global scope.
    pub binds_deep: bool,
    pub reloading: Reloading,
    /// Edges that lead to it.
    pub holds: AtomicUsize,
    /// `thread_local` destructors of its that have yet to run.
    pub thread_holds: AtomicUsize,
    /// Running threads that it has started.
    #[cfg(feature = "std")]
    pub threads: AtomicUsize,
    /// It reads glibc's record of the thread, or builds on a library that does.
    #[cfg(all(target_env = "musl", target_arch = "x86_64"))]
    pub shares_thread_reads: AtomicBool,
    /// It has been closed, and only threads keep it. The last of them is to unload it.
    pub is_awaited: AtomicBool,
    /// It is being unloaded, so only others that are may bind to it.
    pub is_doomed: AtomicBool,
    /// The objects that lazy binding has bound it to, then zeros. There is room for one per PLT
    /// slot, so that a signal handler can add one. Empty if it binds eagerly.
    pub late_edges: Box<[AtomicUsize]>,
    pub thunks: OwnedThunks,
    /// Of a host module's TLS block from the thread pointer, or 0 if that is not fixed.
    host_tls_offset: AtomicUsize,
    nearest: Nearest,
}

/// No block lies this far from the thread pointer. On RISC-V one lies right at it.
const NOT_FIXED: usize = 1 << 63;

impl Object {
    /// `adjust` sets what depends on the tables, before the object becomes immutable.
    #[inline(never)]
    pub fn new(
        kind: Kind,
        path: CString,
        parsed: Parsed,
        config: Arc<Config>,
        adjust: &dyn Fn(&mut Self) -> Result<()>,
    ) -> Result<Arc<Self>> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let Parsed {
            image,
            dynamic,
            symbols,
            relocations,
        } = parsed;
        let link_map = LinkMap {
            bias: image.bias,
            path: path.as_ptr() as usize,
            dynamic: image
                .layout
                .dynamic
                .map_or(0, |section| image.address(section.start)),
            ..LinkMap::default()
        };
        let mut object = Arc::new(Self {
            id: Id(NEXT.fetch_add(1, Relaxed)),
            kind,
            path,
            tls: if kind == Kind::Mapped {
                tls::Module::register(&image)?.map(Box::new)
            } else {
                None
            },
            image,
            is_for_musl: match kind {
                Kind::Host(_) => host::IS_MUSL,
                _ if host::IS_DYNAMIC_MUSL => true,
                _ => {
                    (dynamic.dependencies.iter()).any(|dependency| host::is_musl(&dependency.name))
                }
            },
            dynamic,
            symbols,
            relocations,
            paths: Paths::default(),
            config,
            link_map: UniqueBox::new(link_map, false),
            is_bridged_libm: false,
            is_executable: false,
            binds_deep: false,
            reloading: Reloading::default(),
            holds: AtomicUsize::new(0),
            thread_holds: AtomicUsize::new(0),
            #[cfg(feature = "std")]
            threads: AtomicUsize::new(0),
            #[cfg(all(target_env = "musl", target_arch = "x86_64"))]
            shares_thread_reads: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            is_doomed: AtomicBool::new(false),
            late_edges: Box::default(),
            thunks: OwnedThunks::new(),
            host_tls_offset: AtomicUsize::new(NOT_FIXED),
            nearest: Nearest::new(),
        });
        adjust(Arc::get_mut(&mut object).expect("it is not shared yet"))?;
        Ok(object)
    }

    /// Says that C code is going to get its handle, which must then never mean another library.
    pub fn prepare_handle_for_c(&mut self) {
        let LinkMap {
            bias,
            path,
            dynamic,
            ..
        } = *self.link_map;
        self.link_map = UniqueBox::new(
            LinkMap {
                bias,
                path,
                dynamic,
                ..LinkMap::default()
            },
            true,
        );
    }

    /// Its path, for people.
    pub fn label(&self) -> &[u8] {
        if self.is_program() {
            crate::error::PROGRAM
        } else {
            self.path.to_bytes()
        }
    }

    /// Its SONAME, or else its file's name.
    pub fn name(&self) -> &[u8] {
        self.dynamic
            .soname
            .as_deref()
            .unwrap_or_else(|| path::split(self.path.to_bytes()).1)
    }

    pub fn space(&self) -> Space {
        self.config.space
    }

    pub fn is_mapped(&self) -> bool {
        self.kind == Kind::Mapped
    }

    pub fn is_bridge(&self) -> bool {
        matches!(self.kind, Kind::Bridge(_))
    }

    /// Whether the bridge may answer for it, beyond its own tables.
    #[inline(always)]
    pub fn is_bridged(&self) -> bool {
        host::HAS_BRIDGE && (self.is_bridge() || self.is_bridged_libm)
    }

    /// A quick test of a name's GNU hash, which most names that it lacks fail.
    #[inline(always)]
    pub fn may_define(&self, hash: u32) -> bool {
        self.symbols.hash.may_hold(hash) || self.is_bridged() && host::bridge::may_serve(hash)
    }

    /// What a glance at its tables says of a name, which is nothing if the bridge may answer instead.
    #[inline(always)]
    pub fn glance(&self, name: &[u8], hash: u32) -> Glance {
        let is_libc = host::HAS_BRIDGE && (!self.is_mapped() || self.is_bridged_libm);
        if is_libc && host::bridge::may_serve(hash) {
            return Glance::Unsure;
        }
        self.symbols.glance(name, hash)
    }

    /// Every name that the bridge may answer for it.
    pub fn bridged_names(&self) -> impl Iterator<Item = &'static [u8]> {
        let names = self.is_bridged().then(host::bridge::names);
        (names.into_iter().flatten()).filter(|name| self.is_bridge() || host::bridge::is_math(name))
    }

    pub fn is_program(&self) -> bool {
        self.path.is_empty()
    }

    /// `None` unless the system loaded it.
    pub fn identity(&self) -> Option<Identity> {
        match self.kind {
            Kind::Host(identity) => Some(identity),
            Kind::Mapped | Kind::Bridge(_) => None,
        }
    }

    /// Whether the host has opened it, and so may close it. Its tables are copies then.
    #[inline]
    pub fn may_unload(&self) -> bool {
        self.identity().is_some_and(Identity::may_unload)
    }

    /// Whether it is libc or one of its parts, which all namespaces share.
    pub fn is_runtime(&self) -> bool {
        self.space() == Space::SHARED
    }

    /// What `dlopen` returns for it. As in glibc, that is its link map.
    pub fn handle(&self) -> usize {
        match self.kind {
            Kind::Host(module) if module.link_map() != 0 => module.link_map(),
            _ => core::ptr::from_ref(&*self.link_map) as usize,
        }
    }

    /// Roughly how many symbols it binds when it is opened.
    pub fn eager_lookups(&self) -> usize {
        self.relocations.symbolic_count() + self.relocations.plt_count() - self.late_edges.len()
    }

    /// 0 if it has no TLS.
    pub fn tls_module(&self) -> usize {
        match self.kind {
            Kind::Host(module) => module.tls_module(),
            // Its variables are the program's.
            Kind::Bridge(_) => 1,
            Kind::Mapped => self.tls.as_deref().map_or(0, tls::Module::id),
        }
    }

    /// Its TLS block's offset from the thread pointer, if that is the same in all threads.
    pub fn fixed_tls_offset(&self) -> Option<usize> {
        match self.kind {
            Kind::Host(_) | Kind::Bridge(_) => {
                Some(self.host_tls_offset.load(Relaxed)).filter(|&it| it != NOT_FIXED)
            }
            _ => self.tls.as_ref()?.fixed_offset(),
        }
    }

    /// The system may move a block into static TLS long after it has loaded the module.
    pub fn set_host_tls_offset(&self, offset: Option<usize>) {
        self.host_tls_offset
            .store(offset.unwrap_or(NOT_FIXED), Relaxed);
    }

    /// The calling thread's address of one of its thread-local variables.
    pub fn tls_address(&self, offset: usize, lease: Option<&Lease>) -> Option<usize> {
        match self.kind {
            Kind::Host(module) => host::tls_address(module, offset, lease),
            _ => self.tls.as_ref()?.address(offset),
        }
    }

    #[inline(always)]
    pub fn find<'a>(self: &'a Arc<Self>, query: &Query<'_>) -> Option<Definition<'a>> {
        // Most objects of a scope are ruled out here, with no call.
        if !self.may_define(query.hash) {
            return None;
        }
        self.search(query)
    }

    fn search<'a>(self: &'a Arc<Self>, query: &Query<'_>) -> Option<Definition<'a>> {
        let Some(symbol) = self.symbols.find(query) else {
            return Some(Definition {
                provider: Some(self),
                value: self.is_bridged().then(|| self.ask_bridge(query))??,
                ..Definition::at(0)
            });
        };
        // A static program that exports its symbols exports its libc's too, with no adapters.
        let is_bridged =
            host::HAS_BRIDGE && !self.is_mapped() && host::bridge::find_anywhere(query).is_some();
        (!is_bridged).then(|| self.define(symbol))
    }

    fn ask_bridge(&self, query: &Query<'_>) -> Option<Value> {
        let Kind::Bridge(part) = self.kind else {
            let address = host::bridge::find_anywhere(query);
            return address
                .filter(|_| host::bridge::is_math(query.name))
                .map(Value::Address);
        };
        host::bridge::find(part, query)
            .map(Value::Address)
            .or_else(|| {
                let offset = host::bridge::find_thread_local(query)?;
                Some(Value::Tls(offset.wrapping_sub(self.fixed_tls_offset()?)))
            })
    }

    #[inline]
    pub fn define<'a>(self: &'a Arc<Self>, symbol: Symbol<'_>) -> Definition<'a> {
        let address = if symbol.is_absolute() {
            symbol.value().0
        } else {
            self.image.address(symbol.value())
        };
        let value = match symbol.kind() {
            elf::STT_TLS => Value::Tls(symbol.value().0),
            elf::STT_GNU_IFUNC => Value::Ifunc(address),
            _ => Value::Address(address),
        };
        Definition {
            provider: Some(self),
            value,
            size: symbol.size(),
            sharing: match symbol.binding() {
                elf::STB_GNU_UNIQUE => Sharing::Unique,
                _ => Sharing::ByScope,
            },
        }
    }

    /// The error of a lookup through it that found nothing.
    pub fn undefined(&self, name: &[u8], version: Option<&[u8]>) -> Error {
        let cause = undefined_symbol(name, version);
        Error::new(ErrorKind::SymbolNotFound, &cause)
            .in_glibcs_words(cause)
            .in_object(self.label())
    }

    /// Records that a lazily bound call leads to `target`.
    pub fn hold_late(&self, target: &Object) {
        // Counted first: the collector may overestimate what is held, never the reverse.
        target.holds.fetch_add(1, SeqCst);
        for edge in &self.late_edges {
            match edge.compare_exchange(0, target.id.0, SeqCst, SeqCst) {
                Ok(_) => return,
                Err(id) if id == target.id.0 => break,
                Err(_) => {}
            }
        }
        target.holds.fetch_sub(1, SeqCst);
    }

    pub fn late_targets(&self) -> impl Iterator<Item = Id> {
        self.late_edges
            .iter()
            .map(|edge| Id(edge.load(SeqCst)))
            .take_while(|id| id.0 != 0)
    }

    /// The exported symbol that covers `address`.
    pub fn symbol_at(&self, address: usize) -> Option<Symbol<'_>> {
        self.nearest.find(&self.symbols, self.image.vaddr(address))
    }
}

/// glibc's words for it.
pub(super) fn undefined_symbol(name: &[u8], version: Option<&[u8]>) -> String {
    match version {
        Some(version) => format!(
            "undefined symbol: {}, version {}",
            Text(name),
            Text(version)
        ),
        None => format!("undefined symbol: {}", Text(name)),
    }
}
