# Tests of the compiler's own algorithms.
find_package(GTest CONFIG REQUIRED)

tinsmith_executable(unit-tests ArrayTest.cpp DimTest.cpp)
target_link_libraries(unit-tests PRIVATE TinIR GTest::gtest_main)
add_test(NAME unit COMMAND unit-tests)
