//! The loader's own static TLS, which the assembly of every CPU reads.
//!
//! It is the arena for initial-exec blocks, then one word that points to the thread's vector.
//! A vector is [`VECTOR_HEADER`] words, the first being its length, then one block address
//! (or zero) per module.

/// Bytes of static TLS kept for initial-exec libraries.
pub const ARENA_SIZE: usize = match option_env!("SOGRAFT_STATIC_TLS") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size) => size.next_multiple_of(ARENA_ALIGN),
        Err(_) => panic!("SOGRAFT_STATIC_TLS must be a number of bytes"),
    },
    // Above about 10 KiB, glibc refuses to create a thread with a 16 KiB stack.
    None if cfg!(feature = "cli") => 9 * 1024,
    None => 4096,
};

/// The strictest alignment that the arena can give, which is also glibc's.
pub const ARENA_ALIGN: usize = 64;

/// Our module ids start here, so that smaller ones keep the meaning that the host gave them.
pub const FIRST_MODULE: usize = 1 << 20;

/// Words before the first block address in a vector.
pub const VECTOR_HEADER: usize = 2;

/// The vector of a thread that has used no dynamic TLS. Its address also marks the area
/// in the host's TLS image.
pub static EMPTY_VECTOR: [usize; VECTOR_HEADER] = [0; VECTOR_HEADER];

/// The area's symbol, distinct for each release line that one program might link.
macro_rules! area_symbol {
    () => {
        concat!(
            "sograft_tls_",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR")
        )
    };
}
pub(super) use area_symbol;

// `.tdata`, not `.tbss`: future threads get a library's initial values from this image.
#[cfg(target_os = "linux")]
core::arch::global_asm!(
    ".pushsection .tdata.sograft,\"awT\",%progbits",
    ".balign {align}",
    ".zero {size}",
    concat!(".globl ", area_symbol!()),
    concat!(".hidden ", area_symbol!()),
    concat!(".type ", area_symbol!(), ",%tls_object"),
    concat!(area_symbol!(), ":"),
    ".quad {empty}",
    ".popsection",
    align = const ARENA_ALIGN,
    size = const ARENA_SIZE,
    empty = sym EMPTY_VECTOR,
);
