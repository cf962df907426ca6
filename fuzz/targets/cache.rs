//! Looks names up in any bytes that stand in for `ld.so.cache`.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // The file's last bytes serve as a name too, so that names get mutated.
    let tail = &file[file.len().saturating_sub(12)..];
    for name in [b"libseed.so.1", b"libseed.so.10".as_slice(), b"", tail] {
        if let Some(path) = sograft::cache_lookup(file, name) {
            assert!(file.as_ptr_range().contains(&path.as_ptr()));
            assert!(!path.contains(&0));
        }
    }
});
