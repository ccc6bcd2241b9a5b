/* The gate is a flat image with no relocations. Its data is mapped right behind it. */
SECTIONS
{
    . = 0;
    .text : { *(.header) *(.uses) *(.text*) *(.rodata*) }
    gate_data = ALIGN(20480);
    .unwanted : { *(.data*) *(.bss*) *(.got*) }
    /DISCARD/ : { *(.note*) *(.comment) *(.eh_frame*) }
}
ASSERT(SIZEOF(.text) <= 20480, "the gate is larger than GATE_CODE_BYTES")
ASSERT(SIZEOF(.unwanted) == 0, "the gate has variables outside struct gate_data")
