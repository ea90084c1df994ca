# Tests of the compiler's own algorithms.
find_package(GTest CONFIG REQUIRED)

tinsmith_executable(unit-tests AbiTest.cpp ArrayTest.cpp DimTest.cpp)
target_link_libraries(unit-tests PRIVATE TinIR TinCpuAbi GTest::gtest_main)
target_compile_definitions(unit-tests PRIVATE TINSMITH_CLANG="${LLVM_TOOLS_BINARY_DIR}/clang"
                           TINSMITH_RUNTIME_INCLUDE="${PROJECT_SOURCE_DIR}/runtime/include")
add_test(NAME unit COMMAND unit-tests)
