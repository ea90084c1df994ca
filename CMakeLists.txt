cmake_minimum_required(VERSION 3.25)

set(TINSMITH_LLVM_PREFIX /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and lld 22 are installed")
if(NOT EXISTS ${TINSMITH_LLVM_PREFIX}/lib/cmake/mlir)
  message(FATAL_ERROR
    "MLIR 22 is not under ${TINSMITH_LLVM_PREFIX}. On Debian 12, `./dev setup` installs all that the "
    "build needs. Elsewhere, install LLVM, MLIR, lld and Clang 22, and set TINSMITH_LLVM_PREFIX.")
endif()
if(NOT DEFINED CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${TINSMITH_LLVM_PREFIX}/bin/clang)
  set(CMAKE_CXX_COMPILER ${TINSMITH_LLVM_PREFIX}/bin/clang++)
endif()

project(Tinsmith VERSION 0.1.0 LANGUAGES C CXX)

option(TINSMITH_BUILD_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -Wno-sign-compare -Wno-deprecated-declarations
                    -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld -Wl,--gc-sections)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/Mlir.cmake)
include(cmake/Onnx.cmake)

add_subdirectory(runtime)
add_subdirectory(include/tinsmith)
add_subdirectory(lib)
add_subdirectory(tools/convert-opt)
add_subdirectory(tools/tin-run)
add_subdirectory(python)
if(TINSMITH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(examples/embedding)
  include(cmake/Tidy.cmake)
endif()
