//! Tables from names to words. They only compute: what the names mean is the linker's business.

mod name_table;
mod perfect;

pub use name_table::{Census, NameTable, NameTableBuilder};
