# The target `tidy` runs clang-tidy on each of the project's sources. A source is checked again only
# once its object has been rebuilt, which covers the headers that it includes.

function(tinsmith_tidy_source target source)
  cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} is_generated)
  if(is_generated OR NOT source MATCHES "\\.c(pp)?$")
    return()
  endif()
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
  string(MAKE_C_IDENTIFIER ${name} stamp)
  set(stamp ${PROJECT_BINARY_DIR}/tidied/${stamp})
  get_property(stamps GLOBAL PROPERTY TINSMITH_TIDY_STAMPS)
  if(stamp IN_LIST stamps)
    return()
  endif()
  cmake_path(GET source FILENAME file)
  add_custom_command(OUTPUT ${stamp} COMMENT "Checking ${name}"
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/clang-tidy --quiet -p ${PROJECT_BINARY_DIR} ${source}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS "$<FILTER:$<TARGET_OBJECTS:${target}>,INCLUDE,/${file}.o$>"
            ${PROJECT_SOURCE_DIR}/.clang-tidy
    VERBATIM)
  set_property(GLOBAL APPEND PROPERTY TINSMITH_TIDY_STAMPS ${stamp})
endfunction()

function(tinsmith_tidy_folder folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
      tinsmith_tidy_source(${target} ${source})
    endforeach()
  endforeach()
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child ${children})
    tinsmith_tidy_folder(${child})
  endforeach()
endfunction()

tinsmith_tidy_folder(${PROJECT_SOURCE_DIR})
get_property(stamps GLOBAL PROPERTY TINSMITH_TIDY_STAMPS)
add_custom_target(tidy DEPENDS ${stamps})
