/* The static helpers, as data in the daemon: the table `embedded_helpers` of providers/kit/guest_image.c. */
        .macro helper machine, file
        .pushsection .rodata
1:      .asciz "\machine"
2:      .incbin "\file"
3:      .popsection
        .dc.a 1b, 2b, 3b - 2b
        .endm

        .section .data.rel.ro, "aw"
        .balign 8
        .globl embedded_helpers
embedded_helpers:
        HELPERS
        .dc.a 0, 0, 0

        .section .note.GNU-stack, "", %progbits
