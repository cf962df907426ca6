//! Marks ranges for a profiler through NVTX, under whichever name this machine has it.
//!
//! ```sh
//! pip install --target target/nvtx nvidia-nvtx-cu12
//! cargo run --example nvtx -- target/nvtx/nvidia/nvtx/lib
//! ```

use std::ffi::{c_char, c_int};

use sograft::{Bindings, Candidates};

sograft::bindings! {
    struct Nvtx {
        fn push(message: *const c_char) -> c_int = "nvtxRangePushA";
        fn pop() -> c_int = "nvtxRangePop";
        fn mark(message: *const c_char) = "nvtxMarkA";
    }
}

fn main() -> sograft::Result<()> {
    let names = Candidates::new()
        .stem("nvToolsExt", &["1"])
        .stem("nvtx3interop", &["1"]);
    let candidates = std::env::args_os()
        .skip(1)
        .fold(names, Candidates::prefer_dir);

    // SAFETY: the declarations follow <nvtx3/nvToolsExt.h>, and each message is a C string.
    unsafe {
        let nvtx: Nvtx = candidates.bind()?;
        println!("using {:?}", nvtx.exports().path());
        // With no profiler attached, NVTX keeps no depth and answers -2.
        println!("depth {}", nvtx.push(c"epoch".as_ptr()));
        println!("depth {}", nvtx.push(c"batch".as_ptr()));
        nvtx.mark(c"loss computed".as_ptr());
        nvtx.pop();
        nvtx.pop();
    }
    Ok(())
}
