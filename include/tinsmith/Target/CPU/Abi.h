// The structs of abi.h as LLVM types, so that the target's data layout places their fields.
#pragma once

#include "tinsmith/abi.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace llvm {
class LLVMContext;
class StructType;
} // namespace llvm

namespace tinsmith::cpu::abi {

/// A pointer, an `int64_t`, or an array of one of them.
struct Member {
  llvm::StringLiteral name;
  bool isPointer;
  /// 0 unless it is an array.
  unsigned arrayLength;
  /// Only tells which member a C++ member pointer means. Generated code never holds it.
  size_t hostOffset;
};

struct Struct {
  mlir::Type type(mlir::MLIRContext *context) const;
  llvm::StructType *type(llvm::LLVMContext &context) const;

  llvm::StringLiteral name;
  llvm::ArrayRef<Member> members;
};

/// Exists for each struct of abi.h.
template <typename T>
const Struct &describe();
llvm::ArrayRef<Struct> allStructs();

/// A member of one of the structs, written as in `&tin_abi_buffer::shape`.
class Field {
public:
  template <typename T, typename Type>
  Field(Type T::*member) : owner(&describe<T>()) {
    T sample{};
    find(reinterpret_cast<char *>(&(sample.*member)) - reinterpret_cast<char *>(&sample));
  }

  /// Its address in element `index` of the array of structs at `records`.
  mlir::Value address(mlir::ImplicitLocOpBuilder &b, mlir::Value records, size_t index = 0) const;
  mlir::Value load(mlir::ImplicitLocOpBuilder &b, mlir::Value records, size_t index = 0) const;
  void store(mlir::ImplicitLocOpBuilder &b, mlir::Value record, mlir::Value value) const;

private:
  void find(size_t hostOffset);

  const Struct *owner;
  int32_t position = 0;
};

/// The address of element `index` of an array of `element`.
mlir::Value elementAddress(mlir::ImplicitLocOpBuilder &b, mlir::Value array, mlir::Type element,
                           size_t index);
mlir::Value loadElement(mlir::ImplicitLocOpBuilder &b, mlir::Value array, mlir::Type element,
                        size_t index);

/// A kernel's arguments are an array of these. A slot has 64 bits on every target, since it may
/// hold a dimension, and a shorter pointer is at its start.
mlir::Type slotType(mlir::MLIRContext *context);

} // namespace tinsmith::cpu::abi
