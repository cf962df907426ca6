//! Only a host with ld.so has imports to replace, or wrappers to call.

use crate::link::Object;

pub fn import(_name: &[u8], _module: &Object, _current: usize) -> Option<usize> {
    None
}

pub fn through_wrapper(
    _name: &[u8],
    _importer: &Object,
    _found: Option<usize>,
) -> Option<*const ()> {
    None
}
