//! Tests for sograft's hosts alone.

/// As `on_each_host!`, without the system loader: for what that fails, or leaves to chance.
#[macro_export]
macro_rules! on_our_hosts {
    ($($tests:tt)*) => {
        $crate::on_each_host!(@host dynamic Dynamic
            [cfg_attr(not(feature = "cli"), ignore = "needs --features cli; run by scripts/test")]
            $($tests)*);
        $crate::on_each_host!(@host static_glibc StaticGlibc
            [ignore = "needs a static build; run by scripts/test"] $($tests)*);
        #[cfg(not(target_arch = "riscv64"))]
        $crate::on_each_host!(@host static_musl StaticMusl
            [ignore = "needs the musl target; run by scripts/test"] $($tests)*);
    };
}
