# With this folder of the build in LD_LIBRARY_PATH, lavapipe computes as less forgiving drivers do.
find_library(VULKAN_LOADER vulkan REQUIRED)
add_library(twisted-vulkan SHARED Loader.cpp Platforms.cpp SmallDevices.cpp Twists.cpp)
target_compile_definitions(twisted-vulkan PRIVATE TIN_REAL_LOADER="${VULKAN_LOADER}")
target_link_libraries(twisted-vulkan PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(twisted-vulkan PROPERTIES
  OUTPUT_NAME vulkan SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
