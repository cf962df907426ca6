//! The tables that `scripts/gen-bridge` writes for `sograft-bridge`, with the addresses of the
//! host's symbols. This crate has no stable interface.
//!
//! It is a crate of its own so that it can stay out of link-time optimisation, which is what
//! `no_builtins` does. Fat LTO merges all other crates into one object file. There the standard
//! library's weak references, to `gettid`, `statx` and others, would make ours weak too, and a weak
//! reference pulls nothing out of `libc.a`.
//!
//! For the same reason it must hold no Rust code, whose calls LTO would leave undefined.

#![no_std]
#![no_builtins]
#![cfg(all(target_os = "linux", target_feature = "crt-static"))]

// The standard library links glibc's other parts, but not its resolver. It is named in this crate
// because GNU ld looks for a symbol only in the archives that follow the reference.
#[cfg(target_env = "gnu")]
#[link(name = "resolv", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// Defines a table. Its rows become macros, which expand where the bridge's types are in scope.
///
/// The addresses are written in assembly because a Rust declaration would need each symbol's true
/// type. They are in the order of the rows, the optional ones first.
macro_rules! table {
    (
        syntax($($syntax:ident)?)
        optional { $($weak:literal $weak_audience:ident($until:literal),)* }
        host { $($name:literal $audience:ident $(($release:literal))?,)* }
        aliases { $($alias:literal $alias_audience:ident($since:literal) = $target:literal,)* }
    ) => {
        /// The symbols that a host may lack, each with its audience.
        #[macro_export]
        macro_rules! optional {
            () => { &[$(($weak, Audience::$weak_audience($until))),*] };
        }

        /// The symbols that every host has, each with its audience.
        #[macro_export]
        macro_rules! host {
            () => { &[$(($name, Audience::$audience $(($release))?)),*] };
        }

        /// Other names for symbols or adapters, each with its audience and its target.
        #[macro_export]
        macro_rules! aliases {
            () => { &[$(($alias, Audience::$alias_audience($since), $target)),*] };
        }

        core::arch::global_asm!(
            ".pushsection .data.rel.ro.sograft_bridge, \"aw\"",
            ".balign 8",
            ".globl sograft_bridge_addresses",
            ".hidden sograft_bridge_addresses",
            "sograft_bridge_addresses:",
            concat!($(".weak ", $weak, "\n.quad ", $weak, "\n"),*),
            concat!($(".quad ", $name, "\n"),*),
            ".popsection",
            options($($syntax)?),
        );
    };
}

#[rustfmt::skip]
pub mod parts;

#[cfg(all(target_env = "gnu", target_arch = "aarch64"))]
mod aarch64_glibc;
#[cfg(all(target_env = "musl", target_arch = "aarch64"))]
mod aarch64_musl;
#[cfg(all(target_env = "gnu", target_arch = "riscv64"))]
mod riscv64_glibc;
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
mod x86_64_glibc;
#[cfg(all(target_env = "musl", target_arch = "x86_64"))]
mod x86_64_musl;
