//! The corners where programs rely on glibc's loader.

cases! {
    "loader":
    alias_of_a_host_library
    cycle_through_root_keeps_order
    debugger_list_from_loaded_code
    dlerror_names_linker_script
    lazy_prelinked_plt
    open_waits_for_lease
    own_global_named_like_libm
    preferred_address
    private_unwinder_in_plugin
    rseq_area_published
    search_past_dead_mount
    unique_symbol_of_a_local_host_library
    vdso_by_name
}
