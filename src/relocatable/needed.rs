//! An object file names no libraries, so it gets those that its compiler's driver would add.

use super::model::Object;
use alloc::vec::Vec;

/// The names for `DT_NEEDED`. A program without libc supplies every import itself.
pub fn libraries(object: &Object<'_>) -> Vec<&'static str> {
    let imports = || object.symbols.iter().filter(|symbol| symbol.is_import());
    let any = |is_its: fn(&[u8]) -> bool| imports().any(|symbol| is_its(symbol.name));
    let uses_llvms = any(is_from_llvms_library);
    let candidates = [
        ("libc++.so.1", uses_llvms),
        ("libstdc++.so.6", !uses_llvms && any(is_from_cxx_library)),
        ("libm.so.6", any(|_| true)),
        ("libgcc_s.so.1", any(is_from_libgcc)),
        ("libc.so.6", any(|_| true)),
    ];
    let wanted = candidates.into_iter().filter(|_| cfg!(feature = "std"));
    wanted
        .filter_map(|(name, is_used)| is_used.then_some(name))
        .collect()
}

fn starts_with_any(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|it| name.starts_with(it.as_bytes()))
}

/// libc++ keeps its names in `std::__1`.
fn is_from_llvms_library(name: &[u8]) -> bool {
    starts_with_any(name, &["_ZNSt3__1", "_ZNKSt3__1"])
}

/// `std::`, `operator new` and `delete`, type information, and the support for the language.
fn is_from_cxx_library(name: &[u8]) -> bool {
    const LIBCS: [&str; 3] = ["__cxa_atexit", "__cxa_at_quick_exit", "__cxa_finalize"];
    const MANGLED: [&str; 8] = [
        "_ZS",
        "_ZNS",
        "_ZNKS",
        "_Zn",
        "_Zd",
        "_ZT",
        "_ZN9__gnu_cxx",
        "_ZN11__gnu_debug",
    ];
    starts_with_any(name, &MANGLED)
        || starts_with_any(name, &["__cxa_", "__gxx_", "__dynamic_cast"])
            && !starts_with_any(name, &LIBCS)
}

/// libgcc's arithmetic is named for its operands' modes and their number, as `__udivti3` is.
fn is_from_libgcc(name: &[u8]) -> bool {
    const OTHERS: [&str; 6] = [
        "__fix",
        "__float",
        "__cpu_",
        "__clear_cache",
        "__emutls_",
        "__gcc_",
    ];
    let is_arithmetic = matches!(name, [b'_', b'_', .., b'i' | b'f' | b'c', b'2'..=b'4']);
    is_arithmetic || starts_with_any(name, &OTHERS)
}
