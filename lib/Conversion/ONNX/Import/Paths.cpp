// Imports a node whose ranks or axes only a run knows once for each case, and with it the nodes
// that follow, up to where the cases have the same ranks again.
#include "ControlFlow.h"
#include "GraphImporter.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

/// Bounds on the work, and so on the code, for one split and those inside it.
constexpr size_t kMostPaths = 1 << 10, kMostNodesOnPaths = 1 << 15;
/// No split starts after so many, as each may take the work above.
constexpr size_t kMostAbandonedSplits = 2;

struct TooManyPaths : Refusal {
  using Refusal::Refusal;
};

using NodeVector = std::vector<const onnx::NodeProto *>;

llvm::SetVector<StringRef> namesReadBy(const onnx::NodeProto &node) {
  llvm::SetVector<StringRef> names = capturedNames(node);
  names.insert_range(node.input());
  names.remove("");
  return names;
}

/// The results of `nodes` that are among `outputs`, or that `later` read.
SmallVector<StringRef> namesLiveAfter(NodeList nodes, NodeList later, ArrayRef<StringRef> outputs) {
  DenseSet<StringRef> read(llvm::from_range, outputs);
  for (const onnx::NodeProto *node : later)
    read.insert_range(namesReadBy(*node));
  SmallVector<StringRef> live;
  for (const onnx::NodeProto *node : nodes)
    for (StringRef name : node->output())
      if (!name.empty() && read.contains(name))
        live.push_back(name);
  return live;
}

} // namespace

bool Scope::reads(StringRef name) const {
  if (nodes.empty() && parent)
    return parent->reads(name);
  return llvm::is_contained(outputs, name) || llvm::any_of(nodes, [&](const onnx::NodeProto *node) {
           return namesReadBy(*node).contains(name);
         });
}

std::optional<bool> GraphImporter::answerTo(const std::string &question) const {
  auto found = answers.find({currentNode, question});
  return found == answers.end() ? std::nullopt : std::optional(found->second);
}

bool GraphImporter::canSplit() const {
  return !staysExportable() && !unsplit.contains(currentNode) &&
         abandonedSplits < kMostAbandonedSplits;
}

void GraphImporter::importNodes(NodeList list, ArrayRef<StringRef> outputs, Scope &scope,
                                bool areTop) {
  NodeVector nodes = list.vec();
  for (size_t next = 0; next < nodes.size();) {
    try {
      importInOrder(*nodes[next], scope, areTop);
      ++next;
    } catch (const Undecided &) {
      // Other nodes go first, so that they are not copied, and their results stay known.
      auto [independent, dependent] = separateDependents(NodeList(nodes).drop_front(next), scope);
      importNodes(independent, namesLiveAfter(independent, dependent, outputs), scope, areTop);
      nodes = std::move(dependent);
      next = splitOrGiveUp(nodes, outputs, scope, areTop);
    }
  }
}

std::pair<NodeVector, NodeVector> GraphImporter::separateDependents(NodeList nodes, Scope &scope) {
  DenseSet<StringRef> open;
  for (StringRef name : nodes.front()->input())
    if (hasOpenRank(lookUp(name, scope)))
      open.insert(name);
  NodeVector independent, dependent;
  for (const onnx::NodeProto *node : nodes) {
    bool depends = dependent.empty() ||
                   llvm::any_of(namesReadBy(*node), [&](StringRef x) { return open.contains(x); });
    (depends ? dependent : independent).push_back(node);
    if (depends)
      open.insert_range(node->output());
  }
  return {independent, dependent};
}

size_t GraphImporter::splitOrGiveUp(NodeList nodes, ArrayRef<StringRef> outputs, Scope &scope,
                                    bool areTop) {
  if (isOnPath)
    return split(nodes, outputs, scope, areTop);
  llvm::SaveAndRestore onPath(isOnPath, true);
  pathCount = nodesOnPaths = 0;
  Facts before = facts;
  try {
    return split(nodes, outputs, scope, areTop);
  } catch (const TooManyPaths &) {
    ++abandonedSplits;
  } catch (const Refusal &) {
    // A node that is not supported must stay in the main graph, where passes can replace it.
    if (!options.keepUnknownOps)
      throw;
  }
  facts = before;
  unsplit.insert(nodes.front());
  return 0;
}

size_t GraphImporter::split(NodeList nodes, ArrayRef<StringRef> outputs, Scope &scope,
                            bool areTop) {
  for (size_t count = 1;; count = std::min(2 * count, nodes.size())) {
    Segment segment{nodes.take_front(count),
                    namesLiveAfter(nodes.take_front(count), nodes.drop_front(count), outputs),
                    builder.getBlock(), /*isLast=*/count == nodes.size(), areTop};
    try {
      Values values = importOnEachPath(segment, scope);
      for (auto [name, value] : llvm::zip_equal(segment.live, values))
        define(name, value, scope);
      return count;
    } catch (const RanksDiffer &) {
      if (segment.isLast)
        throw;
    }
  }
}

Values GraphImporter::importOnEachPath(const Segment &segment, Scope &scope) {
  if (++pathCount > kMostPaths || (nodesOnPaths += segment.nodes.size()) > kMostNodesOnPaths)
    throw TooManyPaths("it has too many cases");
  const onnx::NodeProto &first = *segment.nodes.front();
  Scope path{scope.opsets, &scope};
  try {
    importInOrder(first, path, segment.areTop);
  } catch (const Undecided &open) {
    Node node(*this, scope, first, nullptr, 0, {});
    auto side = [&](bool truth) {
      answers[{&first, open.question}] = truth;
      llvm::scope_exit forget([&] { answers.erase({&first, open.question}); });
      return importOnEachPath(segment, scope);
    };
    return branch(node, open.flag, side, {.question = open.question, .mixesRanks = segment.isLast});
  }
  importNodes(segment.nodes.drop_front(), segment.live, path, segment.areTop);
  Values values = llvm::map_to_vector(segment.live, [&](StringRef x) { return lookUp(x, path); });
  // The result of a branch is data, but later nodes may need to know a shape now.
  auto isKnownNow = [&](Value x) { return hasOpenRank(x) || arithmetic.find(x); };
  if (!segment.isLast && builder.getBlock() != segment.block && llvm::any_of(values, isKnownNow))
    throw RanksDiffer("the paths cannot join yet");
  return values;
}

} // namespace tinsmith::importer
