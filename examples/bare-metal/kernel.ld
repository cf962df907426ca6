ENTRY(start32)

SECTIONS {
    . = 1M;
    .note : { KEEP(*(.note.pvh)) }
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.* .got .got.*) }
    .bss : { *(.bss .bss.*) }
}
