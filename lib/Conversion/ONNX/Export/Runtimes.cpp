// What ONNX allows and runtimes lack.
#include "Runtimes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace tinsmith::exporter {

bool runtimesLack(StringRef opType, ArrayRef<Type> inputs) {
  using Proto = onnx::TensorProto;
  using Types = SmallVector<int, 4>;
  static const Types shorts{Proto::INT16, Proto::UINT16};
  static const Types longUnsigned{Proto::UINT32, Proto::UINT64};
  static const Types both{Proto::INT16, Proto::UINT16, Proto::UINT32, Proto::UINT64};
  static const llvm::StringMap<Types> gaps = {
      {"ArgMax", both},
      {"ArgMin", both},
      {"Clip", shorts},
      {"CumSum", longUnsigned},
      {"Max", shorts},
      {"Min", shorts},
      {"Pad", shorts},
      {"ReduceMax", longUnsigned},
      {"ReduceMean", longUnsigned},
      {"ReduceMin", longUnsigned},
      {"ReduceProd", longUnsigned},
      {"ReduceSum", longUnsigned},
      {"Relu", {Proto::INT16, Proto::INT64}},
      {"Where", {Proto::INT8, Proto::INT16, Proto::UINT16, Proto::UINT32, Proto::UINT64}}};
  auto lacking = gaps.find(opType);
  return lacking != gaps.end() && llvm::any_of(inputs, [&](Type type) {
           return type && llvm::is_contained(lacking->second, int(toOnnxType(type)));
         });
}

} // namespace tinsmith::exporter
