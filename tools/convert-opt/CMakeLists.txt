tinsmith_executable(convert-opt convert-opt.cpp)
target_link_libraries(convert-opt PRIVATE TinDriver)
