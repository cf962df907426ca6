//! C's variable arguments on x86-64, which stable Rust can pass but not receive.

use crate::musl::printf_values::Significand;

/// What a `va_list` argument points to. Copying it is `va_copy`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::musl) struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u8,
    registers: *const u8,
}

/// Room for any one argument, aligned for the widest.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(in crate::musl) struct Argument(pub(in crate::musl) [u64; 2]);

impl Argument {
    /// `None` for an infinity or a NaN. The first digit has four bits, of which one is the integer.
    pub(in crate::musl) fn long_double_significand(self) -> Option<Significand> {
        let [bits, head] = self.0;
        let biased = head as i32 & 0x7fff;
        (biased != 0x7fff).then_some(Significand {
            is_negative: head & 0x8000 != 0,
            bits: bits.into(),
            places: 15,
            exponent: if bits == 0 { 0 } else { biased.max(1) - 16386 },
        })
    }
}

const INTEGERS_END: u32 = 6 * 8;
const FLOATS_END: u32 = INTEGERS_END + 8 * 16;

impl VaList {
    /// A list of arguments of any types: with no registers left, all come from memory. It must not
    /// be read once `arguments` is gone.
    pub(in crate::musl) fn of(arguments: &[Argument]) -> VaList {
        VaList {
            integer_offset: INTEGERS_END,
            float_offset: FLOATS_END,
            stack: arguments.as_ptr().cast(),
            registers: core::ptr::null(),
        }
    }

    /// Takes an integer or a pointer.
    pub(in crate::musl) unsafe fn integer(&mut self) -> u64 {
        if self.integer_offset >= INTEGERS_END {
            return self.pop();
        }
        self.integer_offset += 8;
        *self.registers.add(self.integer_offset as usize - 8).cast()
    }

    /// Takes the bits of a `double`.
    pub(in crate::musl) unsafe fn double(&mut self) -> u64 {
        if self.float_offset >= FLOATS_END {
            return self.pop();
        }
        self.float_offset += 16;
        *self.registers.add(self.float_offset as usize - 16).cast()
    }

    pub(in crate::musl) unsafe fn long_double(&mut self) -> Argument {
        self.stack = self.stack.map_addr(|address| address.next_multiple_of(16));
        Argument([self.pop(), self.pop()])
    }

    unsafe fn pop(&mut self) -> u64 {
        self.stack = self.stack.add(8);
        *self.stack.sub(8).cast()
    }
}

/// `variadic!(name(2) => target)` defines the C function `name(a, b, ...)`, which returns
/// `target(a, b, list)`. The fixed arguments must be integers or pointers.
macro_rules! variadic {
    ($name:ident(1) => $target:path) => { variadic!(@ $name, 1, "rsi", $target); };
    ($name:ident(2) => $target:path) => { variadic!(@ $name, 2, "rdx", $target); };
    ($name:ident(3) => $target:path) => { variadic!(@ $name, 3, "rcx", $target); };
    ($name:ident(4) => $target:path) => { variadic!(@ $name, 4, "r8", $target); };
    ($name:ident(5) => $target:path) => { variadic!(@ $name, 5, "r9", $target); };
    (@ $name:ident, $fixed:literal, $register:literal, $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                // The list at 0, then the register save area at 32.
                "sub rsp, 216",
                ".cfi_adjust_cfa_offset 216",
                "mov [rsp + 32], rdi",
                "mov [rsp + 40], rsi",
                "mov [rsp + 48], rdx",
                "mov [rsp + 56], rcx",
                "mov [rsp + 64], r8",
                "mov [rsp + 72], r9",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "movaps [rsp + 80 + 16 * \\n], xmm\\n",
                ".endr",
                concat!("mov dword ptr [rsp], 8 * ", $fixed),
                "mov dword ptr [rsp + 4], 48",
                "lea rax, [rsp + 224]",
                "mov [rsp + 8], rax",
                "lea rax, [rsp + 32]",
                "mov [rsp + 16], rax",
                concat!("mov ", $register, ", rsp"),
                "call {target}",
                "add rsp, 216",
                ".cfi_adjust_cfa_offset -216",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    };
}
