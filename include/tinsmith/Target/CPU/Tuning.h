// The generators' choices, where measurements take the place of their cost models.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tinsmith::cpu {

struct Tuning {
  /// A problem, described by its shapes, and the candidate that was taken for it.
  using Decision = std::pair<std::string, std::string>;

  /// By problem. One that is no candidate is passed over.
  std::map<std::string, std::string> choices;
  /// Numbers the combinations of a kernel's candidates. The cost models' own is 0.
  std::optional<size_t> trial;
  /// Receives the decisions behind each launch, in order.
  std::vector<std::vector<Decision>> launches;
};

} // namespace tinsmith::cpu
