/* The static helper, as data in the daemon. */
        .section .rodata
        .globl embedded_guest, embedded_guest_size, embedded_guest_machine
embedded_guest:
        .incbin GUEST
1:      .balign 8
embedded_guest_size:
        .quad 1b - embedded_guest
embedded_guest_machine:
        .asciz MACHINE

        .section .note.GNU-stack, "", %progbits
