# One library a folder. Each may use only those above it.

tinsmith_library(TinIR Dialect/Tin/IR)
