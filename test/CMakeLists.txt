configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/runtime)
  add_subdirectory(runtime)
endif()
