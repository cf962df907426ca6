//! A dynamic linker in pure Rust.
