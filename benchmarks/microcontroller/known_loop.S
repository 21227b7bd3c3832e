/* A loop of known length, to check the emulator: 6 instructions and 5 more a turn, 12 bytes of stack and 24 of flash. */
    .syntax unified
    .thumb
    .text
    .global run
    .thumb_func
run:
    push {r4, r5, lr}
    ldr r4, [r0]
    movs r5, #0
1:  bl add_three
    subs r4, #1
    bne 1b
    str r5, [r2]
    movs r0, #4
    pop {r4, r5, pc}

    .thumb_func
add_three:
    adds r5, #3
    bx lr
