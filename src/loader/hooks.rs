//! Which of a dynamic host's modules get our functions in place of their imports, and when.

use super::graph::Graph;
use super::host_uses::HostUses;
use super::lock::{self, Locked};
use super::scan::Scan;
use crate::error::Result;
use crate::host::{self, Lease};
use crate::image::{Trust, lists_modules};
use crate::link::{Config, DIRECTORY, Object, Services};
use crate::runtime::host_imports::{self, Listener, Needs};
use crate::sync::SetOnce;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

// Only the holder of the loader's lock uses these three.
/// Every module of the host is to list our libraries, from now on.
static IS_SHOWN_TO_ALL: AtomicBool = AtomicBool::new(false);
/// The id of the last module that has been seen to be a [`profiler`].
static PROFILER: AtomicUsize = AtomicUsize::new(0);
static PRELOADED: SetOnce<Listener> = SetOnce::new();

/// Whether a module that is new to the graph has imports to patch.
pub fn is_wanted(module: &Object) -> bool {
    // An outer copy does it for both.
    host::outer().is_none() && (module.is_program() || needs(module).listing)
}

fn needs(module: &Object) -> Needs {
    let own = Needs::of(module);
    Needs {
        listing: own.listing || IS_SHOWN_TO_ALL.load(Relaxed) && lists_modules(&module.symbols),
        routes: own.routes || module.id.0 == PROFILER.load(Relaxed),
    }
}

/// A module that the host has opened, and that has then written itself into our import of `malloc`.
fn profiler() -> Option<Arc<Object>> {
    let malloc = host::bound_malloc();
    DIRECTORY.read(|directory| {
        let module = directory.module_at(malloc, directory.host_stamp)?;
        module.may_unload().then(|| module.clone())
    })
}

/// Adds to the modules that are to be patched, if the open's settings or a profiler call for that.
pub fn widen(graph: &mut Graph, config: &Config) {
    if host::outer().is_some() {
        return;
    }
    let waiting = graph.unpatched.len();
    let profiler = profiler().filter(|it| PROFILER.swap(it.id.0, Relaxed) != it.id.0);
    let environment = host::tool_settings().filter(|_| !config.search.ignore_environment);
    let is_asked = config.show_to_host || environment.is_some_and(|it| it.show_to_host);
    if !IS_SHOWN_TO_ALL.load(Relaxed) && (profiler.is_some() || is_asked) {
        IS_SHOWN_TO_ALL.store(true, Relaxed);
        let is_missed = |it: &&Arc<Object>| needs(it).listing && !Needs::of(it).listing;
        let missed: alloc::vec::Vec<_> = graph.host().iter().filter(is_missed).cloned().collect();
        graph.unpatched.extend(missed);
    }
    graph.unpatched.extend(profiler);
    // Another thread's open, which has taken its leases, lacks these.
    if graph.unpatched.len() != waiting {
        graph.edits += 1;
    }
}

/// Patches the modules that wait for it. Those that the host has opened must be leased in `host`.
pub fn install(graph: &mut Graph, host: &HostUses, services: &Services) -> Result<()> {
    while let Some(module) = graph.unpatched.last() {
        let needs = needs(module);
        if needs.routes {
            // Loaded code and our own calls lead into it from now on.
            host.keep([module.id].into_iter(), graph.program().id);
        }
        host_imports::redirect(module, needs, host.lease(module.id), services)
            .map_err(|error| error.in_object(module.label()))?;
        graph.unpatched.pop();
    }
    Ok(())
}

/// Brings the host's imports up to date, outside an open.
pub fn hook_host(services: &Services) -> Result<()> {
    let (mut graph, mut host) = (lock::lock_current()?, HostUses::default());
    while !host.lease_unpatched(&mut graph)? {
        lock::bring_up_to_date(&mut graph)?;
    }
    install(&mut graph, &host, services)
}

/// Tells the tools that watch `dlopen` that there are new libraries. It may release the lock.
pub fn announce(graph: &mut Locked, trust: Trust) {
    PRELOADED.set_with(|| Listener::preloaded(&graph.scan.as_ref()?.global));
    let attached = profiler()
        .filter(|it| it.id.0 == PROFILER.load(Relaxed))
        .and_then(|it| Listener::patched_in(graph.host(), &it));
    // What a profiler has replaced, it calls in turn.
    if let Some(listener) = attached.or(PRELOADED.get().copied()) {
        graph.unlocked(|| listener.notify(trust));
    }
}

/// Keeps the module that we are a part of loaded for good, as other copies of sograft, the host's
/// imports and libc's thread keys will lead into it. It waits for that module's loader.
pub fn stay_loaded(scan: &Scan) {
    let is_own = |it: &&Arc<Object>| it.image.range().contains(&host::own_address());
    if let Some(own) = scan
        .objects
        .iter()
        .filter(|it| it.may_unload())
        .find(is_own)
    {
        core::mem::forget(own.identity().and_then(|it| Lease::take(it, &own.path)));
    }
}
