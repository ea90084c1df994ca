# One library a folder. Each may use only those above it.

tinsmith_library(TinIR Dialect/Tin/IR)
tinsmith_library(TinInterpreter Dialect/Tin/Interpreter TinIR)
tinsmith_library(TinSimplify Dialect/Tin/Simplify TinInterpreter)
tinsmith_library(TinLayout Dialect/Tin/Layout TinSimplify)
tinsmith_library(TinOnnxCommon Conversion/ONNX/Common TinIR TinOnnx)
tinsmith_library(TinOnnxImport Conversion/ONNX/Import TinOnnxCommon TinInterpreter)

tinsmith_library(TinDriver Driver TinIR)
set_source_files_properties(Driver/Compile.cpp PROPERTIES
                            COMPILE_DEFINITIONS TINSMITH_VERSION="${PROJECT_VERSION}")
foreach(library TinOnnxImport TinInterpreter TinSimplify TinLayout TinKernels TinCpu tin_format)
  if(TARGET ${library})
    target_link_libraries(TinDriver PUBLIC ${library})
    target_compile_definitions(TinDriver PUBLIC HAS_${library})
  endif()
endforeach()
