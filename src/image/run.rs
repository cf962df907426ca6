//! Running an image's code, which needs somebody's word that it is sound.

use super::{Backing, Image, Trust};
use crate::host::Lease;
use crate::{arch, host};

impl Image {
    /// Lets its resolvers run from now on. Call it once the image is relocated.
    pub fn allow_running(&self, trust: Trust) {
        self.trust.set_with(|| Some(trust));
    }

    /// Runs an ifunc resolver. `None` if it is no code of this image, or may not run.
    pub fn call_ifunc(&self, resolver: usize, lease: Option<&Lease>) -> Option<usize> {
        let may_run = match self.backing {
            // The program has chosen to run it already.
            Backing::Host(module) => module.stays(lease),
            _ => self.trust.get().is_some(),
        };
        // SAFETY: the code has been vouched for and relocated, and it stays.
        (may_run && self.is_code(resolver))
            .then(|| unsafe { arch::call_ifunc(resolver, host::hwcaps) })
    }
}
