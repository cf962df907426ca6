//! How full the static TLS arena is.
#![forbid(unsafe_code)]

/// The size and use of the static TLS arena, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaticTls {
    /// What the program was built with: `SOGRAFT_STATIC_TLS`, or by default 4,096. On bare
    /// metal it is 0.
    pub capacity: usize,
    /// What loaded libraries take.
    pub used: usize,
}

/// Reports the arena that holds the TLS of libraries built with the initial-exec model.
///
/// Every thread of the program carries the arena. To change its size, set the environment
/// variable `SOGRAFT_STATIC_TLS` to a number of bytes when building.
pub fn static_tls() -> StaticTls {
    let (capacity, used) = super::arena_usage();
    StaticTls { capacity, used }
}
