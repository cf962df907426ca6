# The PVH boot protocol: this note names a 32-bit entry point, which `qemu -kernel` jumps to.
.pushsection .note.pvh, "a", @note
    .balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad start32
.popsection

.pushsection .data.boot, "aw"
    # The first gigabyte at its own addresses, in 2 MiB pages that allow everything.
    .balign 4096
level4:
    .quad level3 + 3
    .balign 4096
level3:
    .quad level2 + 3
    .balign 4096
level2:
    .set page, 0
    .rept 512
    .quad page << 21 | 0x83
    .set page, page + 1
    .endr
segments:
    .quad 0, 0x00af9b000000ffff
segment_table:
    .word 15
    .long segments
.popsection

.pushsection .bss.stack, "aw", @nobits
    .balign 16
    .zero 256 << 10
stack_top:
.popsection

.pushsection .text.boot, "ax"
.code32
.globl start32
start32:
    # Wide page tables, and SSE, which compilers use in ordinary plugins.
    mov $0x620, %eax
    mov %eax, %cr4
    mov $level4, %eax
    mov %eax, %cr3
    # Long mode, then paging.
    mov $0xc0000080, %ecx
    rdmsr
    or $0x100, %eax
    wrmsr
    mov $0x80000003, %eax
    mov %eax, %cr0
    lgdt segment_table
    ljmp $8, $start64
.code64
start64:
    lea stack_top(%rip), %rsp
    call {boot}
.popsection
