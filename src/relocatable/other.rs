//! A CPU whose object files are refused.

use super::rule::Cpu;

pub static CPU: Option<Cpu> = None;
