# With libamx.so in LD_PRELOAD, a processor without AMX runs its instructions.
add_library(amx SHARED Counter.cpp Decoder.cpp Tiles.cpp)
# A signal's handler must not allocate a thread's variables, and the hardware rounds each product.
target_compile_options(amx PRIVATE -O2 -ftls-model=initial-exec -ffp-contract=off)
set_target_properties(amx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
