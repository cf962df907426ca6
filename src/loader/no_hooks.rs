//! Without ld.so, the linker has bound the program to our functions, and there is nothing to patch.

use super::graph::Graph;
use super::host_uses::HostUses;
use super::lock::Locked;
use super::scan::Scan;
use crate::error::Result;
use crate::image::Trust;
use crate::link::{Config, Object, Services};

pub fn is_wanted(_module: &Object) -> bool {
    false
}

pub fn widen(_graph: &mut Graph, _config: &Config) {}

pub fn install(_graph: &mut Graph, _host: &HostUses, _services: &Services) -> Result<()> {
    Ok(())
}

#[cfg(feature = "std")]
pub fn hook_host(_services: &Services) -> Result<()> {
    Ok(())
}

pub fn announce(_graph: &mut Locked, _: Trust) {}

pub fn stay_loaded(_scan: &Scan) {}
