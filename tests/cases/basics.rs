//! Relocation, search, versions, TLS and constructors.

cases! {
    "core":
    constructor_order
    constructor_waits_for_thread
    exception_across_libraries
    failed_open_leaves_nothing
    hot_reload
    ifunc_resolver_calls_import
    noload_promotes_to_global
    open_from_constructor
    // GNU ld 2.40 packs relocations only for x86.
    #[cfg(target_arch = "x86_64")]
    packed_relative_relocations
    patchelf_rewritten
    rpath_and_runpath
    rtld_next_chain
    segment_aligned_2mib
    static_tls_earlier_threads
    static_tls_large
    thread_local_destructor_after_close
    #[cfg(target_arch = "x86_64")]
    tlsdesc_keeps_registers
    version_default_and_hidden
}
