//! How adapters and generated tables declare what they define.

use super::version::Audience;

/// The glibc release whose interface the tables describe.
pub(super) const KNOWN_GLIBC: &str = "2.36";

/// A function or variable written in Rust that stands in for a C one.
#[derive(Clone, Copy)]
pub(super) struct Adapter {
    pub(super) name: &'static str,
    pub(super) audience: Audience,
    pub(super) address: Address,
}

/// The address of a definition. Null withholds the name from its audience.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Address(pub(super) *const ());

// SAFETY: the bridge only hands the address out; it never reads or writes through it.
unsafe impl Sync for Address {}

impl Adapter {
    pub(super) const fn new(name: &'static str, audience: Audience, address: *const ()) -> Adapter {
        Adapter {
            name,
            audience,
            address: Address(address),
        }
    }
}

/// An adapter for the versions of `name` up to `release`, whose ABI differs from today's.
/// `scripts/gen-bridge` reads the calls.
pub(super) const fn until(release: &str, name: &'static str, address: *const ()) -> Adapter {
    Adapter::new(name, Audience::old(release), address)
}

/// Defines a file's `EXPORTS`: functions, then after `;` variables, each under its Rust name. They
/// answer importers up to [`KNOWN_GLIBC`]. `scripts/gen-bridge` reads these lists.
macro_rules! exports {
    ($($function:ident)* $(; $($variable:ident)*)?) => {
        pub(crate) const EXPORTS: &[crate::export::Adapter] = {
            use crate::export::{Adapter, KNOWN_GLIBC};
            let audience = crate::version::Audience::current(KNOWN_GLIBC);
            &[
                $(Adapter::new(stringify!($function), audience, $function as *const ()),)*
                $($(Adapter::new(stringify!($variable), audience, &raw const $variable as _),)*)?
            ]
        };
    };
}

/// Defines a generated table: `HOST` lists the host's symbols, `ADDRESSES` holds their addresses in
/// the same order, and `ALIASES` gives other names for those symbols or for adapters.
///
/// The addresses are written in assembly because a Rust declaration would need each symbol's true
/// type. The references are strong, since a weak one pulls nothing out of `libc.a`.
macro_rules! table {
    (
        syntax($($syntax:ident)?)
        host { $($name:literal $audience:ident $(($release:literal))?,)* }
        aliases { $($alias:literal $alias_audience:ident $(($since:literal))? = $target:literal,)* }
    ) => {
        use super::export::Address;
        use super::version::Audience;

        pub(super) const HOST: &[(&str, Audience)] =
            &[$(($name, Audience::$audience $(($release))?)),*];

        pub(super) const ALIASES: &[(&str, Audience, &str)] =
            &[$(($alias, Audience::$alias_audience $(($since))?, $target)),*];

        core::arch::global_asm!(
            ".pushsection .data.rel.ro.sograft_bridge, \"aw\"",
            ".balign 8",
            ".globl sograft_bridge_addresses",
            ".hidden sograft_bridge_addresses",
            "sograft_bridge_addresses:",
            concat!($(".quad ", $name, "\n"),*),
            ".popsection",
            options($($syntax)?),
        );

        // SAFETY: the label above holds one word for each row, never written after start-up.
        unsafe extern "C" {
            #[link_name = "sograft_bridge_addresses"]
            pub(super) safe static ADDRESSES: [Address; HOST.len()];
        }
    };
}

/// Defines adapters that hand their arguments to the kernel, unused registers along with them.
macro_rules! system_calls {
    ($($name:ident = $number:expr,)*) => {$(
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize) -> i64 {
            // `epoll_pwait2` alone has a sixth argument, the size of the kernel's signal set.
            libc::syscall($number, a, b, c, d, e, 8usize)
        }
    )*};
}
