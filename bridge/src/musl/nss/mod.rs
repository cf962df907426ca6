//! glibc's Name Service Switch, so that the machine's modules answer for users, groups and hosts.
//!
//! The services that glibc has built in are served here too: `files` from the files in `/etc`, and
//! `dns` by musl's resolver.

pub(super) mod addresses;
pub(super) mod entries;
pub(super) mod hosts;
mod local;
pub(super) mod memberships;
pub(super) mod switch;

/// Whether musl's own lookups may know more than the services: it asks a name service daemon, which
/// is how a musl distribution, or NixOS, gives its programs the users of a directory.
fn musl_may_know(database: switch::Database) -> bool {
    switch::configured(database).is_none() || std::path::Path::new("/var/run/nscd/socket").exists()
}
