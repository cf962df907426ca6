//! What a copy of sograft offers to another copy that it has loaded as a part of a library.
//!
//! The inner copy cannot ask ld.so, which has never heard of it and may not exist. It has one weak
//! import, [`OUTER_SYMBOL`], which only a sograft serves. The two may come from different releases
//! and compilers, so a change to any layout here needs a new number in that name.

use super::{AddressInfo, FoundObject, PhdrInfo, Stamp};
use core::ffi::{c_char, c_int, c_void};
use core::marker::PhantomData;

pub const OUTER_SYMBOL: &[u8] = b"sograft_outer_copy_1";

/// In each function, `inner` is any address in the module that holds the inner copy.
#[repr(C)]
pub struct Outer {
    pub libc: extern "C" fn() -> Libc,
    /// The start of the list of all copies.
    pub first_copy: extern "C" fn() -> usize,
    /// False if it would have to wait, and may not.
    pub stamp: extern "C" fn(inner: usize, may_wait: bool, &mut StampWords) -> bool,
    /// One call of `visit`, during which all of the modules stay loaded.
    pub modules: extern "C-unwind" fn(inner: usize, visit: Visitor<'_, List<LentModule>>),
    /// Gives `visit` the handle of each module in the global scope.
    pub global_scope: extern "C-unwind" fn(inner: usize, visit: Visitor<'_, usize>),
    /// Gives what `release` takes, or 0 if the module has gone.
    pub lease: extern "C-unwind" fn(inner: usize, handle: usize, bias: usize) -> usize,
    pub release: extern "C-unwind" fn(lease: usize),
    /// These two know only the modules that no copy has loaded.
    pub iterate: extern "C-unwind" fn(visit: Visitor<'_, PhdrInfo>) -> c_int,
    pub find_object: extern "C" fn(address: usize, &mut FoundObject) -> bool,
    pub dladdr1: unsafe extern "C" fn(usize, *mut AddressInfo, *mut usize, c_int) -> c_int,
    /// The module's number is that of a [`LentModule`], which must stay loaded.
    pub tls_address: unsafe extern "C" fn(module: usize, offset: usize) -> usize,
    /// Writes into the inner copy's TLS in every present and future thread.
    pub fill_tls: unsafe extern "C-unwind" fn(offset: usize, block: List<u8>) -> bool,
    /// Gives `visit` each thread's thread pointer. False if they cannot be listed.
    pub for_each_thread: extern "C-unwind" fn(visit: Visitor<'_, usize>) -> bool,
    /// 0 if there is none.
    pub debugger_record: extern "C" fn() -> usize,
    /// A definition of a static program's libc, or 0. The version may be empty.
    pub find_in_libc: unsafe extern "C" fn(name: List<u8>, version: List<u8>, bool) -> usize,
    /// How many copies lie around the inner one.
    pub depth: extern "C" fn() -> usize,
}

/// The C library of the process.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "each build makes only its own")]
pub enum Libc {
    DynamicGlibc,
    StaticGlibc,
    StaticMusl,
    DynamicMusl,
}

impl Libc {
    #[inline]
    pub fn is_musl(self) -> bool {
        matches!(self, Self::StaticMusl | Self::DynamicMusl)
    }
}

/// A module as the inner copy sees it.
#[repr(C)]
pub struct LentModule {
    pub info: PhdrInfo,
    /// Its link map.
    pub handle: usize,
    /// Of its TLS block from the thread pointer, or 0 if that is not fixed.
    pub tls_offset: usize,
    /// Null, or further names that stand for it, with spaces between them.
    pub aliases: *const c_char,
    pub may_unload: bool,
}

#[repr(C)]
#[derive(Default)]
pub struct StampWords {
    pub adds: u64,
    pub removals: u64,
    pub global_length: usize,
}

impl From<Stamp> for StampWords {
    fn from(stamp: Stamp) -> Self {
        Self {
            adds: stamp.adds,
            removals: stamp.removals,
            global_length: stamp.global_length,
        }
    }
}

/// A slice that lasts as long as the call that it is passed in.
#[repr(C)]
pub struct List<T>(*const T, usize);

impl<T> List<T> {
    pub fn of(items: &[T]) -> Self {
        Self(items.as_ptr(), items.len())
    }

    /// # Safety
    /// The slice that it was made of must still exist.
    pub unsafe fn items(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { core::slice::from_raw_parts(self.0, self.1) }
    }
}

/// A closure that code from another compiler can call.
#[repr(C)]
pub struct Visitor<'a, T> {
    call: unsafe extern "C-unwind" fn(*mut c_void, &T) -> c_int,
    closure: *mut c_void,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a, T> Visitor<'a, T> {
    pub fn new<F: FnMut(&T) -> c_int>(closure: &'a mut F) -> Self {
        unsafe extern "C-unwind" fn call<T, F: FnMut(&T) -> c_int>(
            closure: *mut c_void,
            item: &T,
        ) -> c_int {
            // SAFETY: it is the closure that the visitor borrows.
            unsafe { (*closure.cast::<F>())(item) }
        }
        Self {
            call: call::<T, F>,
            closure: core::ptr::from_mut(closure).cast(),
            borrow: PhantomData,
        }
    }

    pub fn visit(&mut self, item: &T) -> c_int {
        // SAFETY: `new` paired the two.
        unsafe { (self.call)(self.closure, item) }
    }
}
