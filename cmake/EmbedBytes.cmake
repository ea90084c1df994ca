# cmake -DINPUT=FILE -DOUTPUT=FILE.inc -P EmbedBytes.cmake: writes the initialiser of a C array.
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE ".." "0x\\0," elements ${digits})
file(WRITE ${OUTPUT} "${elements}\n")
