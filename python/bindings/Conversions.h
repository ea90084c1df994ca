// Errors, text, arrays, shapes and attributes, between C++ and Python.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/runtime.h"

#include "llvm/Support/Error.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace tinsmith::python {

namespace py = pybind11;

/// Names in a model need not be UTF-8.
py::str toText(llvm::StringRef text);
template <typename Range>
py::list toTexts(const Range &texts) {
  py::list list;
  for (llvm::StringRef text : texts)
    list.append(toText(text));
  return list;
}

/// Raises the class of tinsmith.errors that is named `kind`.
[[noreturn]] void raise(const llvm::Twine &message, const char *kind = "Error",
                        const py::tuple &details = py::tuple());
void check(llvm::Error error);
template <typename T>
T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// The element type, or 0 for one that no model has.
tin_type typeOf(const py::dtype &dtype);
py::dtype toDtype(tin_type type);
/// None for a type that NumPy lacks.
py::object toDtype(mlir::Type elementType);
mlir::Type toElementType(const py::dtype &dtype, mlir::MLIRContext &context);

/// `value` itself, if it is a row-major array that is aligned and in the machine's byte order.
/// Python's own numbers and lists take the type `wanted`, where that loses no fraction.
py::array toDenseArray(py::handle value, const llvm::Twine &what, tin_type wanted = 0);
/// Both copy, so that neither side depends on the other's memory.
tin::Array toArray(const py::array &dense, mlir::MLIRContext &context);
py::array toNumpy(const tin::Array &array);

/// Calls `take` with the position and the value of each input. Refuses unknown names, and
/// missing ones unless their positions are `optional`.
void forEachFeed(const py::dict &feeds, const py::list &names,
                 llvm::function_ref<void(size_t, py::handle)> take,
                 llvm::ArrayRef<size_t> optional = {});

/// Integers, and strings for symbolic extents.
py::tuple toPython(llvm::ArrayRef<tin::Dim> dims);
tin::Shape toExtents(py::handle shape, mlir::MLIRContext &context);

py::dict attributesOf(mlir::Operation *op);
/// The attribute that `op` takes under this name, or null for None and for a flag that is off.
mlir::Attribute toAttribute(py::handle value, mlir::OperationName op, llvm::StringRef name);

} // namespace tinsmith::python
