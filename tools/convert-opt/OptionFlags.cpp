// A command-line flag for each option of the back ends.
#include "OptionFlags.h"

#include "tinsmith/Driver/Backends.h"

namespace cl = llvm::cl;
using llvm::StringRef;

namespace tinsmith {

static std::string helpFor(const Option &option) {
  std::string help = option.help.str();
  if (!option.choices.empty())
    help += " One of " + llvm::join(option.listChoices(), ", ") + ".";
  if (!option.byDefault.empty())
    help += (" (default: " + option.byDefault + ")").str();
  return help;
}

OptionFlags::OptionFlags(cl::OptionCategory &category) {
  for (const Option *option : allOptions()) {
    if (option->isInternal)
      continue;
    Flags &flags = all.emplace_back(option, helpFor(*option), ("no-" + option->name).str());
    if (option->kind != Option::Kind::Flag) {
      flags.texts = std::make_unique<cl::list<std::string>>(
          option->name, cl::desc(flags.help), cl::value_desc(option->valueName), cl::cat(category));
      continue;
    }
    flags.plain =
        std::make_unique<cl::opt<bool>>(option->name, cl::desc(flags.help), cl::cat(category));
    if (Options().flag(*option))
      flags.negated = std::make_unique<cl::opt<bool>>(StringRef(flags.negatedName),
                                                      cl::desc("Switches that option off."),
                                                      cl::ValueDisallowed, cl::cat(category));
  }
}

llvm::Expected<Options> OptionFlags::read() const {
  Options options;
  for (const Flags &flags : all) {
    if (flags.texts) {
      for (StringRef text : *flags.texts)
        if (llvm::Error error = options.parse(*flags.option, text))
          return std::move(error);
    } else if (flags.negated && flags.negated->getPosition() > flags.plain->getPosition()) {
      options.setFlag(*flags.option, false);
    } else if (flags.plain->getNumOccurrences()) {
      options.setFlag(*flags.option, *flags.plain);
    }
  }
  return options;
}

} // namespace tinsmith
