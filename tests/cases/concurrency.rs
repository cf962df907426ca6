//! Loading beside threads, signals and `fork`. glibc wins some of these races only mostly, so it
//! does not run them here.

cases! {
    "concurrency" on_our_hosts:
    constructors_exclude_each_other
    dladdr_in_handler_during_open
    exit_during_constructor
    fork_during_throw
    fork_handler_after_close
    lookup_after_fork_during_walk
    open_on_own_small_stack
    open_while_iconv_unloads
    realtime_thread_opens
    set_ids_during_fork
    static_tls_during_thread_creation
    tls_blocks_use_up_mappings
    tls_first_used_by_late_signal
    walk_in_handler_during_close
}
