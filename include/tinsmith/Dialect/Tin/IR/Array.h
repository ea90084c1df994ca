// Tensors in the compiler's own memory: the values of constants.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#include <memory>
#include <optional>

namespace tinsmith::tin {

/// A dense row-major tensor with a static shape. Assigning one shares its bytes.
class Array {
public:
  Array() = default;
  /// Filled with zeros.
  Array(llvm::ArrayRef<int64_t> shape, mlir::Type elementType);
  /// Over bytes that `owner` keeps alive, which are aligned for the element type.
  Array(llvm::ArrayRef<int64_t> shape, mlir::Type elementType, const void *data,
        std::shared_ptr<const void> owner);
  /// Shares the bytes of a weight, so it must not outlive the weight's use in the module.
  static Array fromAttribute(mlir::ElementsAttr attribute);
  /// The value of a `tin.constant`.
  static std::optional<Array> ofConstant(mlir::Value value);

  /// Small arrays are uniqued, and larger ones become blobs that share these bytes.
  mlir::ElementsAttr toAttribute() const;
  /// With bytes of its own, which may be written.
  Array copy() const;
  Array reshaped(llvm::ArrayRef<int64_t> newShape) const;

  explicit operator bool() const { return bool(tensor); }
  mlir::RankedTensorType type() const { return tensor; }
  mlir::Type elementType() const { return tensor.getElementType(); }
  llvm::ArrayRef<int64_t> shape() const { return tensor.getShape(); }
  int64_t size() const { return count; }
  int64_t byteSize() const;

  const std::byte *bytes() const { return data; }
  template <typename T>
  llvm::ArrayRef<T> values() const {
    return llvm::ArrayRef<T>(reinterpret_cast<const T *>(data), count);
  }
  /// Writing is for arrays that were just made.
  std::byte *mutableBytes() { return data; }
  template <typename T>
  llvm::MutableArrayRef<T> mutableValues() {
    return llvm::MutableArrayRef<T>(reinterpret_cast<T *>(data), count);
  }

  /// Access to any element type, for code that is not hot. Integers extend by their signedness
  /// and narrow by wrapping; a float that is stored as an integer must fit.
  double getFloat(int64_t position) const;
  int64_t getInteger(int64_t position) const;
  void setFloat(int64_t position, double value);
  void setInteger(int64_t position, int64_t value);

private:
  mlir::RankedTensorType tensor;
  int64_t count = 0;
  std::byte *data = nullptr;
  std::shared_ptr<const void> owner;
};

/// The one value of a constant whose elements are all equal, seen through views.
std::optional<double> uniformValue(mlir::Value value);

/// How many weights have been made in this context.
size_t weightCount(mlir::MLIRContext *context);
/// Frees the weights that `root` does not use, sparing the `keep` oldest. MLIR itself keeps blobs
/// as long as their context, so each rewrite of a weight would add a copy of it.
void releaseUnusedWeights(mlir::Operation *root, size_t keep = 0);

/// A copy of a module whose weights are not released while passes go on with the module itself.
class KeptCopy {
public:
  explicit KeptCopy(mlir::Operation *module);
  KeptCopy(const KeptCopy &) = delete;
  KeptCopy &operator=(const KeptCopy &) = delete;
  ~KeptCopy();

  mlir::Operation *const op;
};

} // namespace tinsmith::tin
