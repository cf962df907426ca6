//! The opener's word that foreign code is sound.

/// Proof that whoever asked for an open has vouched for the code of its libraries, and for what
/// they are bound to. A dry run has none, so nothing that it calls can run foreign code.
#[derive(Clone, Copy)]
pub struct Trust(());

impl Trust {
    /// # Safety
    /// As for [`Library::open`](crate::Library::open), for the open that is given it.
    pub unsafe fn new() -> Self {
        Self(())
    }
}
