//! Dates and time zones. musl reads some values of `TZ` otherwise than glibc, knows no leap
//! seconds, and unmaps a zone's names while a `struct tm` still points to them.

pub(super) mod asctime;
mod calendar;
pub(super) mod convert;
mod rule;
pub(super) mod strftime;
mod zone;
