//! Real work through `Library`, by libraries that the system loader never sees.

mod common;

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::ptr::{null, null_mut};
use std::slice;

use common::{BENCHMARK_LIBRARIES, Scratch, in_fresh_process, in_fresh_process_with, is_mapped};
use sograft::Library;

fn open(name: &str) -> Library {
    // SAFETY: the system's own libraries are trusted.
    unsafe { Library::open(name) }.unwrap_or_else(|error| panic!("{error}"))
}

/// Calls a library's function, whose signature is taken from the arguments and the result.
macro_rules! call {
    ($library:ident.$name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        type Function = extern "C" fn($($type),*) -> $result;
        // SAFETY: each use spells the signature and passes the arguments that the C header asks
        // for.
        let function = unsafe { $library.sym::<Function>(stringify!($name)) };
        function.unwrap()($($argument),*)
    }};
}

#[test]
#[ignore = "needs zlib; run by scripts/test"]
fn zlib_round_trip() {
    in_fresh_process(|| {
        let zlib = open("libz.so.1");
        let text = b"to be, or not to be, ".repeat(500);
        let convert = |name: &str, input: &[u8]| {
            type Convert = extern "C" fn(*mut u8, &mut c_ulong, *const u8, c_ulong) -> c_int;
            // SAFETY: `compress` and `uncompress` have this signature.
            let function = unsafe { zlib.sym::<Convert>(name) }.unwrap();
            let mut output = vec![0; 2 * text.len()];
            let mut size = output.len() as c_ulong;
            let length = input.len() as c_ulong;
            assert_eq!(
                function(output.as_mut_ptr(), &mut size, input.as_ptr(), length),
                0
            );
            output.truncate(size as usize);
            output
        };
        let packed = convert("compress", &text);
        assert!(packed.len() < text.len() / 20);
        assert_eq!(convert("uncompress", &packed), text);
        zlib.close().unwrap();
    });
}

#[test]
#[ignore = "needs SQLite; run by scripts/test"]
fn sqlite_answers_a_query() {
    in_fresh_process(|| {
        const ROW: c_int = 100;
        type Pointer = *mut c_void;
        let sqlite = open("libsqlite3.so.0");
        let (mut db, mut query) = (null_mut(), null_mut());
        let sql = c"with recursive up(n) as (select 1 union all select n + 1 from up where n < 100)
                select sqrt(sum(n * n * n)) from up";

        let status = call!(sqlite.sqlite3_open(
        c":memory:".as_ptr() => *const c_char, &mut db => &mut Pointer) -> c_int);
        assert_eq!(status, 0);
        let status = call!(sqlite.sqlite3_prepare_v2(
        db => Pointer, sql.as_ptr() => *const c_char, -1 => c_int, &mut query => &mut Pointer,
        null() => *const c_void) -> c_int);
        assert_eq!(status, 0);
        assert_eq!(call!(sqlite.sqlite3_step(query => Pointer) -> c_int), ROW);
        let root = call!(sqlite.sqlite3_column_double(query => Pointer, 0 => c_int) -> f64);
        assert_eq!(root, 5050.0);
        assert_eq!(call!(sqlite.sqlite3_finalize(query => Pointer) -> c_int), 0);
        assert_eq!(call!(sqlite.sqlite3_close(db => Pointer) -> c_int), 0);
    });
}

#[test]
#[ignore = "needs OpenSSL; run by scripts/test"]
fn openssl_computes_sha256() {
    in_fresh_process(|| {
        let crypto = open("libcrypto.so.3");
        let mut digest = [0; 32];
        call!(crypto.SHA256(b"abc" => &[u8; 3], 3 => usize, &mut digest => &mut [u8; 32]) -> *mut u8);
        assert_eq!(
            digest.map(|byte| format!("{byte:02x}")).concat(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    });
}

#[test]
#[ignore = "needs curl; run by scripts/test"]
fn curl_fetches_a_file() {
    in_fresh_process(|| {
        const WRITE_DATA: c_int = 10001;
        const URL: c_int = 10002;
        const WRITE_FUNCTION: c_int = 20011;
        extern "C" fn append(data: *const u8, _: usize, size: usize, body: &mut Vec<u8>) -> usize {
            // SAFETY: curl passes `size` bytes.
            body.extend(unsafe { slice::from_raw_parts(data, size) });
            size
        }

        let contents = "a line of text\n".repeat(10_000);
        let path = Scratch::new().write("page", &contents);
        let url = CString::new(format!("file://{}", path.display()).replace(' ', "%20")).unwrap();
        let mut body = Vec::<u8>::new();

        let curl = open("libcurl.so.4");
        assert_eq!(call!(curl.curl_global_init(3 => c_long) -> c_int), 0);
        let easy = call!(curl.curl_easy_init() -> *mut c_void);
        type Set = unsafe extern "C" fn(*mut c_void, c_int, ...) -> c_int;
        // SAFETY: each option gets its documented type, and the values outlive the transfer.
        unsafe {
            let set = curl.sym::<Set>("curl_easy_setopt").unwrap();
            assert_eq!(set(easy, URL, url.as_ptr()), 0);
            assert_eq!(set(easy, WRITE_FUNCTION, append as *const c_void), 0);
            assert_eq!(set(easy, WRITE_DATA, &raw mut body), 0);
        }
        assert_eq!(
            call!(curl.curl_easy_perform(easy => *mut c_void) -> c_int),
            0
        );
        call!(curl.curl_easy_cleanup(easy => *mut c_void) -> ());
        assert_eq!(body, contents.as_bytes());
    });
}

#[test]
#[ignore = "needs LLVM 15; run by scripts/test"]
fn llvm_prints_a_module() {
    in_fresh_process(|| {
        type Pointer = *mut c_void;
        let llvm = open("libLLVM-15.so.1");
        let name = c"answer".as_ptr();
        let module = call!(llvm.LLVMModuleCreateWithName(name => *const c_char) -> Pointer);
        let int = call!(llvm.LLVMInt32Type() -> Pointer);
        call!(llvm.LLVMAddGlobal(module => Pointer, int => Pointer, name => *const c_char) -> Pointer);
        let text = call!(llvm.LLVMPrintModuleToString(module => Pointer) -> *const c_char);
        // SAFETY: the result is a C string that the caller owns.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        assert!(text.contains("@answer = external global i32"), "{text}");
    });
}

#[test]
#[ignore = "needs the six benchmark libraries; run by scripts/test"]
fn the_system_loader_maps_none_of_the_six() {
    let child = in_fresh_process_with(
        |command| _ = command.env("LD_DEBUG", "files"),
        || {
            for name in BENCHMARK_LIBRARIES {
                let library = open(name);
                let file = std::fs::canonicalize(library.path().to_str().unwrap()).unwrap();
                assert!(is_mapped(file.to_str().unwrap()));
            }
        },
    );
    let Some(child) = child else { return };
    let log = child.stderr;
    assert!(log.contains("file=libc.so.6"), "ld.so kept no log: {log}");
    assert!(!log.contains("dynamically loaded by"), "{log}");
    for name in BENCHMARK_LIBRARIES {
        assert!(!log.contains(name), "{log}");
    }
}

sograft::bindings! {
    struct Crypto {
        fn OPENSSL_version_major() -> u32;
        fn EVP_sha256() -> *const c_void = "EVP_sha256@OPENSSL_3.0.0";
    }
    optional {
        fn EVP_sha257();
    }
}

/// Its tables are large enough for a bind to read ahead.
#[test]
#[ignore = "needs OpenSSL; run by scripts/test"]
fn a_table_binds_to_a_large_library() {
    in_fresh_process(|| {
        // SAFETY: those are OpenSSL's functions, with their types.
        unsafe {
            let crypto: Crypto = sograft::Bindings::bind(open("libcrypto.so.3")).unwrap();
            assert_eq!(crypto.OPENSSL_version_major(), 3);
            assert!(!crypto.EVP_sha256().is_null());
            assert!(crypto.EVP_sha257().is_none());
        }
    });
}
