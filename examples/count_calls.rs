//! Counts the calls from one library into another while curl fetches a URL.
//!
//! ```sh
//! cargo run --example count_calls -- file:///etc/passwd
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use sograft::{Bindings, Options};

sograft::bindings! {
    struct Curl {
        fn curl_easy_init() -> *mut c_void;
        fn curl_easy_setopt(handle: *mut c_void, option: c_int, ...) -> c_int;
        fn curl_easy_perform(handle: *mut c_void) -> c_int;
        fn curl_easy_cleanup(handle: *mut c_void);
    }
}

/// A function for x86-64 that counts its calls and jumps to `target`. Gives it and its count.
fn counting(target: *const c_void) -> (*const c_void, &'static AtomicU64) {
    let count = &*Box::leak(Box::new(AtomicU64::new(0)));
    // No call passes anything in r11: mov r11, count; lock inc [r11]; mov r11, target; jmp r11
    let code = [
        &[0x49, 0xbb][..],
        &(count.as_ptr() as usize).to_le_bytes(),
        &[0xf0, 0x49, 0xff, 0x03, 0x49, 0xbb],
        &(target as usize).to_le_bytes(),
        &[0x41, 0xff, 0xe3],
    ]
    .concat();
    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the page is new, and has room for the code.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), code.len(), access, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<u8>().copy_from(code.as_ptr(), code.len());
        (page, count)
    }
}

fn file_name(path: &[u8]) -> String {
    let name = path.rsplit(|&byte| byte == b'/').next();
    name.unwrap_or(path).escape_ascii().to_string()
}

fn main() -> Result<(), Box<dyn Error>> {
    const CURLOPT_URL: c_int = 10002;
    const CURLOPT_NOBODY: c_int = 44;
    if !cfg!(target_arch = "x86_64") {
        return Err("its counting code is for x86-64".into());
    }
    let url = CString::new(std::env::args().nth(1).ok_or("usage: count_calls URL")?)?;

    let counters = Arc::new(Mutex::new(Vec::new()));
    let list = counters.clone();
    let options = Options::new().on_import(move |import| {
        let provider = import
            .provider
            .filter(|&it| import.is_function && it != import.library)?;
        let (function, count) = counting(import.address?);
        let pair = format!("{} -> {}", file_name(import.library), file_name(provider));
        list.lock().unwrap().push((pair, count));
        Some(function)
    });
    // SAFETY: curl is sound to load, each replacement acts as what it replaces, and these are the
    // declarations of <curl/easy.h>.
    unsafe {
        let curl = Curl::bind(options.open("libcurl.so.4")?)?;
        let handle = curl.curl_easy_init();
        curl.curl_easy_setopt()(handle, CURLOPT_URL, url.as_ptr());
        curl.curl_easy_setopt()(handle, CURLOPT_NOBODY, 1_i64);
        println!("status {}", curl.curl_easy_perform(handle));
        curl.curl_easy_cleanup(handle);
    }

    let mut totals = BTreeMap::<String, u64>::new();
    for (pair, count) in counters.lock().unwrap().drain(..) {
        *totals.entry(pair).or_default() += count.load(Relaxed);
    }
    let mut rows: Vec<_> = totals.into_iter().filter(|&(_, calls)| calls > 0).collect();
    rows.sort_by_key(|&(_, calls)| std::cmp::Reverse(calls));
    for (pair, calls) in rows {
        println!("{calls:>9}  {pair}");
    }
    Ok(())
}
