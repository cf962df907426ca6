//! The out-of-line half of GNU obstacks. The other half is macros, so the layout is fixed.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;

use super::native_printf::Format;
use super::printf::with_text;
use super::variadic::VaList;

exports! {
    _obstack_begin _obstack_begin_1 _obstack_newchunk _obstack_memory_used _obstack_allocated_p
    obstack_free obstack_printf obstack_vprintf __obstack_printf_chk __obstack_vprintf_chk;
    obstack_alloc_failed_handler obstack_exit_failure
}

#[repr(C)]
struct Chunk {
    limit: *mut u8,
    previous: *mut Chunk,
}

/// Takes `extra` first if the obstack has one, so the type leaves the arguments open.
type Callback = unsafe extern "C-unwind" fn(usize, ...) -> *mut Chunk;

#[repr(C)]
struct Obstack {
    chunk_size: c_long,
    chunk: *mut Chunk,
    object: *mut u8,
    next_free: *mut u8,
    limit: *mut u8,
    _temporary: usize,
    alignment_mask: c_int,
    allocate: Callback,
    release: Callback,
    extra: usize,
    flags: c_uint,
}

const HAS_EXTRA: c_uint = 1;
/// An empty object may lie at the start of the chunk, which therefore must not be freed.
const MAYBE_EMPTY_OBJECT: c_uint = 2;

// SAFETY: these are C's own variables, which loaded code sets as it does glibc's. They are only
// copied here.
static mut obstack_exit_failure: c_int = 1;
static mut obstack_alloc_failed_handler: unsafe extern "C-unwind" fn() -> ! = exhausted;

unsafe extern "C-unwind" fn exhausted() -> ! {
    libc::fputs(c"memory exhausted\n".as_ptr(), super::c::stderr);
    super::exit::exit(obstack_exit_failure)
}

impl Obstack {
    unsafe fn call(&self, callback: Callback, argument: usize) -> *mut Chunk {
        // SAFETY: the flag says which type the callback has. On Linux a variadic call passes
        // integers as any other does.
        if self.flags & HAS_EXTRA != 0 {
            callback(self.extra, argument)
        } else {
            callback(argument)
        }
    }

    unsafe fn first_object(&self, chunk: *mut Chunk) -> *mut u8 {
        let mask = self.alignment_mask as usize;
        chunk
            .add(1)
            .cast::<u8>()
            .map_addr(|address| (address + mask) & !mask)
    }

    /// Makes a new chunk current, with an empty object at its start.
    unsafe fn push_chunk(&mut self, size: usize) {
        let chunk = self.call(self.allocate, size);
        if chunk.is_null() {
            obstack_alloc_failed_handler()
        }
        self.limit = chunk.cast::<u8>().add(size);
        chunk.write(Chunk {
            limit: self.limit,
            previous: self.chunk,
        });
        self.chunk = chunk;
        self.object = self.first_object(chunk);
        self.next_free = self.object;
    }

    /// From the newest to the oldest. A chunk may be freed once it has been yielded.
    unsafe fn chunks(&self) -> impl Iterator<Item = *mut Chunk> + use<> {
        let present = |chunk: *mut Chunk| (!chunk.is_null()).then_some(chunk);
        core::iter::successors(present(self.chunk), move |&chunk| {
            present((*chunk).previous)
        })
    }
}

unsafe fn holds(chunk: *mut Chunk, object: *mut u8) -> bool {
    chunk.cast() < object && object <= (*chunk).limit
}

unsafe fn begin(
    place: *mut Obstack,
    size: c_int,
    alignment: c_int,
    [allocate, release]: [Callback; 2],
    extra: Option<usize>,
) -> c_int {
    place.write(Obstack {
        // By default a chunk and malloc's header fill a page.
        chunk_size: if size == 0 { 4064 } else { size.into() },
        chunk: null_mut(),
        object: null_mut(),
        next_free: null_mut(),
        limit: null_mut(),
        _temporary: 0,
        alignment_mask: if alignment == 0 { 15 } else { alignment - 1 },
        allocate,
        release,
        extra: extra.unwrap_or(0),
        flags: if extra.is_some() { HAS_EXTRA } else { 0 },
    });
    (*place).push_chunk((*place).chunk_size as usize);
    1
}

unsafe extern "C-unwind" fn _obstack_begin(
    place: *mut Obstack,
    size: c_int,
    alignment: c_int,
    allocate: Callback,
    release: Callback,
) -> c_int {
    begin(place, size, alignment, [allocate, release], None)
}

unsafe extern "C-unwind" fn _obstack_begin_1(
    place: *mut Obstack,
    size: c_int,
    alignment: c_int,
    allocate: Callback,
    release: Callback,
    extra: usize,
) -> c_int {
    begin(place, size, alignment, [allocate, release], Some(extra))
}

/// Moves the growing object to a chunk with room for `more` further bytes.
unsafe extern "C-unwind" fn _obstack_newchunk(stack: &mut Obstack, more: c_int) {
    let (old, object) = (stack.chunk, stack.object);
    let len = stack.next_free.offset_from_unsigned(object);
    let size = len + len / 8 + more as usize + stack.alignment_mask as usize + 100;
    stack.push_chunk(size.max(stack.chunk_size as usize));
    stack.object.copy_from(object, len);
    stack.next_free = stack.object.add(len);
    if stack.flags & MAYBE_EMPTY_OBJECT == 0 && object == stack.first_object(old) {
        (*stack.chunk).previous = (*old).previous;
        stack.call(stack.release, old as usize);
    }
    stack.flags &= !MAYBE_EMPTY_OBJECT;
}

/// Frees `object` and all that came after it; with null, everything.
unsafe extern "C-unwind" fn obstack_free(stack: &mut Obstack, object: *mut c_void) {
    let object = object.cast();
    for chunk in stack.chunks() {
        if holds(chunk, object) {
            (stack.chunk, stack.limit) = (chunk, (*chunk).limit);
            (stack.object, stack.next_free) = (object, object);
            return;
        }
        stack.call(stack.release, chunk as usize);
        stack.flags |= MAYBE_EMPTY_OBJECT;
    }
    if !object.is_null() {
        libc::abort()
    }
}

unsafe extern "C" fn _obstack_memory_used(stack: &Obstack) -> c_int {
    stack
        .chunks()
        .map(|chunk| (*chunk).limit.addr() - chunk.addr())
        .sum::<usize>() as c_int
}

unsafe extern "C" fn _obstack_allocated_p(stack: &Obstack, object: *mut u8) -> c_int {
    stack.chunks().any(|chunk| holds(chunk, object)).into()
}

unsafe extern "C-unwind" fn __obstack_vprintf_chk(
    stack: &mut Obstack,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    with_text(flag, format, list, |text| {
        if stack.limit.offset_from_unsigned(stack.next_free) < text.len() {
            _obstack_newchunk(stack, text.len() as c_int);
        }
        stack.next_free.copy_from(text.as_ptr(), text.len());
        stack.next_free = stack.next_free.add(text.len());
        true
    })
}

unsafe extern "C-unwind" fn obstack_vprintf(
    stack: &mut Obstack,
    format: Format,
    list: &mut VaList,
) -> c_int {
    __obstack_vprintf_chk(stack, 0, format, list)
}

variadic!(obstack_printf(2) => obstack_vprintf);
variadic!(__obstack_printf_chk(3) => __obstack_vprintf_chk);
