// Reads and prints tuning files.
#include "tinsmith/Backend/TuningFile.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

using llvm::StringRef;
namespace json = llvm::json;

namespace tinsmith {

constexpr llvm::StringLiteral kTuningFormat = "tinsmith tuning";

/// LLVM's parser recurses without a limit, so such a text would overflow the stack.
static bool nestsTooDeeply(StringRef text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepest; ++i) {
    if (text[i] == '"')
      isInString = !isInString;
    else if (isInString)
      i += text[i] == '\\';
    else
      depth += StringRef("[{").contains(text[i]) - StringRef("]}").contains(text[i]);
  }
  return depth > kDeepest;
}

static json::Value parseOrNull(StringRef text) {
  // Editors on Windows begin a file with a byte order mark.
  text.consume_front("\xEF\xBB\xBF");
  if (nestsTooDeeply(text))
    return nullptr;
  return llvm::expectedToOptional(json::parse(text)).value_or(nullptr);
}

llvm::Expected<TuningChoices> readTuningFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFileAsStream(path);
  if (!file)
    return llvm::createStringError(path + ": cannot read the file: " + file.getError().message());
  json::Value document = parseOrNull((*file)->getBuffer());
  const json::Object *root = document.getAsObject();
  bool isOurs = root && root->getString("format") == kTuningFormat;
  if (int64_t version = isOurs ? root->getInteger("version").value_or(0) : 0;
      version > kTuningFileVersion)
    return llvm::createStringError(path + ": it has version " + llvm::Twine(version) +
                                   "; update Tinsmith, or tune again");
  const json::Object *listed = isOurs ? root->getObject("choices") : nullptr;
  if (!listed)
    return llvm::createStringError(path + ": it is not a file that --tune wrote; name another");
  TuningChoices choices;
  for (const auto &[problem, choice] : *listed)
    if (std::optional<StringRef> candidate = choice.getAsString())
      choices[problem.str()] = candidate->str();
  return choices;
}

std::string printTuningFile(const TuningChoices &choices) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream file(stream, /*IndentSize=*/2);
  file.object([&] {
    file.attribute("format", kTuningFormat);
    file.attribute("version", kTuningFileVersion);
    file.attributeObject("choices", [&] {
      for (const auto &[problem, candidate] : choices)
        file.attribute(problem, candidate);
    });
  });
  return text + '\n';
}

llvm::Expected<TuningChoices> tuningChoicesOf(const Options &options) {
  TuningChoices choices;
  if (StringRef path = options.text(kTuningFileOption); !path.empty())
    if (llvm::Error error = readTuningFile(path).moveInto(choices))
      return std::move(error);
  for (auto &[problem, candidate] : options.pairs(kTuningChoicesOption))
    choices[problem] = candidate;
  return choices;
}

} // namespace tinsmith
