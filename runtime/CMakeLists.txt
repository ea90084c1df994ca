# The runtime. It also builds alone, without LLVM: cmake -S runtime -B build
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  project(TinsmithRuntime VERSION 0.1.0 LANGUAGES C CXX)
endif()

option(TINSMITH_VULKAN "Let the runtime run models on a GPU, through Vulkan" ON)

find_package(FlatBuffers CONFIG REQUIRED)
find_package(Threads REQUIRED)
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

# The compiler follows recipes too. A program that has both takes this object from only one.
set(TINSMITH_RECIPE_FLAGS -ffp-contract=off -fno-exceptions -fno-rtti -Wno-psabi CACHE INTERNAL "")
add_library(tin_recipes_object OBJECT format/Recipe.cpp)
target_compile_features(tin_recipes_object PRIVATE cxx_std_17)
target_compile_options(tin_recipes_object PRIVATE ${TINSMITH_RECIPE_FLAGS} $<$<CONFIG:Release>:-O2>)
set_target_properties(tin_recipes_object PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
add_library(tin_recipes STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tin_recipes_object>)
target_include_directories(tin_recipes INTERFACE format)

# tin_runtime_objects(NAME FILE...): one part of the runtime, from files under src.
function(tin_runtime_objects name)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/src)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE ${folder})
  target_link_libraries(${name} PRIVATE tin_abi tin_format)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti $<$<CONFIG:Release>:-O2>)
  target_compile_definitions(${name} PRIVATE "TIN_API=__attribute__((visibility(\"default\")))")
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# tin_runtime_library(NAME SHARED|STATIC GPU_OBJECTS)
function(tin_runtime_library name kind gpu)
  add_library(${name} ${kind}
    $<TARGET_OBJECTS:tinrt_core> $<TARGET_OBJECTS:tinrt_platform> $<TARGET_OBJECTS:${gpu}>
    $<TARGET_OBJECTS:tin_recipes_object>)
  target_link_libraries(${name}
    PUBLIC $<BUILD_INTERFACE:tin_abi> PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  if(kind STREQUAL SHARED)
    set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    # The runtime needs nothing from the C++ library, which the compiler would add anyway.
    target_link_options(${name} PRIVATE LINKER:--as-needed LINKER:--version-script=${exports})
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
  endif()
endfunction()

tin_runtime_objects(tinrt_core
  Conversions.cpp
  CustomNode.cpp
  ElementType.cpp
  Execution.cpp
  Failure.cpp
  File.cpp
  Float16.cpp
  Inflate.cpp
  Inputs.cpp
  Introspection.cpp
  Memory.cpp
  Model.cpp
  OptionsHandle.cpp
  OwnedTensors.cpp
  PackedWeights.cpp
  Pool.cpp
  Processor.cpp
  Selection.cpp
  Session.cpp
  State.cpp
  StateRows.cpp
  Subgraph.cpp
  Tensor.cpp
  ThreadPool.cpp
  Verification.cpp)

# What implements Platform/Platform.h on each system.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  tin_runtime_objects(tinrt_platform
    Platform/Linux/CpuQuota.cpp
    Platform/Linux/Hwcaps.cpp
    Platform/Linux/Permissions.cpp
    Platform/Linux/Scheduling.cpp
    Platform/Linux/System.cpp
    Platform/Posix/Files.cpp
    Platform/Posix/Pages.cpp
    Platform/Posix/Process.cpp
    Platform/X86/Cpuid.cpp)
  target_compile_definitions(tinrt_platform PRIVATE _FILE_OFFSET_BITS=64)
else()
  message(FATAL_ERROR "The runtime has no port to ${CMAKE_SYSTEM_NAME}. Compile the model with "
    "--emit static, whose standalone function needs none, or see 'Porting' in docs/runtime.md.")
endif()

# What implements Gpu.h.
if(TINSMITH_VULKAN)
  find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
  if(NOT VULKAN_INCLUDE_DIR)
    message(FATAL_ERROR "Vulkan's headers are missing. Install them, or pass -DTINSMITH_VULKAN=OFF.")
  endif()
  tin_runtime_objects(tinrt_gpu
    Vulkan/Api.cpp
    Vulkan/Device.cpp
    Vulkan/DeviceList.cpp
    Vulkan/Features.cpp
    Vulkan/Gpu.cpp
    Vulkan/PipelineCache.cpp
    Vulkan/Pipelines.cpp
    Vulkan/Recording.cpp
    Vulkan/Stream.cpp
    Vulkan/Weights.cpp)
  # It waits for the device far longer than it computes.
  target_compile_options(tinrt_gpu PRIVATE $<$<CONFIG:Release>:-Os>)
  target_include_directories(tinrt_gpu SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
else()
  tin_runtime_objects(tinrt_gpu NoGpu.cpp)
endif()

tin_runtime_library(tinrt SHARED tinrt_gpu)
tin_runtime_library(tinrt_static STATIC tinrt_gpu)
set_target_properties(tinrt tinrt_static PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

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
