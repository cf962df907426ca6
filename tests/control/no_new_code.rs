//! Loading in a process where no memory may become executable, as systemd's
//! `MemoryDenyWriteExecute` arranges.

use crate::common::{Scratch, in_fresh_process};
use sograft::Library;

#[test]
#[ignore = "needs Linux 6.3 for PR_SET_MDWE; run by scripts/test"]
fn library_that_calls_dlsym_loads() {
    in_fresh_process(|| {
        let source = "#include <dlfcn.h>
            int seven(void) { return 7; }
            int ask(void) { return ((int (*)(void))dlsym(0, \"seven\"))(); }";
        let path = Scratch::new().c("plugin.so", source, &[]);
        // SAFETY: the call only restricts this process; the plugin is the one above.
        unsafe {
            let refuse_gain = libc::PR_MDWE_REFUSE_EXEC_GAIN as libc::c_ulong;
            assert_eq!(
                libc::prctl(libc::PR_SET_MDWE, refuse_gain, 0_u64, 0_u64, 0_u64),
                0
            );
            let plugin = Library::open(path).unwrap();
            assert_eq!(plugin.sym::<extern "C" fn() -> i32>("ask").unwrap()(), 7);
        }
    });
}
