//! The unwinder's functions by name, for a dynamic musl program, which does not export them.

macro_rules! by_name {
    ($($function:ident)*) => {
        /// What loaded code gets for this name, in place of any `libgcc_s`.
        #[allow(clashing_extern_declarations, reason = "only their addresses are used")]
        pub fn function(name: &[u8]) -> Option<usize> {
            unsafe extern "C" {
                $(fn $function();)*
            }
            $(if name == stringify!($function).as_bytes() {
                return Some($function as *const () as usize);
            })*
            None
        }
    };
}

by_name! {
    _Unwind_Backtrace _Unwind_DeleteException _Unwind_FindEnclosingFunction _Unwind_Find_FDE
    _Unwind_ForcedUnwind _Unwind_GetCFA _Unwind_GetDataRelBase _Unwind_GetGR _Unwind_GetIP
    _Unwind_GetIPInfo _Unwind_GetLanguageSpecificData _Unwind_GetRegionStart _Unwind_GetTextRelBase
    _Unwind_RaiseException _Unwind_Resume _Unwind_Resume_or_Rethrow _Unwind_SetGR _Unwind_SetIP
    __register_frame __register_frame_info __register_frame_info_bases __register_frame_info_table
    __register_frame_info_table_bases __register_frame_table
    __deregister_frame __deregister_frame_info __deregister_frame_info_bases
}
