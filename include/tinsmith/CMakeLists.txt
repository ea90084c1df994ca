tinsmith_tablegen(Dialect/Tin/IR/TinOps.td
  Dialect/Tin/IR/TinOps.h.inc -gen-op-decls
  Dialect/Tin/IR/TinOps.cpp.inc -gen-op-defs)
tinsmith_tablegen(Dialect/Tin/IR/KernelOps.td
  Dialect/Tin/IR/KernelOps.h.inc -gen-op-decls
  Dialect/Tin/IR/KernelOps.cpp.inc -gen-op-defs)
tinsmith_tablegen(Dialect/Tin/IR/TreeOps.td
  Dialect/Tin/IR/TreeOps.h.inc -gen-op-decls
  Dialect/Tin/IR/TreeOps.cpp.inc -gen-op-defs)
tinsmith_tablegen(Dialect/Tin/IR/CodegenAttributes.td
  Dialect/Tin/IR/TinEnums.h.inc -gen-enum-decls
  Dialect/Tin/IR/TinEnums.cpp.inc -gen-enum-defs
  Dialect/Tin/IR/TinAttributes.h.inc -gen-attrdef-decls
  Dialect/Tin/IR/TinAttributes.cpp.inc -gen-attrdef-defs)
tinsmith_tablegen(Dialect/Tin/IR/TinBase.td
  Dialect/Tin/IR/TinDialect.h.inc -gen-dialect-decls
  Dialect/Tin/IR/TinDialect.cpp.inc -gen-dialect-defs)
tinsmith_tablegen(Dialect/Tin/IR/Interfaces.td
  Dialect/Tin/IR/TinInterfaces.h.inc -gen-op-interface-decls
  Dialect/Tin/IR/TinInterfaces.cpp.inc -gen-op-interface-defs)
tinsmith_tablegen(Dialect/Tin/Layout/Passes.td
  Dialect/Tin/Layout/Passes.h.inc "-gen-pass-decls -name Layout")
tinsmith_tablegen(Dialect/Tin/Quantize/Passes.td
  Dialect/Tin/Quantize/Passes.h.inc "-gen-pass-decls -name Quantize")
tinsmith_tablegen(Dialect/Tin/Simplify/Passes.td
  Dialect/Tin/Simplify/Passes.h.inc "-gen-pass-decls -name Simplify")
tinsmith_tablegen(Conversion/Kernels/Passes.td
  Conversion/Kernels/Passes.h.inc "-gen-pass-decls -name Kernels")
tinsmith_tablegen(Target/CPU/Passes.td Target/CPU/Passes.h.inc "-gen-pass-decls -name Cpu")
tinsmith_tablegen(Conversion/Integer/Passes.td
  Conversion/Integer/Passes.h.inc "-gen-pass-decls -name Integer")
tinsmith_tablegen(Target/Vulkan/Passes.td Target/Vulkan/Passes.h.inc "-gen-pass-decls -name Vulkan")
tinsmith_tablegen(Target/NPU/Passes.td Target/NPU/Passes.h.inc "-gen-pass-decls -name Npu")
tinsmith_tablegen(Target/NPU/IR/NpuBase.td
  Target/NPU/IR/NpuDialect.h.inc -gen-dialect-decls
  Target/NPU/IR/NpuDialect.cpp.inc -gen-dialect-defs
  Target/NPU/IR/NpuEnums.h.inc -gen-enum-decls
  Target/NPU/IR/NpuEnums.cpp.inc -gen-enum-defs
  Target/NPU/IR/NpuAttributes.h.inc -gen-attrdef-decls
  Target/NPU/IR/NpuAttributes.cpp.inc -gen-attrdef-defs)
tinsmith_tablegen(Target/NPU/IR/NpuOps.td
  Target/NPU/IR/NpuOps.h.inc -gen-op-decls
  Target/NPU/IR/NpuOps.cpp.inc -gen-op-defs)
