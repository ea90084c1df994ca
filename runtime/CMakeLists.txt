# The runtime. It also builds alone, without LLVM: cmake -S runtime -B build
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  project(TinsmithRuntime VERSION 0.1.0 LANGUAGES C CXX)
endif()

find_package(FlatBuffers CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(tin_abi INTERFACE)
target_include_directories(tin_abi INTERFACE include)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/artifact_generated.h
  COMMAND flatbuffers::flatc --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/format/artifact.fbs
  DEPENDS format/artifact.fbs)
add_custom_target(tin_schema DEPENDS ${generated}/artifact_generated.h)
get_target_property(flatbuffers flatbuffers::flatbuffers INTERFACE_INCLUDE_DIRECTORIES)
add_library(tin_format INTERFACE)
add_dependencies(tin_format tin_schema)
target_compile_features(tin_format INTERFACE cxx_std_17)
target_include_directories(tin_format INTERFACE format)
target_include_directories(tin_format SYSTEM INTERFACE ${generated} ${XXHASH_INCLUDE_DIR} ${flatbuffers})

add_library(tinrt_objects OBJECT
  src/Conversions.cpp
  src/CpuQuota.cpp
  src/CustomNode.cpp
  src/ElementType.cpp
  src/Execution.cpp
  src/Failure.cpp
  src/File.cpp
  src/Inputs.cpp
  src/Introspection.cpp
  src/Memory.cpp
  src/Model.cpp
  src/OptionsHandle.cpp
  src/OwnedTensors.cpp
  src/Pool.cpp
  src/Processor.cpp
  src/Selection.cpp
  src/Session.cpp
  src/State.cpp
  src/Subgraph.cpp
  src/Tensor.cpp
  src/ThreadPool.cpp
  src/Verification.cpp
  src/Vulkan/Api.cpp
  src/Vulkan/Device.cpp
  src/Vulkan/DeviceList.cpp
  src/Vulkan/Features.cpp
  src/Vulkan/PipelineCache.cpp
  src/Vulkan/Pipelines.cpp
  src/Vulkan/Recording.cpp
  src/Vulkan/Stream.cpp
  src/Vulkan/Weights.cpp)
target_include_directories(tinrt_objects PRIVATE src)
target_include_directories(tinrt_objects SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
target_link_libraries(tinrt_objects PRIVATE tin_abi tin_format)
target_compile_options(tinrt_objects PRIVATE -fno-exceptions -fno-rtti $<$<CONFIG:Release>:-O2>)
target_compile_definitions(tinrt_objects PRIVATE
  "TIN_API=__attribute__((visibility(\"default\")))")
set_target_properties(tinrt_objects PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16 POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

add_library(tinrt SHARED $<TARGET_OBJECTS:tinrt_objects>)
add_library(tinrt_static STATIC $<TARGET_OBJECTS:tinrt_objects>)
foreach(library tinrt tinrt_static)
  target_link_libraries(${library} PUBLIC $<BUILD_INTERFACE:tin_abi> PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
endforeach()
# The runtime needs nothing from the C++ library, which the compiler would add anyway.
target_link_options(tinrt PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tinrt PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(Tinsmith::runtime ALIAS tinrt)
add_library(Tinsmith::runtime_static ALIAS tinrt_static)
include(cmake/Install.cmake)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_subdirectory(../tools/tin-run tin-run)
  install(TARGETS tin-run)
  option(TINSMITH_BUILD_TESTS "Build the runtime's tests" OFF)
  if(TINSMITH_BUILD_TESTS)
    set(CMAKE_CXX_STANDARD 20) # The tests use the compiler's writer of artifacts.
    enable_testing()
    add_subdirectory(../test/runtime test)
  endif()
endif()
