// Reads ONNX files and their external data, and says what a file is where it is no model.
#include "tinsmith/Conversion/ONNX/ModelFile.h"

#include "tinsmith/Conversion/Refusal.h"

#include "onnx/defs/parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <filesystem>
#include <google/protobuf/io/coded_stream.h>

using namespace llvm;

namespace tinsmith {
namespace {

namespace fs = std::filesystem;

/// Protobuf's own limit would refuse subgraphs that the importer takes.
constexpr int kDeepestMessages = 400;
constexpr StringLiteral kLfsPointer = "version https://git-lfs";
constexpr StringLiteral kLfsAdvice = "a Git LFS pointer; fetch the real file with `git lfs pull`";

std::string whatItSeemsToBe(StringRef bytes) {
  StringRef start = bytes.take_front(256).ltrim("\xEF\xBB\xBF \t\r\n");
  if (bytes.empty())
    return "the file is empty";
  if (bytes.starts_with(kLfsPointer))
    return sentence("it is ", kLfsAdvice);
  if (start.starts_with_insensitive("<!doctype") || start.starts_with_insensitive("<html"))
    return "it is an HTML page; download the raw file, not the page that shows it";
  if (bytes.starts_with("PK\x03\x04"))
    return "it is a zip archive, such as a PyTorch checkpoint; unpack it, or export it with "
           "torch.onnx.export";
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    return "it is a pickle, such as a PyTorch checkpoint; export it with torch.onnx.export";
  if (bytes.substr(4).starts_with("TFL3"))
    return "it is a TFLite model; convert it to ONNX first, for example with tf2onnx";
  if (bytes.starts_with("\x89HDF"))
    return "it is an HDF5 file, such as a Keras model; convert it to ONNX first";
  if (bytes.starts_with("\x89TIN"))
    return "it is a compiled .tin file; give it that suffix, and run it with `tinsmith run`";
  if (bytes.starts_with("GGUF") || bytes.substr(8).starts_with("{\""))
    return "it is a GGUF or safetensors file, which has weights but no graph; export the model as "
           "ONNX";
  if (bytes.substr(4).starts_with("ORTM"))
    return "it is in ONNX Runtime's own .ort format; use the .onnx file that it was made from";
  if (bytes.starts_with("\x1f\x8b"))
    return "it is compressed with gzip; unpack it first";
  // Every writer puts ir_version first: field 1, a small number.
  if (bytes.size() > 1 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 32)
    return "it begins like one, but is cut off or damaged; download or export it again";
  if (all_of(start, [](char c) { return isPrint(c) || isSpace(c); }))
    return "it is text; a model in ONNX's text syntax needs the suffix .onnxtxt";
  return "its format is unknown";
}

void checkSize(uint64_t bytes) {
  expect(bytes <= INT32_MAX,
         "an ONNX file cannot exceed 2 GB; export the model with external data");
}

bool leavesFolder(StringRef location) {
  SmallString<128> path(location);
  sys::path::remove_dots(path, /*remove_dot_dot=*/true);
  return path.empty() || sys::path::is_absolute(path) || *sys::path::begin(path) == "..";
}

/// Where links may lead: the model's folder, that of the file which the model is a link to, and the
/// stores of a hub's cache, which lie beside its `snapshots` and one level up.
bool isWithModel(const fs::path &file, const fs::path &model) {
  fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::vector<fs::path> places{folder, fs::weakly_canonical(model).parent_path()};
  for (; folder.has_relative_path(); folder = folder.parent_path())
    if (folder.filename() == "snapshots")
      for (const char *store : {"../blobs", "../../blobs"})
        places.push_back((folder / store).lexically_normal());
  fs::path real = fs::canonical(file);
  return any_of(places, [&](const fs::path &place) {
    return std::mismatch(place.begin(), place.end(), real.begin(), real.end()).first == place.end();
  });
}

/// ONNX's parser would run out of stack.
bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  return any_of(text, [&](char c) {
    depth = std::max(0, depth + (c == '{' || c == '(') - (c == '}' || c == ')'));
    return depth > kDeepestMessages;
  });
}

} // namespace

onnx::ModelProto parseModel(StringRef bytes, StringRef name) {
  onnx::ModelProto model;
  if (name.ends_with(".onnxtxt")) {
    expect(!nestsTooDeeply(bytes), "brackets nest more than ", kDeepestMessages,
           " deep, which is the limit");
    // Windows' editors start a file with a byte order mark.
    bytes.consume_front("\xEF\xBB\xBF");
    onnx::Common::Status status = onnx::OnnxParser::Parse(model, bytes.str().c_str());
    if (!status.IsOK())
      refuse("not in ONNX's text syntax: ", status.ErrorMessage());
    return model;
  }
  checkSize(bytes.size());
  google::protobuf::io::CodedInputStream stream(bytes.bytes_begin(), int(bytes.size()));
  stream.SetRecursionLimit(kDeepestMessages);
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() || !model.has_graph())
    refuse("not an ONNX model: ", whatItSeemsToBe(bytes));
  return model;
}

onnx::ModelProto readModel(StringRef path) {
  SourceFile file(path.str(), "the model");
  checkSize(file.size());
  onnx::ModelProto model = parseModel(file.readAll()->getBuffer(), path);
  file.markAsPartOf(path);
  return model;
}

const SourceFile &ExternalData::open(StringRef location) {
  expect(modelPath.has_value(), "the weights are in the data file '", location,
         "'; load the model by its path, so that the file can be found");
  expect(!leavesFolder(location) && !location.contains('\0'), "the data file '", location,
         "' is not inside the model's folder");
  if (auto found = files.find(location); found != files.end())
    return found->second;
  SmallString<128> path = sys::path::parent_path(*modelPath);
  sys::path::append(path, location);
  sys::path::remove_dots(path);
  if (fs::path onDisk = path.c_str(); fs::exists(onDisk)) {
    expect(isWithModel(onDisk, *modelPath), "the data file '", location,
           "' is a link that leads out of the model's folder; put the file itself there");
    expect(fs::is_regular_file(onDisk), "the data file '", location, "' is no ordinary file");
  }
  SourceFile file(std::string(path),
                  sentence("the data file '", path, "', which must lie beside the model"));
  expect(file.read(0, std::min<uint64_t>(file.size(), kLfsPointer.size()))->getBuffer() !=
             kLfsPointer,
         "the data file '", location, "' is ", kLfsAdvice);
  file.markAsPartOf(*modelPath);
  return files.try_emplace(location, std::move(file)).first->second;
}

ExternalData::Bytes ExternalData::bytesOf(const onnx::TensorProto &tensor,
                                          std::optional<uint64_t> defaultLength) {
  StringRef location;
  uint64_t offset = 0;
  std::optional<uint64_t> length = defaultLength;
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if (entry.key() == "offset" || entry.key() == "length")
      expect(to_integer(entry.value(), entry.key() == "offset" ? offset : length.emplace(), 10),
             "tensor '", tensor.name(), "' has the ", entry.key(), " '", entry.value(),
             "', which is no number of bytes");
  }
  const SourceFile &file = open(location);
  uint64_t size = file.size();
  expect(offset <= size && length.value_or(0) <= size - offset, "the data file '", location,
         "' is cut off or belongs to another model: it has ", size, " bytes, but tensor '",
         tensor.name(), "' takes ", length.value_or(0), " from offset ", offset);
  std::shared_ptr<MemoryBuffer> bytes =
      file.read(offset, length.value_or(size - offset), mapsFiles);
  return {bytes->getBuffer(), bytes};
}

void ExternalData::embed(onnx::TensorProto &tensor) {
  if (tensor.data_location() != onnx::TensorProto::EXTERNAL)
    return;
  tensor.set_raw_data(bytesOf(tensor, std::nullopt).data.str());
  tensor.clear_external_data();
  tensor.clear_data_location();
}

void ExternalData::embed(onnx::NodeProto &node) {
  for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
    if (attribute.has_t())
      embed(*attribute.mutable_t());
    if (!attribute.has_g())
      continue;
    for (onnx::TensorProto &tensor : *attribute.mutable_g()->mutable_initializer())
      embed(tensor);
    for (onnx::NodeProto &inner : *attribute.mutable_g()->mutable_node())
      embed(inner);
  }
}

} // namespace tinsmith
