//! A PC: booting into 64-bit mode, the serial port, and stopping.

use core::arch::{asm, global_asm};
use core::fmt;

macro_rules! println {
    ($($text:tt)*) => {
        _ = core::fmt::Write::write_fmt(
            &mut crate::machine::Serial,
            format_args!("{}\n", format_args!($($text)*)),
        )
    };
}

global_asm!(include_str!("boot.s"), boot = sym boot, options(att_syntax));

extern "C" fn boot() -> ! {
    if let Err(error) = crate::main() {
        println!("{error}");
    }
    stop()
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    println!("{info}");
    stop()
}

/// Resets the machine, which ends a QEMU that was started with `-no-reboot`.
fn stop() -> ! {
    const KEYBOARD_CONTROLLER: u16 = 0x64;
    const RESET: u8 = 0xfe;
    loop {
        write_port(KEYBOARD_CONTROLLER, RESET);
    }
}

fn write_port(port: u16, byte: u8) {
    // SAFETY: neither of the two ports that we write reaches memory.
    unsafe { asm!("out dx, al", in("dx") port, in("al") byte, options(nomem, nostack)) };
}

/// The first serial port. QEMU's is always ready for another byte.
pub struct Serial;

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| write_port(0x3f8, byte));
        Ok(())
    }
}
