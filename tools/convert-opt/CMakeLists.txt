tinsmith_executable(convert-opt convert-opt.cpp CommandLine.cpp OptionFlags.cpp Plugins.cpp)
target_link_libraries(convert-opt PRIVATE TinDriverQuantize)
