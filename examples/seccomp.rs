//! A static program gives up the right to open files, then loads a plugin from memory and calls it.
//!
//! ```sh
//! cc -shared -fPIC -o plugin.so fixtures/control/confined.c
//! RUSTFLAGS='-C target-feature=+crt-static' cargo run --example seccomp --features bridge \
//!     --target x86_64-unknown-linux-gnu -- plugin.so
//! ```

use std::error::Error;
use std::ffi::{CStr, c_char, c_long};
use std::{env, fs, io};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
use sograft::{Library, Source};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const AUDIT_ARCH: u32 = 0xc000_00f3;

const ALLOWED: &[c_long] = &[
    // For the loader.
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_munmap,
    libc::SYS_madvise,
    libc::SYS_rt_sigprocmask,
    // `riscv_flush_icache`.
    #[cfg(target_arch = "riscv64")]
    259,
    // For `malloc`, `println!` and the end of `main`.
    libc::SYS_brk,
    libc::SYS_write,
    libc::SYS_sigaltstack,
    libc::SYS_exit_group,
];

/// From now on `openat` and `open` fail with `EPERM`, and any other call that is not allowed
/// ends the process.
fn confine() -> io::Result<()> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let finish = |action| step(BPF_RET, action, 0, 0);
    let kill = finish(libc::SECCOMP_RET_KILL_PROCESS);
    let rule = |call: c_long, action| [step(BPF_JMP | BPF_JEQ, call as u32, 0, 1), finish(action)];
    let refused = [
        libc::SYS_openat,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open,
    ];

    // `struct seccomp_data` starts with the call's number, then its architecture.
    let mut steps = vec![
        load(4),
        step(BPF_JMP | BPF_JEQ, AUDIT_ARCH, 1, 0),
        kill,
        load(0),
    ];
    steps.extend(
        ALLOWED
            .iter()
            .flat_map(|&call| rule(call, libc::SECCOMP_RET_ALLOW)),
    );
    let refuse = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
    steps.extend(refused.iter().flat_map(|&call| rule(call, refuse)));
    steps.push(kill);
    let program = sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the program outlives the call, which copies it.
    let is_confined = unsafe {
        libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            1_usize,
            0_usize,
            0_usize,
            0_usize,
        ) == 0
            && libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &program,
            ) == 0
    };
    is_confined
        .then_some(())
        .ok_or_else(io::Error::last_os_error)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).ok_or("usage: seccomp PLUGIN")?;
    let bytes = fs::read(&path)?;
    confine()?;
    println!(
        "the host opens a file: {}",
        fs::read(&path).expect_err("the filter forbids it")
    );

    // SAFETY: whoever names the plugin vouches for its code, and `report` gives a C string.
    unsafe {
        let plugin = Library::open(Source::bytes("plugin", &bytes))?;
        let report = plugin.sym::<extern "C" fn() -> *const c_char>("report")?;
        println!("{}", CStr::from_ptr(report()).to_string_lossy());
        Ok(plugin.close()?)
    }
}
