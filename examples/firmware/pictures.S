/* Links the file of pictures in. */
  .section .rodata
  .balign 4
  .global pictures, pictures_end
pictures:
  .incbin "pictures.bin"
pictures_end:
