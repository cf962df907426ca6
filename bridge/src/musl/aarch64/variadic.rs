//! C's variable arguments on AArch64, which stable Rust can pass but not receive.

use crate::musl::printf_values::Significand;

/// A `va_list`. It is too large for registers, so an argument of this type is the address of a copy.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::musl) struct VaList {
    stack: *const u8,
    /// The ends of the saved registers.
    integers: *const u8,
    floats: *const u8,
    /// From those ends, so negative while a register is left.
    integer_offset: i32,
    float_offset: i32,
}

/// Room for any one argument, aligned for the widest.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(in crate::musl) struct Argument(pub(in crate::musl) [u64; 2]);

impl Argument {
    /// `None` for an infinity or a NaN. The first digit is the one bit that is not stored.
    pub(in crate::musl) fn long_double_significand(self) -> Option<Significand> {
        let [low, high] = self.0;
        let biased = (high >> 48) as i32 & 0x7fff;
        let head = high << 16 >> 16 | u64::from(biased != 0) << 48;
        let bits = u128::from(head) << 64 | u128::from(low);
        (biased != 0x7fff).then_some(Significand {
            is_negative: high >> 63 != 0,
            bits,
            places: 28,
            exponent: if bits == 0 { 0 } else { biased.max(1) - 16383 },
        })
    }
}

impl VaList {
    /// A list of arguments of any types: with no registers left, all come from memory. It must not
    /// be read once `arguments` is gone.
    pub(in crate::musl) fn of(arguments: &[Argument]) -> VaList {
        VaList {
            stack: arguments.as_ptr().cast(),
            integers: core::ptr::null(),
            floats: core::ptr::null(),
            integer_offset: 0,
            float_offset: 0,
        }
    }

    /// Takes an integer or a pointer.
    pub(in crate::musl) unsafe fn integer(&mut self) -> u64 {
        if self.integer_offset >= 0 {
            return self.pop();
        }
        self.integer_offset += 8;
        *self
            .integers
            .offset(self.integer_offset as isize - 8)
            .cast()
    }

    /// Takes the bits of a `double`.
    pub(in crate::musl) unsafe fn double(&mut self) -> u64 {
        match self.vector_register() {
            Some(Argument([bits, _])) => bits,
            None => self.pop(),
        }
    }

    pub(in crate::musl) unsafe fn long_double(&mut self) -> Argument {
        self.vector_register().unwrap_or_else(|| {
            self.stack = self.stack.map_addr(|address| address.next_multiple_of(16));
            Argument([self.pop(), self.pop()])
        })
    }

    unsafe fn vector_register(&mut self) -> Option<Argument> {
        (self.float_offset < 0).then(|| {
            self.float_offset += 16;
            *self.floats.offset(self.float_offset as isize - 16).cast()
        })
    }

    unsafe fn pop(&mut self) -> u64 {
        self.stack = self.stack.add(8);
        *self.stack.sub(8).cast()
    }
}

/// `variadic!(name(2) => target)` defines the C function `name(a, b, ...)`, which returns
/// `target(a, b, list)`. The fixed arguments must be integers or pointers.
macro_rules! variadic {
    ($name:ident($fixed:literal) => $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                // The frame record at 0, the list at 16, x0 to x7 at 48, q0 to q7 at 112.
                "stp x29, x30, [sp, -240]!",
                ".cfi_def_cfa_offset 240",
                ".cfi_rel_offset x29, 0",
                ".cfi_rel_offset x30, 8",
                "mov x29, sp",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "str x\\n, [sp, 48 + 8 * \\n]",
                "str q\\n, [sp, 112 + 16 * \\n]",
                ".endr",
                "add x9, sp, 240",
                "add x10, sp, 112",
                "stp x9, x10, [sp, 16]",
                "str x9, [sp, 32]",
                concat!("mov w9, 8 * ", $fixed, " - 64"),
                "mov w10, -128",
                "stp w9, w10, [sp, 40]",
                concat!("add x", $fixed, ", sp, 16"),
                "bl {target}",
                "ldp x29, x30, [sp], 240",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    };
}
