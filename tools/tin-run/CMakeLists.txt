add_library(TinNpy STATIC Npy.cpp)
target_include_directories(TinNpy PUBLIC .)
target_compile_features(TinNpy PUBLIC cxx_std_17)
target_compile_options(TinNpy PUBLIC -fexceptions)
target_link_libraries(TinNpy PUBLIC tinrt_static)

add_executable(tin-run CommandLine.cpp Files.cpp Report.cpp SystemPosix.cpp tin-run.cpp
  ../../lib/Driver/StagedFile.cpp)
target_include_directories(tin-run PRIVATE ../../include)
target_link_libraries(tin-run PRIVATE TinNpy)
set_target_properties(tin-run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
