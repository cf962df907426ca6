//! Reading ld.so's link maps.

use crate::host::LinkMap;
use core::ffi::{CStr, c_char};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use object::elf::{DT_NEEDED, DT_STRTAB};

unsafe extern "C" {
    /// The version, the first link map, two words for debuggers, then ld.so's own bias.
    static _r_debug: [usize; 5];
}

/// The address of the first link map in ld.so's list, which is the program's.
pub fn first_address() -> usize {
    // SAFETY: ld.so sets it before any of our code runs.
    unsafe { _r_debug[1] }
}

/// One of ld.so's link maps, which stays loaded for `'a`.
#[derive(Clone, Copy)]
pub struct Listed<'a>(*const LinkMap, PhantomData<&'a LinkMap>);

impl<'a> Listed<'a> {
    /// The list, from the program on.
    ///
    /// # Safety
    /// ld.so's lock on the list must be held for `'a`.
    pub unsafe fn all() -> impl Iterator<Item = Self> + Clone {
        let at = |address: usize| (address != 0).then_some(Self(address as *const _, PhantomData));
        core::iter::successors(at(first_address()), move |map| {
            at(map.head().next.load(Relaxed))
        })
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn head(self) -> &'a LinkMap {
        // SAFETY: it is loaded.
        unsafe { &*self.0 }
    }

    /// Its path tells nothing: that is whatever the program was started through.
    fn is_ld_so(self) -> bool {
        // SAFETY: ld.so sets it before any of our code runs.
        self.head().bias == unsafe { _r_debug[4] }
    }

    /// Every name under which ld.so has found it, or `None` if the layout is unknown.
    pub fn names(self) -> Option<impl Iterator<Item = &'a [u8]>> {
        /// `struct libname_list`.
        #[repr(C)]
        struct Name(*const c_char, *const Name);
        // SAFETY: after the public head come the map's own address, its namespace and its names.
        // The first two prove the layout before the third is trusted. ld.so only appends to it.
        unsafe {
            let [own, namespace, first] = self.0.add(1).cast::<[usize; 3]>().read();
            ((own, namespace) == (self.address(), 0)).then(|| {
                core::iter::successors((first as *const Name).as_ref(), |name| name.1.as_ref())
                    .map(|name| CStr::from_ptr(name.0).to_bytes())
            })
        }
    }

    fn needed(self) -> impl Iterator<Item = &'a [u8]> {
        let LinkMap { bias, dynamic, .. } = *self.head();
        let entries = (dynamic..).step_by(16).take_while(move |_| dynamic != 0);
        // SAFETY: a dynamic section ends with a zero tag.
        let entries = entries.map(|entry| unsafe { *(entry as *const [usize; 2]) });
        let values = move |tag: object::elf::DynamicTag| {
            let entries = entries.clone().take_while(|entry| entry[0] != 0);
            entries.filter_map(move |[own, value]| (own == tag.0 as usize).then_some(value))
        };
        // ld.so has added the bias, unless the section is read-only.
        let strings = values(DT_STRTAB).next().unwrap_or(0);
        let strings = if strings < bias {
            strings + bias
        } else {
            strings
        };
        // SAFETY: ld.so has read the same strings.
        values(DT_NEEDED)
            .map(move |name| unsafe { CStr::from_ptr((strings + name) as _) }.to_bytes())
    }
}

/// How many modules the program started with. They come first in the list, and never unload:
/// ld.so and all before it, then each that one before it needs.
pub fn count_initial<'a>(list: impl Iterator<Item = Listed<'a>> + Clone) -> usize {
    let loader = list.clone().position(Listed::is_ld_so).unwrap_or(0);
    let is_initial = |&(position, map): &(usize, Listed<'a>)| {
        let mut wanted = list.clone().take(position).flat_map(Listed::needed);
        let answers = |name| {
            map.names()
                .is_some_and(|mut own| own.any(|own| own == name))
        };
        position <= loader || wanted.any(answers)
    };
    list.clone().enumerate().take_while(is_initial).count()
}
