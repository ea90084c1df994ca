// Which files a model is made of, so that no output replaces one.
#include "tinsmith/Conversion/ONNX/DataFiles.h"

#include "tinsmith/Conversion/ONNX/ModelFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace tinsmith {
namespace {

struct Locations : std::set<std::string> {
  void add(const onnx::TensorProto &tensor) {
    for (const onnx::StringStringEntryProto &entry : tensor.external_data())
      if (entry.key() == "location")
        insert(entry.value());
  }

  void add(const onnx::NodeProto &node) {
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      add(attribute.t());
      add(attribute.g());
    }
  }

  void add(const onnx::GraphProto &graph) {
    addEach(graph.initializer());
    addEach(graph.node());
  }

  void add(const onnx::FunctionProto &function) { addEach(function.node()); }

  void addEach(const auto &parts) {
    for (const auto &part : parts)
      add(part);
  }
};

} // namespace

std::set<std::string> dataFilesOf(const onnx::ModelProto &model) {
  Locations locations;
  locations.add(model.graph());
  locations.addEach(model.functions());
  return locations;
}

bool isDataFileOf(StringRef file, StringRef model) {
  if (!sys::fs::is_regular_file(file) || !sys::fs::is_regular_file(model))
    return false;
  std::set<std::string> locations;
  try {
    locations = dataFilesOf(readModel(model));
  } catch (const std::exception &) {
    return false;
  }
  return any_of(locations, [&](StringRef location) {
    SmallString<128> path = sys::path::parent_path(model);
    sys::path::append(path, location);
    return sys::fs::equivalent(path, file);
  });
}

} // namespace tinsmith
