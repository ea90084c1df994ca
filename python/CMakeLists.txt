# The extension tinsmith._core, and under the build's python/ a package that is ready to import.

execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tinsmith)
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
Python_add_library(TinPython MODULE WITH_SOABI ${sources})
tinsmith_use_mlir(TinPython)
target_link_libraries(TinPython PRIVATE TinDriverQuantize pybind11::headers)
# The onnx and onnxruntime packages have their own copies of ONNX's symbols, so ours stay hidden.
target_link_options(TinPython PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
# See bindings/Gil.cpp.
target_link_options(TinPython PRIVATE
                    LINKER:--wrap=PyObject_Vectorcall,--wrap=PyIter_Next,--wrap=_Py_Dealloc)
set_target_properties(TinPython PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# The package's modules and subpackages are links to the sources, so an edit needs no build.
file(GLOB linked ${package}/*)
foreach(path ${linked})
  if(IS_SYMLINK ${path})
    file(REMOVE ${path})
  endif()
endforeach()
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tinsmith
     tinsmith/*.py tinsmith/*.pyi tinsmith/py.typed tinsmith/*/__init__.py)
list(TRANSFORM names REPLACE "/__init__.py$" "")
file(MAKE_DIRECTORY ${package})
foreach(name ${names})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tinsmith/${name} ${package}/${name} SYMBOLIC)
endforeach()

configure_file(tinsmith.sh.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tinsmith @ONLY)

# The prefix is the package's folder `native`.
install(TARGETS TinPython DESTINATION .. COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS convert-opt tin-run COMPONENT wheel)
set_target_properties(TinPython convert-opt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
