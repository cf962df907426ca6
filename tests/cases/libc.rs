//! What libc does for loaded code, where a static host could silently differ from glibc.

cases! {
    "libc":
    address_and_protocol_text
    backtrace_from_crash_handler
    cancel_in_blocking_calls
    cancel_unwinds_from_anywhere
    checked_longjmp_off_local_signal_stack
    child_outlives_its_first_thread
    exit_while_thread_reads_stdin
    float128_mathematics
    // The port is younger than that version.
    #[cfg(not(target_arch = "riscv64"))]
    fmemopen_first_version
    getcwd_allocates_asked_size
    getenv_result_outlives_setenv
    gmtime_is_gmt
    iconv_suffixes
    #[cfg(target_arch = "x86_64")]
    inlined_thread_record
    libc_name_never_called
    line_speed_of_an_older_library
    locale_name_round_trip
    lookups_keep_their_own_results
    main_thread_exits_first
    // There glibc copies forwards.
    #[cfg(not(target_arch = "riscv64"))]
    memcpy_overlapping
    mount_table_fields
    rwlock_relock_is_reported
    script_without_interpreter_line
    sigwaitinfo_interrupted
    spawn_closes_descriptors
    stream_turns_from_reading_to_writing
    thread_local_destructor_before_keys
    time_zone_with_digits
    timer_thread_stack
    wide_printf_in_the_c_locale
    wide_stream_output
}
