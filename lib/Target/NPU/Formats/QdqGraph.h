// An ONNX graph under construction, whose tensors are quantized as QNN takes them.
#pragma once

#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/StringSet.h"

#include <variant>

namespace tinsmith::npu {

class QdqGraph {
public:
  using Names = llvm::SmallVector<std::string>;
  using Attribute = std::pair<llvm::StringRef, std::variant<int64_t, float, Ints, llvm::StringRef>>;

  /// The name, or if that is taken the name with a number.
  std::string claim(const std::string &wanted);

  std::string constant(const tin::Array &data);
  /// A vector of i64.
  std::string list(llvm::ArrayRef<int64_t> values, mlir::MLIRContext *context);
  /// Gives the name of its result.
  std::string node(llvm::StringRef type, llvm::ArrayRef<std::string> inputs,
                   llvm::ArrayRef<Attribute> attributes = {});
  /// These two leave a tensor without a scale as it is. With `scales`, it has one for each index of
  /// its first axis.
  std::string dequantize(const std::string &stored, Encoding encoding,
                         llvm::ArrayRef<float> scales = {});
  std::string quantize(const std::string &real, Encoding encoding);

  static void declare(onnx::ValueInfoProto &port, const std::string &name, Tensor like);
  static int32_t numberOf(mlir::Type element);
  /// Null for a type that is never written.
  static mlir::Type elementOf(int32_t number, mlir::MLIRContext &context);

  onnx::GraphProto proto;
  /// What the names of new nodes and tensors start with.
  std::string stem;

private:
  Names parameters(Encoding encoding, llvm::ArrayRef<float> scales);

  llvm::StringSet<> names;
  llvm::StringMap<int> repeats;
  /// By type, shape and bytes.
  llvm::StringMap<std::string> constants;
};

} // namespace tinsmith::npu
