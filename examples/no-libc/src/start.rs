//! From the kernel's jump to `main`, and back.

use alloc::{format, vec::Vec};
use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_char};

#[cfg(target_arch = "x86_64")]
global_asm!(
    ".globl _start",
    "_start:",
    "lea rdi, [rip + __ehdr_start]",
    "call {relocate}",
    "mov rdi, [rsp]",
    "lea rsi, [rsp + 8]",
    "call {enter}",
    relocate = sym relocate,
    enter = sym enter,
);

#[cfg(target_arch = "aarch64")]
global_asm!(
    ".globl _start",
    "_start:",
    "adrp x0, __ehdr_start",
    "bl {relocate}",
    "ldr x0, [sp]",
    "add x1, sp, 8",
    "bl {enter}",
    relocate = sym relocate,
    enter = sym enter,
);

// The linker may turn accesses to data into ones that count from `gp`.
#[cfg(target_arch = "riscv64")]
global_asm!(
    ".globl _start",
    "_start:",
    ".option push",
    ".option norelax",
    "lla gp, __global_pointer$",
    ".option pop",
    "lla a0, __ehdr_start",
    "call {relocate}",
    "ld a0, 0(sp)",
    "addi a1, sp, 8",
    "call {enter}",
    relocate = sym relocate,
    enter = sym enter,
);

/// Applies a static PIE's own relocations, which name no other file. Until it returns no pointer in
/// the program's data is valid, so it calls nothing, not even an iterator.
unsafe extern "C" fn relocate(base: usize) {
    const PT_DYNAMIC: u32 = 2;
    const DT_SYMTAB: usize = 6;
    const DT_RELA: usize = 7;
    const DT_RELASZ: usize = 8;
    macro_rules! at {
        ($type:ty, $offset:expr) => {
            *((base + $offset) as *mut $type)
        };
    }
    // SAFETY: `base` is our ELF header, and a PIE's link-time addresses count from there.
    unsafe {
        let (mut header, mut entry) = (at!(usize, 32), 0);
        let headers_end = header + 56 * at!(u16, 56) as usize;
        while header < headers_end {
            if at!(u32, header) == PT_DYNAMIC {
                entry = at!(usize, header + 16);
            }
            header += 56;
        }
        let (mut symbols, mut table, mut size) = (0, 0, 0);
        while entry != 0 && at!(usize, entry) != 0 {
            match at!(usize, entry) {
                DT_SYMTAB => symbols = at!(usize, entry + 8),
                DT_RELA => table = at!(usize, entry + 8),
                DT_RELASZ => size = at!(usize, entry + 8),
                _ => {}
            }
            entry += 16;
        }
        while size > 0 {
            size -= 24;
            let entry = table + size;
            let symbol = symbols + 24 * at!(u32, entry + 12) as usize;
            let value = at!(usize, symbol + 8) + at!(usize, entry + 16);
            match at!(u32, entry + 8) {
                // Padding.
                0 => {}
                // An offset in TLS, which the other CPUs' linkers put in the code.
                #[cfg(target_arch = "riscv64")]
                11 => at!(usize, at!(usize, entry)) = value,
                _ => at!(usize, at!(usize, entry)) = base + value,
            }
        }
    }
}

unsafe extern "C" fn enter(count: usize, values: *const *const c_char) -> ! {
    // SAFETY: the kernel has put that many C strings on the stack.
    let arguments = (0..count).map(|index| unsafe { CStr::from_ptr(*values.add(index)) });
    exit(crate::main(&arguments.collect::<Vec<_>>()))
}

pub fn exit(status: i32) -> ! {
    // SAFETY: `exit_group` does not return.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", in("rax") 231, in("edi") status, options(noreturn));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") 94, in("w0") status, options(noreturn));
        #[cfg(target_arch = "riscv64")]
        asm!("ecall", in("a7") 94, in("a0") status, options(noreturn));
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    crate::host::print(format!("{info}").as_bytes());
    exit(101)
}
