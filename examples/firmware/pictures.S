/* Links the file of pictures in. */
  .section .rodata
  .global pictures, pictures_end
pictures:
  .incbin "pictures.bin"
pictures_end:
