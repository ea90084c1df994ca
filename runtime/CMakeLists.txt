# The runtime. It also builds alone, without LLVM: cmake -S runtime -B build
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()
if(NOT PROJECT_NAME STREQUAL Tinsmith)
  project(TinsmithRuntime VERSION 0.1.0 LANGUAGES C CXX)
endif()

option(TINSMITH_VULKAN "Let the runtime run models on a GPU, through Vulkan" ON)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_library(tin_abi INTERFACE)
target_include_directories(tin_abi INTERFACE include)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/artifact_generated.h
  COMMAND ${TINSMITH_FLATC} --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/format/artifact.fbs
  DEPENDS format/artifact.fbs)
add_custom_target(tin_schema DEPENDS ${generated}/artifact_generated.h)
add_library(tin_format INTERFACE)
add_dependencies(tin_format tin_schema)
target_compile_features(tin_format INTERFACE cxx_std_17)
target_include_directories(tin_format INTERFACE format)
target_include_directories(tin_format SYSTEM INTERFACE ${generated} ${tin_headers})

# The compiler follows recipes too. A program that has both takes this object from only one.
set(TINSMITH_RECIPE_FLAGS -ffp-contract=off -fno-exceptions -fno-rtti -Wno-psabi CACHE INTERNAL "")
add_library(tin_recipes_object OBJECT format/Recipe.cpp)
tin_compile_for(tin_recipes_object SPEED ${TINSMITH_RECIPE_FLAGS})
add_library(tin_recipes STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tin_recipes_object>)
target_include_directories(tin_recipes INTERFACE format)

tin_runtime_objects(tinrt_core
  CustomNode.cpp
  ElementType.cpp
  Execution.cpp
  Failure.cpp
  File.cpp
  Fill.cpp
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
  Triple.cpp
  Verification.cpp)

# Where the runtime itself spends time. The rest is compiled for size.
tin_runtime_objects(tinrt_loops FOR_SPEED
  Checksum.cpp
  Float16.cpp
  Inflate.cpp
  Pixels.cpp
  ThreadPool.cpp)

# What implements Platform/Platform.h on each system.
set(posix Posix/Files.cpp Posix/Pages.cpp Posix/Process.cpp)
if(CMAKE_SYSTEM_NAME MATCHES "^(Linux|Android)$")
  set(port ${posix}
    Linux/Code.cpp
    Linux/CpuQuota.cpp
    Linux/Hwcaps.cpp
    Linux/Lines.cpp
    Linux/LittleCores.cpp
    Linux/Permissions.cpp
    Linux/Scheduling.cpp
    Linux/System.cpp)
elseif(APPLE)
  set(port ${posix}
    Apple/Code.cpp
    Apple/Features.cpp
    Apple/Scheduling.cpp
    Apple/System.cpp)
elseif(WIN32)
  set(port
    Windows/Features.cpp
    Windows/Files.cpp
    Windows/Pages.cpp
    Windows/Process.cpp
    Windows/Scheduling.cpp)
else()
  message(FATAL_ERROR "The runtime has no port to ${CMAKE_SYSTEM_NAME}. Compile the model with "
    "--emit static, whose standalone function needs none, or see 'Porting' in docs/runtime.md.")
endif()
list(TRANSFORM port PREPEND Platform/)
tin_runtime_objects(tinrt_platform ${port} Platform/X86/Cpuid.cpp)
target_compile_definitions(tinrt_platform PRIVATE
  $<IF:$<BOOL:${WIN32}>,_WIN32_WINNT=0x0A00,_FILE_OFFSET_BITS=64>)

# What implements Gpu.h.
if(TINSMITH_VULKAN)
  tin_runtime_objects(tinrt_gpu
    Vulkan/Api.cpp
    Vulkan/Arenas.cpp
    Vulkan/Device.cpp
    Vulkan/DeviceList.cpp
    Vulkan/DeviceModels.cpp
    Vulkan/Features.cpp
    Vulkan/Gpu.cpp
    Vulkan/Pieces.cpp
    Vulkan/PipelineCache.cpp
    Vulkan/Pipelines.cpp
    Vulkan/Recording.cpp
    Vulkan/StateMirror.cpp
    Vulkan/Stream.cpp
    Vulkan/Tuning.cpp
    Vulkan/Weights.cpp)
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
