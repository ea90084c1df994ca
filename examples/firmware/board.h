/* Output through the debugger, or through QEMU in its place. */
#ifndef BOARD_H
#define BOARD_H

void board_print(const char *text);
/* A space, and eight hexadecimal digits. */
void board_print_bits(float number);

#endif
