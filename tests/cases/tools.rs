//! Wrappers and checkers see loaded code.

cases! {
    "tools":
    dlopen_wrapper_is_called
    leak_checker_sees_plugin
}
