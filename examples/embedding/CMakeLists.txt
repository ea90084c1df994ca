# Programs that use an installed runtime: cmake -S . -B build -DCMAKE_PREFIX_PATH=$(tinsmith prefix)
cmake_minimum_required(VERSION 3.20)
project(TinsmithExamples LANGUAGES C CXX)

if(NOT TARGET Tinsmith::runtime)
  find_package(Tinsmith 0.1 REQUIRED)
endif()

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE Tinsmith::runtime_static)

add_executable(generate generate.cpp)
target_compile_features(generate PRIVATE cxx_std_17)
target_link_libraries(generate PRIVATE Tinsmith::runtime)
