//! A close leaves nothing dangling and nothing used up. glibc crashes in most of these.

cases! {
    "unloading" on_our_hosts:
    close_with_openmp_workers
    environment_after_close
    key_destructor_after_close
    stale_handle_refused
    thread_keys_after_reload
}
