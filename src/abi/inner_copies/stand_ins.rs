//! A static program's libc, in the form that an inner copy reads: modules with tables of symbols.
//!
//! That copy was built for a dynamic host, and so has no bridge. A table holds each name's default
//! version, and the copy asks [`find`] for the version that an import wants.

use super::table_image::TableImage;
use crate::elf::{Purpose, Query};
use crate::host::bridge::{self, Part};
use crate::host::outer::{LentModule, List};
use crate::host::{self, LinkMap, PhdrInfo};
use alloc::{ffi::CString, vec::Vec};
use core::ffi::CStr;
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};

/// Libraries that are a part of `libc.so.6` in a bridge.
const PARTS_OF_LIBC: &CStr = c"libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libanl.so.1 \
    libnsl.so.1 ld-linux-x86-64.so.2 ld-linux-aarch64.so.1 ld-linux-riscv64-lp64d.so.1";

struct StandIn {
    name: &'static CStr,
    /// The root has no libraries, so the inner copy finds no others beside this one.
    path: CString,
    image: TableImage,
    link_map: LinkMap,
}

impl StandIn {
    fn new(name: &'static CStr, part: Part) -> Self {
        let definitions = bridge::names().filter_map(|name| {
            let query = Query::new(name, None, Purpose::Lookup);
            Some((name, bridge::find(part, &query)?))
        });
        let image = TableImage::new(name.to_bytes(), definitions.collect());
        let path = CString::new([b"/", name.to_bytes()].concat()).unwrap_or_default();
        let link_map = LinkMap {
            bias: image.bias(),
            path: path.as_ptr() as usize,
            dynamic: image.dynamic_section(),
            ..LinkMap::default()
        };
        Self {
            name,
            path,
            image,
            link_map,
        }
    }

    fn handle(&self) -> usize {
        &raw const self.link_map as usize
    }
}

/// Made at the first need. Of two threads that both make them, one wins and neither waits.
fn all() -> &'static [StandIn] {
    static ALL: AtomicPtr<Vec<StandIn>> = AtomicPtr::new(core::ptr::null_mut());
    if ALL.load(SeqCst).is_null() {
        let for_glibc = (bridge::STAND_INS.iter()).filter(|it| !host::is_musl(it.0.to_bytes()));
        let made = for_glibc.map(|&(name, part)| StandIn::new(name, part));
        let made = alloc::boxed::Box::into_raw(made.collect::<Vec<_>>().into());
        let _ = ALL.compare_exchange(core::ptr::null_mut(), made, SeqCst, SeqCst);
    }
    // SAFETY: it is set now, and never freed.
    unsafe { &*ALL.load(SeqCst) }
}

pub fn modules() -> impl Iterator<Item = LentModule> {
    all().iter().map(|it| LentModule {
        info: PhdrInfo {
            bias: it.image.bias(),
            path: it.path.as_ptr(),
            headers: it.image.headers.as_ptr(),
            header_count: it.image.headers.len() as u16,
            adds: 0,
            subs: 0,
            tls_module: 0,
            tls_data: 0,
        },
        handle: it.handle(),
        tls_offset: 0,
        aliases: match host::is_libc(it.name.to_bytes()) {
            true => PARTS_OF_LIBC.as_ptr(),
            false => core::ptr::null(),
        },
        may_unload: false,
    })
}

pub fn handle(name: &[u8]) -> Option<usize> {
    let found = all().iter().find(|it| it.name.to_bytes() == name);
    found.map(StandIn::handle)
}

pub unsafe extern "C" fn find(name: List<u8>, version: List<u8>, is_lookup: bool) -> usize {
    // SAFETY: the caller keeps both during the call.
    let (name, version) = unsafe { (name.items(), version.items()) };
    if name == b"_r_debug" {
        return host::debug_record_symbol();
    }
    let purpose = match is_lookup {
        true => Purpose::Lookup,
        false => Purpose::Reference,
    };
    let version = Some(version).filter(|version| !version.is_empty());
    bridge::find_anywhere(&Query::new(name, version, purpose)).unwrap_or(0)
}
