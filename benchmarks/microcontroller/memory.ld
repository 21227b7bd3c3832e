/* The memory of the emulated board. emulator.py loads the variables, so there is no startup code. */
ENTRY(run)
SECTIONS
{
    . = 0x1000;
    .text : { *(.text*) *(.rodata*) }
    . = 0x20000000;
    .data : { *(.data*) }
    .bss : { *(.bss*) *(COMMON) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
