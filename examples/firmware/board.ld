/* A small part of the memory that QEMU's MPS2 and MPS3 boards have. */
MEMORY {
  flash (rx) : ORIGIN = 0, LENGTH = 512K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) } > flash
  .bss : { zeros = .; *(.bss .bss.*) zeros_end = .; } > ram
  /DISCARD/ : { *(.ARM.exidx*) }
  stack_end = ORIGIN(ram) + LENGTH(ram);
}
