//! The options of a static program's own `dlopen`.

use super::Options;
use crate::abi;

impl Options {
    /// Makes these the options of the program's own `dlopen` and `dlmopen`, and so of every crate
    /// that calls them, in place of any set earlier. Their modes are added to each call's flags.
    /// Libraries that are already loaded keep what they have. The namespace stays the one that
    /// the call asks for.
    ///
    /// It does nothing in a dynamic program, whose `dlopen` is the system's.
    ///
    /// ```
    /// let options = sograft::Options::new().search_dir("/opt/app/lib");
    /// // SAFETY: the options have no imports.
    /// unsafe { options.set_for_dlopen() };
    /// ```
    ///
    /// # Safety
    /// Each [`import`](Self::import) must suit its name, in every library that is opened from now.
    pub unsafe fn set_for_dlopen(&self) {
        if cfg!(target_feature = "crt-static") {
            abi::set_defaults(self.config.clone(), self.mode);
        }
    }
}
