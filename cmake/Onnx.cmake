# Builds ONNX's protobuf classes, schemas, checker and parser from the sources in its Python package.

find_package(Protobuf REQUIRED)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_sources OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Only the sources are copied, so that the rest of site-packages stays off the include path.
set(onnx_root ${PROJECT_BINARY_DIR}/third_party)
file(COPY ${onnx_sources} DESTINATION ${onnx_root} FILES_MATCHING
     PATTERN *.h PATTERN *.cc PATTERN *.proto
     PATTERN *.pb.h EXCLUDE PATTERN *.pb.cc EXCLUDE PATTERN backend EXCLUDE PATTERN test EXCLUDE)

set(onnx_protos onnx/onnx-ml onnx/onnx-data onnx/onnx-operators-ml)
list(TRANSFORM onnx_protos PREPEND ${onnx_root}/)
list(TRANSFORM onnx_protos APPEND .pb.cc OUTPUT_VARIABLE onnx_generated)
list(TRANSFORM onnx_protos APPEND .pb.h OUTPUT_VARIABLE onnx_generated_headers)
list(TRANSFORM onnx_protos APPEND .proto)
add_custom_command(OUTPUT ${onnx_generated} ${onnx_generated_headers}
  COMMAND protobuf::protoc -I${onnx_root} --cpp_out=lite:${onnx_root} ${onnx_protos}
  DEPENDS ${onnx_protos} VERBATIM)
add_custom_target(TinOnnxProtos DEPENDS ${onnx_generated_headers})
add_dependencies(TinGenerated TinOnnxProtos)

file(GLOB_RECURSE onnx_files ${onnx_root}/onnx/*.cc)
list(FILTER onnx_files EXCLUDE REGEX "cpp2py_export|\\.pb\\.cc$")
add_library(TinOnnx STATIC ${onnx_files} ${onnx_generated})
add_dependencies(TinOnnx TinOnnxProtos)
target_include_directories(TinOnnx SYSTEM PUBLIC ${onnx_root})
# The Python package has its own copy of these symbols, so ours stay hidden.
set_target_properties(TinOnnx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_definitions(TinOnnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_API= ONNX_USE_LITE_PROTO
                           PRIVATE __ONNX_NO_DOC_STRINGS)
target_compile_options(TinOnnx PRIVATE -w -O0)
target_precompile_headers(TinOnnx PRIVATE <onnx/defs/function.h> <onnx/defs/schema.h>
                          <onnx/defs/shape_inference.h>)
target_compile_options(TinOnnx PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
set_source_files_properties(${onnx_generated} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(TinOnnx PUBLIC protobuf::libprotobuf-lite)
