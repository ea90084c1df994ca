// NumPy's .npy format.
#pragma once

#include "tinsmith/runtime.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tinsmith::npy {

/// Row-major and in this machine's byte order, whatever the file was.
struct Array {
  tin_type type = 0;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;
};

/// Reads versions 1 to 3. Throws std::runtime_error with the cause. Opaque bytes are taken as
/// `wanted`, if that is a narrow type.
Array parse(std::string_view file, tin_type wanted = 0);

/// What precedes the elements in a file.
std::string header(tin_type type, const std::vector<int64_t> &shape);

} // namespace tinsmith::npy
