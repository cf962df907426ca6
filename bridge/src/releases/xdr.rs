//! Sun's External Data Representation, on streams in memory and on files. Scientific libraries
//! store data in it, and got it from glibc until 2.32.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;

use libc::FILE;

withdrawn_exports! {
    xdr_void xdr_char xdr_u_char xdr_short xdr_u_short xdr_int xdr_u_int xdr_long xdr_u_long
    xdr_hyper xdr_u_hyper xdr_longlong_t xdr_u_longlong_t xdr_quad_t xdr_u_quad_t xdr_int8_t
    xdr_uint8_t xdr_int16_t xdr_uint16_t xdr_int32_t xdr_uint32_t xdr_int64_t xdr_uint64_t xdr_enum
    xdr_bool xdr_float xdr_double xdr_opaque xdr_bytes xdr_string xdr_wrapstring xdr_vector
    xdr_array xdr_reference xdr_pointer xdr_union xdr_free xdrmem_create xdrstdio_create
}

/// `bool_t`. A caller's own function may return any value but zero for true.
type Bool = c_int;
/// `xdrproc_t`. The limit is for `xdr_string`.
type Filter = unsafe extern "C" fn(*mut Stream, *mut c_void, c_uint) -> Bool;

const ENCODE: c_int = 0;
const DECODE: c_int = 1;
const FREE: c_int = 2;

/// `XDR`.
#[repr(C)]
struct Stream {
    direction: c_int,
    operations: *const Operations,
    _users: usize,
    /// The next byte in memory, or the file.
    cursor: *mut u8,
    start: *mut u8,
    left: c_uint,
}

/// `struct xdr_ops`. Callers make streams of their own, which often lack the last two.
#[repr(C)]
struct Operations {
    get_long: unsafe extern "C" fn(*mut Stream, *mut c_long) -> Bool,
    put_long: unsafe extern "C" fn(*mut Stream, *const c_long) -> Bool,
    get_bytes: unsafe extern "C" fn(*mut Stream, *mut u8, c_uint) -> Bool,
    put_bytes: unsafe extern "C" fn(*mut Stream, *const u8, c_uint) -> Bool,
    position: unsafe extern "C" fn(&Stream) -> c_uint,
    seek: unsafe extern "C" fn(&mut Stream, c_uint) -> Bool,
    borrow: unsafe extern "C" fn(&mut Stream, c_uint) -> *mut u8,
    destroy: unsafe extern "C" fn(&Stream),
    get_int: unsafe extern "C" fn(*mut Stream, *mut i32) -> Bool,
    put_int: unsafe extern "C" fn(*mut Stream, *const i32) -> Bool,
}

/// Moves one unit of four bytes, which `read` provides or `write` takes.
unsafe fn unit(stream: *mut Stream, read: impl FnOnce() -> i32, write: impl FnOnce(i32)) -> Bool {
    let mut value = 0;
    match (*stream).direction {
        ENCODE => ((*(*stream).operations).put_long)(stream, &read().into()),
        DECODE if ((*(*stream).operations).get_long)(stream, &mut value) != 0 => {
            write(value as i32);
            1
        }
        direction => (direction == FREE).into(),
    }
}

/// Each value travels as the second type, and is refused if it does not fit.
macro_rules! integers {
    ($($name:ident: $type:ty as $travels:ty;)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "only for some of the types")]
        unsafe extern "C" fn $name(stream: *mut Stream, value: *mut $type) -> Bool {
            if (*stream).direction == ENCODE && *value as $travels as $type != *value {
                return 0;
            }
            unit(stream, || *value as i32, |it| *value = it as $travels as $type)
        }
    )*};
}

integers! {
    xdr_char: c_char as i32;
    xdr_int8_t: i8 as i32;
    xdr_u_char: u8 as u32;
    xdr_short: i16 as i32;
    xdr_u_short: u16 as u32;
    xdr_int: i32 as i32;
    xdr_u_int: u32 as u32;
    xdr_long: i64 as i32;
    xdr_u_long: u64 as u32;
}

unsafe extern "C" fn xdr_hyper(stream: *mut Stream, value: *mut u64) -> Bool {
    let mut high = 0;
    let join = |high: i32, low: i32| (high as u64) << 32 | u64::from(low as u32);
    (unit(stream, || (*value >> 32) as i32, |it| high = it) != 0
        && unit(stream, || *value as i32, |low| *value = join(high, low)) != 0)
        .into()
}

unsafe extern "C" fn xdr_bool(stream: *mut Stream, value: *mut Bool) -> Bool {
    unit(
        stream,
        || (*value != 0).into(),
        |it| *value = (it != 0).into(),
    )
}

extern "C" fn xdr_void() -> Bool {
    1
}

// A floating-point number travels as its bits.
use {xdr_hyper as xdr_int64_t, xdr_hyper as xdr_uint64_t, xdr_hyper as xdr_longlong_t};
use {xdr_hyper as xdr_quad_t, xdr_hyper as xdr_u_quad_t, xdr_hyper as xdr_u_longlong_t};
use {
    xdr_hyper as xdr_double, xdr_hyper as xdr_u_hyper, xdr_int as xdr_float, xdr_int as xdr_enum,
};
use {xdr_int as xdr_int32_t, xdr_short as xdr_int16_t, xdr_u_char as xdr_uint8_t};
use {xdr_u_int as xdr_uint32_t, xdr_u_short as xdr_uint16_t};

/// Bytes, padded to a whole unit.
unsafe extern "C" fn xdr_opaque(stream: *mut Stream, bytes: *mut u8, len: c_uint) -> Bool {
    let move_bytes = |bytes: *mut u8, len| match (*stream).direction {
        _ if len == 0 => true,
        ENCODE => ((*(*stream).operations).put_bytes)(stream, bytes, len) != 0,
        DECODE => ((*(*stream).operations).get_bytes)(stream, bytes, len) != 0,
        direction => direction == FREE,
    };
    (move_bytes(bytes, len) && move_bytes([0; 3].as_mut_ptr(), len.wrapping_neg() % 4)).into()
}

/// Runs `filter` on a block, which decoding allocates if the caller has not, and freeing frees.
unsafe fn in_block(
    stream: *mut Stream,
    block: *mut *mut u8,
    size: usize,
    filter: impl FnOnce(*mut u8) -> Bool,
) -> Bool {
    if (*block).is_null() && (*stream).direction == DECODE && size > 0 {
        *block = libc::calloc(size, 1).cast();
    }
    if (*block).is_null() {
        return (size == 0 || (*stream).direction == FREE).into();
    }
    let status = filter(*block);
    if (*stream).direction == FREE {
        libc::free(block.replace(null_mut()).cast());
    }
    status
}

/// Moves a count, which must not pass `limit`.
unsafe fn count_fits(stream: *mut Stream, count: *mut c_uint, limit: c_uint) -> bool {
    xdr_u_int(stream, count) != 0 && (*count <= limit || (*stream).direction == FREE)
}

unsafe extern "C" fn xdr_bytes(
    stream: *mut Stream,
    block: *mut *mut u8,
    len: *mut c_uint,
    limit: c_uint,
) -> Bool {
    if !count_fits(stream, len, limit) {
        return 0;
    }
    in_block(stream, block, *len as usize, |bytes| {
        xdr_opaque(stream, bytes, *len)
    })
}

unsafe extern "C" fn xdr_string(stream: *mut Stream, text: *mut *mut u8, limit: c_uint) -> Bool {
    let mut len = 0;
    if (*stream).direction == ENCODE {
        if (*text).is_null() {
            return 0;
        }
        len = libc::strlen((*text).cast()) as c_uint;
    }
    if !count_fits(stream, &mut len, limit) {
        return 0;
    }
    in_block(stream, text, len as usize + 1, |bytes| {
        if (*stream).direction == DECODE {
            *bytes.add(len as usize) = 0;
        }
        xdr_opaque(stream, bytes, len)
    })
}

unsafe extern "C" fn xdr_wrapstring(stream: *mut Stream, text: *mut *mut u8) -> Bool {
    xdr_string(stream, text, c_uint::MAX)
}

unsafe extern "C" fn xdr_vector(
    stream: *mut Stream,
    first: *mut u8,
    count: c_uint,
    size: c_uint,
    filter: Filter,
) -> Bool {
    let element = |index| first.add(index * size as usize).cast();
    (0..count as usize)
        .all(|index| filter(stream, element(index), c_uint::MAX) != 0)
        .into()
}

unsafe extern "C" fn xdr_array(
    stream: *mut Stream,
    block: *mut *mut u8,
    count: *mut c_uint,
    limit: c_uint,
    size: c_uint,
    filter: Filter,
) -> Bool {
    if !count_fits(stream, count, limit.min(c_uint::MAX / size.max(1))) {
        return 0;
    }
    let elements = |first| xdr_vector(stream, first, *count, size, filter);
    in_block(stream, block, *count as usize * size as usize, elements)
}

unsafe extern "C" fn xdr_reference(
    stream: *mut Stream,
    block: *mut *mut u8,
    size: c_uint,
    filter: Filter,
) -> Bool {
    in_block(stream, block, size as usize, |it| {
        filter(stream, it.cast(), c_uint::MAX)
    })
}

unsafe extern "C" fn xdr_pointer(
    stream: *mut Stream,
    block: *mut *mut u8,
    size: c_uint,
    filter: Filter,
) -> Bool {
    let mut is_present = (!(*block).is_null()).into();
    if xdr_bool(stream, &mut is_present) == 0 {
        return 0;
    }
    if is_present == 0 {
        *block = null_mut();
        return 1;
    }
    xdr_reference(stream, block, size, filter)
}

/// `struct xdr_discrim`. One with no filter ends a list.
#[repr(C)]
struct Arm(c_int, Option<Filter>);

unsafe extern "C" fn xdr_union(
    stream: *mut Stream,
    tag: *mut c_int,
    value: *mut c_void,
    arms: *const Arm,
    default: Option<Filter>,
) -> Bool {
    if xdr_enum(stream, tag) == 0 {
        return 0;
    }
    let mut arms = (0..)
        .map(|index| &*arms.add(index))
        .take_while(|arm| arm.1.is_some());
    let filter = arms.find(|arm| arm.0 == *tag).map_or(default, |arm| arm.1);
    filter.map_or(0, |filter| filter(stream, value, c_uint::MAX))
}

unsafe extern "C" fn xdr_free(filter: Filter, value: *mut c_void) {
    let mut stream = Stream::over(null_mut(), 0, FREE, &MEMORY);
    filter(&mut stream, value, c_uint::MAX);
}

// The two kinds of stream.

impl Stream {
    fn over(cursor: *mut u8, left: c_uint, direction: c_int, operations: &Operations) -> Stream {
        Stream {
            direction,
            operations,
            _users: 0,
            cursor,
            start: cursor,
            left,
        }
    }

    fn file(&self) -> *mut FILE {
        self.cursor.cast()
    }
}

unsafe extern "C" fn xdrmem_create(
    to: *mut Stream,
    start: *mut u8,
    size: c_uint,
    direction: c_int,
) {
    to.write(Stream::over(start, size, direction, &MEMORY));
}

unsafe extern "C" fn xdrstdio_create(to: *mut Stream, file: *mut FILE, direction: c_int) {
    to.write(Stream::over(file.cast(), 0, direction, &FILES));
}

unsafe extern "C" fn get_int(stream: *mut Stream, to: *mut i32) -> Bool {
    let mut bytes = [0; 4];
    let status = ((*(*stream).operations).get_bytes)(stream, bytes.as_mut_ptr(), 4);
    *to = i32::from_be_bytes(bytes);
    status
}

unsafe extern "C" fn put_int(stream: *mut Stream, from: *const i32) -> Bool {
    ((*(*stream).operations).put_bytes)(stream, (*from).to_be_bytes().as_ptr(), 4)
}

unsafe extern "C" fn get_long(stream: *mut Stream, to: *mut c_long) -> Bool {
    let mut value = 0;
    let status = get_int(stream, &mut value);
    *to = value.into();
    status
}

unsafe extern "C" fn put_long(stream: *mut Stream, from: *const c_long) -> Bool {
    put_int(stream, &(*from as i32))
}

static MEMORY: Operations = {
    /// The next `len` bytes, or null if there are fewer.
    unsafe extern "C" fn borrow(stream: &mut Stream, len: c_uint) -> *mut u8 {
        let Some(left) = stream.left.checked_sub(len) else {
            return null_mut();
        };
        let bytes = stream.cursor;
        (stream.cursor, stream.left) = (bytes.add(len as usize), left);
        bytes
    }
    unsafe extern "C" fn get_bytes(stream: *mut Stream, to: *mut u8, len: c_uint) -> Bool {
        let from = borrow(&mut *stream, len);
        (!from.is_null())
            .then(|| to.copy_from(from, len as usize))
            .is_some()
            .into()
    }
    unsafe extern "C" fn put_bytes(stream: *mut Stream, from: *const u8, len: c_uint) -> Bool {
        let to = borrow(&mut *stream, len);
        (!to.is_null())
            .then(|| to.copy_from(from, len as usize))
            .is_some()
            .into()
    }
    extern "C" fn position(stream: &Stream) -> c_uint {
        (stream.cursor.addr() - stream.start.addr()) as c_uint
    }
    unsafe extern "C" fn seek(stream: &mut Stream, to: c_uint) -> Bool {
        let Some(left) = (position(stream) + stream.left).checked_sub(to) else {
            return 0;
        };
        (stream.cursor, stream.left) = (stream.start.add(to as usize), left);
        1
    }
    extern "C" fn destroy(_: &Stream) {}
    Operations {
        get_long,
        put_long,
        get_bytes,
        put_bytes,
        position,
        seek,
        borrow,
        destroy,
        get_int,
        put_int,
    }
};

static FILES: Operations = {
    unsafe extern "C" fn get_bytes(stream: *mut Stream, to: *mut u8, len: c_uint) -> Bool {
        (libc::fread(to.cast(), 1, len as usize, (*stream).file()) == len as usize).into()
    }
    unsafe extern "C" fn put_bytes(stream: *mut Stream, from: *const u8, len: c_uint) -> Bool {
        (libc::fwrite(from.cast(), 1, len as usize, (*stream).file()) == len as usize).into()
    }
    unsafe extern "C" fn position(stream: &Stream) -> c_uint {
        libc::ftell(stream.file()) as c_uint
    }
    unsafe extern "C" fn seek(stream: &mut Stream, to: c_uint) -> Bool {
        (libc::fseek(stream.file(), to.into(), libc::SEEK_SET) == 0).into()
    }
    extern "C" fn borrow(_: &mut Stream, _: c_uint) -> *mut u8 {
        null_mut()
    }
    unsafe extern "C" fn destroy(stream: &Stream) {
        libc::fflush(stream.file());
    }
    Operations {
        get_long,
        put_long,
        get_bytes,
        put_bytes,
        position,
        seek,
        borrow,
        destroy,
        get_int,
        put_int,
    }
};
