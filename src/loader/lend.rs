//! The graph, for code that is no open: an inner copy of sograft, or a wrapper of `dlopen`.

use super::{leases, lock};
use crate::error::Result;
use crate::link::Object;

/// Counts one more handle of an object, which [`close`](super::close) gives up. With `waits`, it
/// waits for another thread's constructors. False if the object has gone.
pub fn hold(object: &Object, waits: bool) -> bool {
    let lease = match object.may_unload().then(|| leases::take(object)) {
        Some(Ok(None) | Err(_)) => return false,
        Some(Ok(lease)) => lease,
        None => None,
    };
    let Ok(mut graph) = lock::lock() else {
        return false;
    };
    if waits {
        lock::wait_for(&mut graph, object.id);
    }
    let is_loaded = graph.nodes.contains_key(&object.id);
    if is_loaded {
        graph.add_handle(object.id);
        lease.inspect(|lease| leases::keep(lease, object.id));
    }
    is_loaded
}

/// Runs `work` while no open or close is under way.
pub fn exclusively(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let _graph = lock::lock()?;
    work()
}
