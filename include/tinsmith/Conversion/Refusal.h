// How conversions say no. ONNX's own library throws too, so the entry points catch both.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <stdexcept>

namespace tinsmith {

/// A model is malformed, or asks for something that is not supported. The text is for its user.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Prints its parts in a row, dimensions and shapes among them.
template <typename... Parts>
std::string sentence(const Parts &...parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  auto print = [&]<typename Part>(const Part &part) {
    if constexpr (std::is_same_v<Part, tin::Dim>)
      stream << part.str();
    else if constexpr (std::is_convertible_v<decltype(part), const tin::Shape &> ||
                       std::is_same_v<Part, llvm::ArrayRef<tin::Dim>>)
      stream << tin::str(part);
    else if constexpr (std::is_same_v<Part, llvm::SmallVector<int64_t>> ||
                       std::is_same_v<Part, std::vector<int64_t>> ||
                       std::is_same_v<Part, llvm::ArrayRef<int64_t>>)
      stream << tin::str(tin::toShape(part));
    else
      stream << part;
  };
  (print(parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw Refusal(sentence(parts...));
}

template <typename... Parts>
void expect(bool holds, const Parts &...otherwise) {
  if (!holds)
    refuse(otherwise...);
}

} // namespace tinsmith
