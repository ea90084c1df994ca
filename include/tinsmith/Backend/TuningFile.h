// The file in which `--tune` keeps the candidate that was fastest for each problem.
#pragma once

#include "tinsmith/Backend/Options.h"

#include <map>

namespace tinsmith {

constexpr int64_t kTuningFileVersion = 1;

/// By problem, the candidate to take.
using TuningChoices = std::map<std::string, std::string>;

llvm::Expected<TuningChoices> readTuningFile(llvm::StringRef path);
std::string printTuningFile(const TuningChoices &choices);

// A back end can be tuned if it takes these three options, and fills in `Output::decisions`.

inline constexpr Option kTuningFileOption{
    .name = "tuning-file",
    .kind = Option::Kind::Path,
    .valueName = "FILE",
    .help = "The choices that --tune made, to take instead of the cost models'."};

inline constexpr Option kTuningChoicesOption{.name = "tuning-choices",
                                             .kind = Option::Kind::Pairs,
                                             .valueName = "PROBLEM=CANDIDATE",
                                             .help = "Choices that are in no file.",
                                             .isInternal = true};

inline constexpr Option kTuningTrialOption{
    .name = "tuning-trial",
    .kind = Option::Kind::Text,
    .valueName = "NUMBER",
    .help = "Numbers the combinations of a kernel's candidates. The cost models' own is 0.",
    .isInternal = true};

/// Those of the file, and over them those that were given directly.
llvm::Expected<TuningChoices> tuningChoicesOf(const Options &options);

} // namespace tinsmith
