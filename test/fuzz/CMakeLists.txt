# libFuzzer's targets. An ordinary build only compiles them, for clang-tidy.

function(tinsmith_fuzzer name source)
  if(TINSMITH_FUZZ)
    add_executable(fuzz-${name} ${source} SanitizerOptions.cpp)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${source} SanitizerOptions.cpp)
  endif()
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
endfunction()

tinsmith_fuzzer(importer "ImporterFuzzer.cpp;ModelMutator.cpp" TinOnnxImport TinOnnx)
tinsmith_fuzzer(loader LoaderFuzzer.cpp tin_format tinrt_static)
tinsmith_fuzzer(npy NpyFuzzer.cpp TinNpy)
add_dependencies(fuzz-importer TinGenerated)
