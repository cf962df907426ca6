//! Building and reading IPv6's option and routing headers, as RFC 3542 describes.

use core::ffi::c_int;
use core::ptr::null_mut;

exports! {
    inet6_opt_init inet6_opt_append inet6_opt_finish inet6_opt_set_val inet6_opt_next
    inet6_opt_find inet6_opt_get_val inet6_rth_space inet6_rth_init inet6_rth_add
    inet6_rth_reverse inet6_rth_segments inet6_rth_getaddr
}

/// A header, and each option in it, starts with a type and a length.
const PREFIX: c_int = 2;
const PAD_ONE: u8 = 0;
const PAD_MANY: u8 = 1;

unsafe extern "C" fn inet6_opt_init(header: *mut u8, size: u32) -> c_int {
    if !header.is_null() {
        if !size.is_multiple_of(8) || !(8..=2048).contains(&size) {
            return -1;
        }
        *header.add(1) = (size / 8 - 1) as u8;
    }
    PREFIX
}

unsafe fn pad(header: *mut u8, from: c_int, to: c_int) {
    let (start, len) = (header.add(from as usize), (to - from) as usize);
    start.write_bytes(PAD_ONE, len);
    if len > 1 {
        *start.cast() = [PAD_MANY, len as u8 - 2];
    }
}

/// With no header, it only works out the new length.
unsafe extern "C" fn inet6_opt_append(
    header: *mut u8,
    size: u32,
    offset: c_int,
    kind: u8,
    len: u32,
    alignment: u8,
    data: *mut *mut u8,
) -> c_int {
    let is_aligned = matches!(alignment, 1 | 2 | 4 | 8) && (alignment.into()..=255).contains(&len);
    if offset < PREFIX || kind <= PAD_MANY || !is_aligned {
        return -1;
    }
    let start = (offset as u32 + PREFIX as u32).next_multiple_of(alignment.into());
    if !header.is_null() {
        if start + len > size {
            return -1;
        }
        pad(header, offset, start as c_int - PREFIX);
        *data = header.add(start as usize);
        *(*data).sub(2).cast() = [kind, len as u8];
    }
    (start + len) as c_int
}

unsafe extern "C" fn inet6_opt_finish(header: *mut u8, size: u32, offset: c_int) -> c_int {
    let end = (offset.max(0) as u32).next_multiple_of(8);
    if offset < PREFIX || !header.is_null() && end > size {
        return -1;
    }
    if !header.is_null() {
        pad(header, offset, end as c_int);
    }
    end as c_int
}

unsafe extern "C" fn inet6_opt_set_val(
    data: *mut u8,
    offset: c_int,
    from: *const u8,
    len: u32,
) -> c_int {
    data.offset(offset as isize).copy_from(from, len as usize);
    offset + len as c_int
}

unsafe extern "C" fn inet6_opt_get_val(
    data: *const u8,
    offset: c_int,
    to: *mut u8,
    len: u32,
) -> c_int {
    to.copy_from(data.offset(offset as isize), len as usize);
    offset + len as c_int
}

/// Finds the first wanted option from `offset` on, and returns the offset after it.
unsafe fn find(
    header: *mut u8,
    size: u32,
    offset: c_int,
    mut is_wanted: impl FnMut(u8) -> bool,
    found: (&mut u32, &mut *mut u8),
) -> Option<c_int> {
    let mut end = if offset == 0 { PREFIX } else { offset };
    let byte = |at: c_int| (PREFIX <= at && (at as u32) < size).then(|| *header.add(at as usize));
    loop {
        let kind = byte(end)?;
        let (start, len) = if kind == PAD_ONE {
            (end + 1, 0)
        } else {
            (end + PREFIX, byte(end + 1)?)
        };
        end = start + c_int::from(len);
        byte(end - 1)?;
        if is_wanted(kind) {
            (*found.0, *found.1) = (len.into(), header.add(start as usize));
            return Some(end);
        }
    }
}

unsafe extern "C" fn inet6_opt_next(
    header: *mut u8,
    size: u32,
    offset: c_int,
    kind: &mut u8,
    len: &mut u32,
    data: &mut *mut u8,
) -> c_int {
    let is_wanted = |it| (it > PAD_MANY).then(|| *kind = it).is_some();
    find(header, size, offset, is_wanted, (len, data)).unwrap_or(-1)
}

unsafe extern "C" fn inet6_opt_find(
    header: *mut u8,
    size: u32,
    offset: c_int,
    kind: u8,
    len: &mut u32,
    data: &mut *mut u8,
) -> c_int {
    find(header, size, offset, |it| it == kind, (len, data)).unwrap_or(-1)
}

type Address = [u8; 16];

/// A routing header of type 0, the only one. Its addresses follow.
#[derive(Clone, Copy)]
#[repr(C)]
struct Route {
    _next_header: u8,
    /// In units of eight bytes.
    len: u8,
    kind: u8,
    segments_left: u8,
    _reserved: [u8; 4],
}

extern "C" fn inet6_rth_space(kind: c_int, segments: c_int) -> u32 {
    match (kind, segments) {
        (0, 0..=127) => (size_of::<Route>() + segments as usize * size_of::<Address>()) as u32,
        _ => 0,
    }
}

unsafe extern "C" fn inet6_rth_init(
    route: *mut Route,
    size: u32,
    kind: c_int,
    segments: c_int,
) -> *mut Route {
    let needed = inet6_rth_space(kind, segments);
    if needed == 0 || needed > size {
        return null_mut();
    }
    route.cast::<u8>().write_bytes(0, needed as usize);
    (*route).len = 2 * segments as u8;
    route
}

unsafe extern "C" fn inet6_rth_segments(route: *const Route) -> c_int {
    if (*route).kind == 0 {
        ((*route).len / 2).into()
    } else {
        -1
    }
}

unsafe extern "C" fn inet6_rth_getaddr(route: *mut Route, index: c_int) -> *mut Address {
    if !(0..inet6_rth_segments(route)).contains(&index) {
        return null_mut();
    }
    route.add(1).cast::<Address>().add(index as usize)
}

unsafe extern "C" fn inet6_rth_add(route: *mut Route, address: &Address) -> c_int {
    let Some(slot) = inet6_rth_getaddr(route, (*route).segments_left.into()).as_mut() else {
        return -1;
    };
    *slot = *address;
    (*route).segments_left += 1;
    0
}

unsafe extern "C" fn inet6_rth_reverse(from: *const Route, to: *mut Route) -> c_int {
    let count = inet6_rth_segments(from);
    if count < 0 {
        return -1;
    }
    to.cast::<u8>()
        .copy_from(from.cast(), inet6_rth_space(0, count) as usize);
    core::slice::from_raw_parts_mut(to.add(1).cast::<Address>(), count as usize).reverse();
    (*to).segments_left = count as u8;
    0
}
