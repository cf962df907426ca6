//! The host's lists of allowed and denied libraries.

use super::{Mapper, Want};
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::link::Object;
use crate::os::path;

impl Mapper<'_> {
    /// The host's own request needs no place on the allow-list, nor does what libc brings along.
    pub(super) fn check_allowed(&self, want: Want<'_>) -> Result<()> {
        let name = path::split(want.name).1;
        let is_exempt = self.is_from_host(want) || want.by.is_runtime() || host::is_loader(name);
        if is_exempt || self.request.config.library_filter.permits(name) {
            Ok(())
        } else {
            Err(not_allowed().in_object(want.name))
        }
    }

    /// A denied library is refused under whatever name it is asked for.
    pub(super) fn check_not_denied(&self, want: Want<'_>, chosen: &Object) -> Result<()> {
        let denied = &self.request.config.library_filter.denied;
        let names = [chosen.name(), path::split(chosen.path.to_bytes()).1];
        if names.iter().any(|&name| denied.contains(name)) && !want.by.is_runtime() {
            Err(not_allowed().in_object(want.name))
        } else {
            Ok(())
        }
    }
}

fn not_allowed() -> Error {
    Error::new(ErrorKind::Denied, "the host does not allow this library")
}
