//! Imports that a process may lack. Stable Rust can declare those only in assembly.

/// A name of our own that is distinct for each release line that one program might link.
macro_rules! private_symbol {
    ($stem:literal) => {
        concat!(
            "sograft_",
            $stem,
            "_",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR")
        )
    };
}

/// Declares a static that holds the address of `$symbol`, or `None`.
macro_rules! weak_import {
    (static $name:ident: Option<$type:ty> = $symbol:expr, as $stem:literal) => {
        core::arch::global_asm!(
            concat!(".pushsection .data.rel.ro.sograft_", $stem, ", \"aw\""),
            ".balign 8",
            concat!(".weak ", $symbol),
            concat!(".globl ", private_symbol!($stem)),
            concat!(".hidden ", private_symbol!($stem)),
            concat!(private_symbol!($stem), ": .quad ", $symbol),
            ".popsection",
        );
        unsafe extern "C" {
            #[link_name = private_symbol!($stem)]
            safe static $name: Option<$type>;
        }
    };
}
