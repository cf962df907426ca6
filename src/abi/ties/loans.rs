//! Strings, buffers and callbacks in our libraries that libc keeps a pointer to.

use super::owner_of;
use crate::host;
use crate::link::{Id, Object};
use crate::os::Mutex;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub struct Loan {
    library: Id,
    /// The function that took the pointer.
    function: &'static str,
    borrower: Borrower,
}

/// What keeps the pointer.
#[derive(Clone, Copy, PartialEq)]
enum Borrower {
    Stream(usize),
    Timer(usize),
    Syslog,
    /// It is never given back.
    Process,
    /// The environment itself shows whether it still has the string.
    Environment,
}

pub static LOANS: Mutex<Vec<Loan>> = Mutex::new(Vec::new());

/// Spares `fclose` the lock in most processes.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// `cookie_io_functions_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct StreamFunctions([usize; 4]);

/// The head of `struct sigevent`.
#[repr(C)]
struct Notice {
    _value: usize,
    _signal: c_int,
    kind: c_int,
    function: usize,
}

wrappers! {
    pub fn wrap;
    b"putenv" => put_variable(text: *mut c_char) -> c_int;
    b"setvbuf" => set_buffering(stream: usize, buffer: usize, mode: c_int, size: usize) -> c_int;
    b"setbuf" | b"setbuffer" => set_buffer(stream: usize, buffer: usize, size: usize);
    b"fopencookie" => open_stream(cookie: usize, mode: usize, functions: StreamFunctions) -> usize;
    b"fclose" | b"pclose" => close_stream(stream: usize) -> c_int;
    b"openlog" => open_log(name: usize, options: c_int, facility: c_int);
    b"closelog" => close_log();
    b"timer_create" => create_timer(clock: c_int, notice: *const Notice, timer: *mut usize) -> c_int;
    b"timer_delete" => delete_timer(timer: usize) -> c_int;
    b"on_exit" => at_exit(function: usize, argument: usize) -> c_int;
}

/// Notes the loan, if `address` is in one of our libraries.
fn lend(address: usize, function: &'static str, borrower: Borrower) {
    let Some(library) = owner_of(address).map(|library| library.id) else {
        return;
    };
    HAS_ANY.store(true, SeqCst);
    let mut loans = LOANS.lock();
    if !(loans.iter()).any(|loan| (loan.library, loan.borrower) == (library, borrower)) {
        loans.push(Loan {
            library,
            function,
            borrower,
        });
    }
}

fn end(is_over: impl Fn(&Loan) -> bool) {
    if HAS_ANY.load(SeqCst) {
        LOANS.lock().retain(|loan| !is_over(loan));
    }
}

/// The functions through which libc still points into `object`.
pub fn made_by(object: &Object) -> Vec<&'static str> {
    if !HAS_ANY.load(SeqCst) {
        return Vec::new();
    }
    let is_put = |loan: &Loan| loan.library == object.id && loan.borrower == Borrower::Environment;
    end(|loan| is_put(loan) && !is_in_environment(object));
    let loans = LOANS.lock();
    let own = loans.iter().filter(|loan| loan.library == object.id);
    own.map(|loan| loan.function).collect()
}

fn is_in_environment(object: &Object) -> bool {
    let (list, range) = (host::arguments().environment, object.image.range());
    // SAFETY: the list ends with a null. Like `getenv`, this relies on nobody changing it meanwhile.
    let entries = (0..).map(|index| unsafe { list.add(index).read() } as usize);
    !list.is_null()
        && entries
            .take_while(|&entry| entry != 0)
            .any(|entry| range.contains(&entry))
}

/// The type of libc's function, with these parameters.
macro_rules! original {
    ($($type:ty),* $(=> $result:ty)?) => { unsafe extern "C-unwind" fn($($type),*) $(-> $result)? };
}

unsafe fn put_variable(original: original!(*mut c_char => c_int), text: *mut c_char) -> c_int {
    lend(text as usize, "putenv", Borrower::Environment);
    // SAFETY: `putenv`'s contract.
    unsafe { original(text) }
}

/// A stream has one buffer, so a new one ends the loan of the old.
fn lend_buffer(stream: usize, buffer: usize) {
    end(|loan| loan.borrower == Borrower::Stream(stream) && loan.function == "setvbuf");
    lend(buffer, "setvbuf", Borrower::Stream(stream));
}

unsafe fn set_buffering(
    original: original!(usize, usize, c_int, usize => c_int),
    stream: usize,
    buffer: usize,
    mode: c_int,
    size: usize,
) -> c_int {
    const UNBUFFERED: c_int = 2;
    // With no buffer and another mode, the stream keeps the one that it has.
    if buffer != 0 || mode == UNBUFFERED {
        lend_buffer(stream, if mode == UNBUFFERED { 0 } else { buffer });
    }
    // SAFETY: `setvbuf`'s contract.
    unsafe { original(stream, buffer, mode, size) }
}

unsafe fn set_buffer(
    original: original!(usize, usize, usize),
    stream: usize,
    buffer: usize,
    size: usize,
) {
    lend_buffer(stream, buffer);
    // SAFETY: `setbuffer`'s contract. `setbuf` ignores the size.
    unsafe { original(stream, buffer, size) }
}

unsafe fn open_stream(
    original: original!(usize, usize, StreamFunctions => usize),
    cookie: usize,
    mode: usize,
    functions: StreamFunctions,
) -> usize {
    // SAFETY: `fopencookie`'s contract.
    let stream = unsafe { original(cookie, mode, functions) };
    for function in functions.0.into_iter().filter(|_| stream != 0) {
        lend(function, "fopencookie", Borrower::Stream(stream));
    }
    stream
}

unsafe fn close_stream(original: original!(usize => c_int), stream: usize) -> c_int {
    // Afterwards another stream may have the address.
    end(|loan| loan.borrower == Borrower::Stream(stream));
    // SAFETY: `fclose`'s contract.
    unsafe { original(stream) }
}

unsafe fn open_log(
    original: original!(usize, c_int, c_int),
    name: usize,
    options: c_int,
    facility: c_int,
) {
    end(|loan| loan.borrower == Borrower::Syslog && name != 0);
    lend(name, "openlog", Borrower::Syslog);
    // SAFETY: `openlog`'s contract.
    unsafe { original(name, options, facility) }
}

unsafe fn close_log(original: original!()) {
    // SAFETY: it has no contract.
    unsafe { original() };
    end(|loan| loan.borrower == Borrower::Syslog);
}

unsafe fn create_timer(
    original: original!(c_int, *const Notice, *mut usize => c_int),
    clock: c_int,
    notice: *const Notice,
    timer: *mut usize,
) -> c_int {
    const SIGEV_THREAD: c_int = 2;
    // SAFETY: `timer_create`'s contract. Its first version's timer is an `int`, so only that much
    // of one is compared.
    unsafe {
        let status = original(clock, notice, timer);
        if let Some(notice) = notice
            .as_ref()
            .filter(|it| status == 0 && it.kind == SIGEV_THREAD)
        {
            let timer = timer.cast::<u32>().read() as usize;
            lend(notice.function, "timer_create", Borrower::Timer(timer));
        }
        status
    }
}

unsafe fn delete_timer(original: original!(usize => c_int), timer: usize) -> c_int {
    end(|loan| loan.borrower == Borrower::Timer(timer as u32 as usize));
    // SAFETY: `timer_delete`'s contract.
    unsafe { original(timer) }
}

unsafe fn at_exit(
    original: original!(usize, usize => c_int),
    function: usize,
    argument: usize,
) -> c_int {
    lend(function, "on_exit", Borrower::Process);
    // SAFETY: `on_exit`'s contract.
    unsafe { original(function, argument) }
}
