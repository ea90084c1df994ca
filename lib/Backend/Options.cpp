// The values of a compilation's options.
#include "tinsmith/Backend/Options.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::StringRef;

namespace tinsmith {

static llvm::SmallVector<StringRef> splitAtCommas(StringRef text) {
  llvm::SmallVector<StringRef> parts;
  for (StringRef part : llvm::split(text, ','))
    if (!part.trim().empty())
      parts.push_back(part.trim());
  return parts;
}

llvm::SmallVector<StringRef> Option::listChoices() const { return splitAtCommas(choices); }

void Options::setFlag(const Option &option, bool value) {
  given[option.name] = {value ? "true" : ""};
}

void Options::add(const Option &option, StringRef text) {
  std::vector<std::string> &values = given[option.name];
  if (option.kind == Option::Kind::List)
    for (StringRef part : splitAtCommas(text))
      values.push_back(part.str());
  else if (option.kind == Option::Kind::Repeated)
    values.push_back(text.str());
  else
    values = {text.str()};
}

void Options::addPair(const Option &option, Pair pair) {
  std::vector<std::string> &values = given[option.name];
  values.push_back(std::move(pair.first));
  values.push_back(std::move(pair.second));
}

llvm::Error Options::parse(const Option &option, StringRef text) {
  if (option.kind != Option::Kind::Pairs) {
    add(option, text);
    return llvm::Error::success();
  }
  auto [name, value] = text.split('=');
  if (name.empty() || (value.empty() && text != option.shorthand))
    return llvm::createStringError("--" + option.name + " takes " + option.valueName + ", not '" +
                                   text + "'");
  addPair(option, {name.str(), value.str()});
  return llvm::Error::success();
}

StringRef Options::text(const Option &option) const {
  auto found = given.find(option.name);
  return found == given.end() || found->second.empty() ? option.byDefault
                                                       : StringRef(found->second.back());
}

std::vector<std::string> Options::list(const Option &option) const {
  if (isGiven(option))
    return given.lookup(option.name);
  llvm::SmallVector<StringRef> defaults = splitAtCommas(option.byDefault);
  return {defaults.begin(), defaults.end()};
}

std::vector<Options::Pair> Options::pairs(const Option &option) const {
  std::vector<std::string> texts = given.lookup(option.name);
  std::vector<Pair> all;
  for (size_t i = 0; i + 1 < texts.size(); i += 2)
    all.emplace_back(texts[i], texts[i + 1]);
  return all;
}

std::map<std::string, std::string> Options::givenTexts() const {
  std::map<std::string, std::string> texts;
  for (const auto &[name, values] : given)
    texts[name.str()] = llvm::join(values, ",");
  return texts;
}

bool Options::differsFromDefault(const Option &option) const {
  return llvm::join(list(option), ",") != option.byDefault;
}

llvm::Error Options::checkChoice(const Option &option) const {
  llvm::SmallVector<StringRef> choices = option.listChoices();
  for (const std::string &value : list(option))
    if (!choices.empty() && !llvm::is_contained(choices, value))
      return llvm::createStringError(llvm::formatv("unknown {0} '{1}'; the {0}s are: {2}",
                                                   option.valueName.lower(), value,
                                                   llvm::join(choices, ", ")));
  return llvm::Error::success();
}

} // namespace tinsmith
