//! The generated table of the host's own symbols and their other names.

use super::export::Address;
use super::version::Audience;

pub(super) const OPTIONAL: &[(&str, Audience)] = sograft_bridge_tables::optional!();
pub(super) const HOST: &[(&str, Audience)] = sograft_bridge_tables::host!();
pub(super) const ALIASES: &[(&str, Audience, &str)] = sograft_bridge_tables::aliases!();

// SAFETY: the label holds one word for each of those rows, never written after start-up.
unsafe extern "C" {
    /// An optional symbol that the program lacks is null.
    #[link_name = "sograft_bridge_addresses"]
    pub(super) safe static ADDRESSES: [Address; OPTIONAL.len() + HOST.len()];
}
