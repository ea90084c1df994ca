// Checks a .tin file from the outside in: preamble, header, sections.
#include "Verification.h"

#include "Checksum.h"
#include "Failure.h"
#include "tinsmith/abi.h"

#include <algorithm>
#include <string_view>

namespace tinsmith::runtime {
namespace {

/// Starts a message with the name of the file.
Failure refuse(const ArtifactBytes &bytes, tin_status status = TIN_ERROR_INVALID_MODEL) {
  Failure failure(status);
  return bytes.path ? failure << "'" << bytes.path << "'" : failure << "the model's data";
}

constexpr const char *replaceIt = "; copy or compile it again";

tin_status damaged(const ArtifactBytes &bytes, const char *cause) {
  return refuse(bytes) << " is damaged: " << cause << replaceIt;
}

bool startsWith(const ArtifactBytes &bytes, std::string_view prefix) {
  return bytes.size >= prefix.size() && memcmp(bytes.data, prefix.data(), prefix.size()) == 0;
}

tin_status refuseForeignFile(const ArtifactBytes &bytes) {
  Failure failure = refuse(bytes) << " is not a .tin file";
  if (startsWith(bytes, "version https://git-lfs"))
    return failure << " but a Git LFS pointer; fetch the real file with `git lfs pull`";
  // An ONNX model starts with the tag of its first field, ir_version.
  if (startsWith(bytes, "\x08"))
    failure << ", and looks like an ONNX model";
  return failure << "; make one with `tinsmith compile MODEL.onnx -o MODEL.tin`";
}

tin_status verifyPreamble(const ArtifactBytes &bytes, format::Preamble &preamble) {
  if (bytes.size == 0)
    return refuse(bytes) << " is empty" << replaceIt;
  if (tin_status status = bytes.fetch(0, std::min(bytes.size, sizeof preamble)))
    return status;
  if (memcmp(bytes.data, format::magic, std::min(bytes.size, sizeof format::magic)) != 0)
    return refuseForeignFile(bytes);
  if (bytes.size < sizeof preamble)
    return refuse(bytes) << " is cut short: it has only " << bytes.size << " bytes" << replaceIt;
  memcpy(&preamble, bytes.data, sizeof preamble);
  if (preamble.version > format::currentVersion)
    return refuse(bytes, TIN_ERROR_UNSUPPORTED)
           << " has format version " << preamble.version << ", and this runtime reads up to "
           << format::currentVersion
           << "; update the runtime, or compile the model with the matching Tinsmith";
  return TIN_OK;
}

tin_status cutShort(const ArtifactBytes &bytes, const format::Preamble &preamble) {
  return refuse(bytes) << " is cut short: it has " << bytes.size << " of " << preamble.fileBytes
                       << " bytes" << replaceIt;
}

tin_status verifyHeader(const ArtifactBytes &bytes, const format::Preamble &preamble) {
  const unsigned char *header = bytes.data + sizeof preamble;
  bool fits = preamble.headerBytes <= bytes.size - sizeof preamble;
  if (tin_status status = fits ? bytes.fetch(sizeof preamble, preamble.headerBytes) : TIN_OK)
    return status;
  if (!fits || format::headerChecksum(preamble, header, checksumOf) != preamble.headerChecksum)
    return damaged(bytes, "its header fails its checksum");
  if (preamble.headerBytes >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return damaged(bytes, "its header is too large");
  flatbuffers::Verifier::Options limits;
  limits.max_tables = preamble.headerBytes;
  flatbuffers::Verifier verifier(header, preamble.headerBytes, limits);
  if (!format::VerifyHeaderBuffer(verifier) || format::GetHeader(header)->variants()->size() == 0)
    return damaged(bytes, "its header is malformed");
  return TIN_OK;
}

bool isPlacedWell(const format::Section &section, const ArtifactBytes &bytes) {
  return section.offset() <= bytes.size && section.size() <= bytes.size - section.offset() &&
         section.offset() % TIN_ABI_ALIGNMENT == 0;
}

tin_status verifySection(const ArtifactBytes &bytes, const format::Section &section,
                         const char *complaint) {
  uint64_t found = 0;
  if (tin_status status = readAndHash(bytes, section, found))
    return status;
  return found == section.checksum() ? TIN_OK : damaged(bytes, complaint);
}

tin_status verifySpecializations(const ArtifactBytes &bytes, const format::Shader &shader) {
  const format::Section &section = *shader.specializations();
  if (!isPlacedWell(section, bytes) || section.size() == 0 ||
      section.size() % sizeof(format::Specialization) != 0)
    return damaged(bytes, "a section is out of place");
  if (tin_status status = verifySection(bytes, section, "a shader fails its checksum"))
    return status;
  const auto *all = reinterpret_cast<const format::Specialization *>(bytes.data + section.offset());
  auto isSound = [&](const format::Specialization &x) {
    return x.threads() - 1 < UINT16_MAX && x.extentCount == all->extentCount &&
           x.extentCount <= std::min<size_t>(x.typical.size(), shader.symbol_count()) &&
           (x.oneStepUpTo == 0 || x.extentCount > 0);
  };
  size_t count = section.size() / sizeof *all;
  return std::all_of(all, all + count, isSound)
             ? TIN_OK
             : damaged(bytes, "a shader has impossible constants");
}

tin_status verifyShader(const ArtifactBytes &bytes, const format::Shader &shader) {
  const format::Section &code = *shader.code();
  constexpr uint64_t spirvHeaderBytes = 20;
  if (!isPlacedWell(code, bytes) || code.size() < spirvHeaderBytes ||
      code.size() % sizeof(uint32_t) != 0)
    return damaged(bytes, "a section is out of place");
  if (shader.region_count() == 0 || shader.region_count() > format::mostRegions ||
      shader.symbol_count() > format::mostSymbols)
    return damaged(bytes, "a shader has too many arguments, or none");
  if (shader.specializations())
    if (tin_status status = verifySpecializations(bytes, shader))
      return status;
  return verifySection(bytes, code, "a shader fails its checksum");
}

bool liesWithin(const format::Subgraph &subgraph, const format::Section &weights) {
  return subgraph.offset() <= weights.size() &&
         subgraph.size() <= weights.size() - subgraph.offset() &&
         subgraph.offset() % TIN_ABI_ALIGNMENT == 0;
}

bool areAlike(const format::Tensor &a, const format::Tensor &b) {
  return a.element_type() == b.element_type() && a.shape()->size() == b.shape()->size();
}

bool hasSoundStates(const format::Entry &entry) {
  auto isSound = [&](const format::State *state) {
    if (state->input() >= entry.inputs()->size() || state->output() >= entry.outputs()->size())
      return false;
    const format::Tensor &input = *entry.inputs()->Get(state->input());
    int64_t axis = state->axis(), lengthAxis = state->length_axis().value_or(axis);
    return areAlike(input, *entry.outputs()->Get(state->output())) &&
           std::min(axis, lengthAxis) >= -1 &&
           std::max(axis, lengthAxis) < int64_t{input.shape()->size()} &&
           (axis < 0 || lengthAxis < 0 || axis == lengthAxis) &&
           (!state->float16() || input.element_type() == TIN_TYPE_FLOAT32);
  };
  return !entry.states() || std::all_of(entry.states()->begin(), entry.states()->end(), isSound);
}

bool hasSoundNode(const format::Kernel *kernel) {
  const format::CustomNode *node = kernel->custom_node();
  return !node || !node->in_place() ||
         (node->inputs()->size() > 0 && node->outputs()->size() == 1 &&
          areAlike(*node->inputs()->Get(0), *node->outputs()->Get(0)));
}

tin_status verifyRecipes(const ArtifactBytes &bytes, const format::Variant &variant) {
  const format::Section &section = *variant.recipes();
  if (!isPlacedWell(section, bytes) || section.size() % sizeof(format::Recipe) != 0)
    return damaged(bytes, "a section is out of place");
  if (tin_status status = verifySection(bytes, section, "its recipes fail their checksum"))
    return status;
  const auto *recipes = reinterpret_cast<const format::Recipe *>(bytes.data + section.offset());
  for (size_t index = 0; index < section.size() / sizeof(format::Recipe); ++index)
    if (!format::isSound(recipes[index], variant.weights()->size(), variant.packed_bytes()))
      return damaged(bytes, "a recipe for its weights is malformed");
  return TIN_OK;
}

tin_status verifyVariant(const ArtifactBytes &bytes, const format::Variant &variant) {
  if (!isPlacedWell(*variant.code(), bytes) || !isPlacedWell(*variant.weights(), bytes))
    return damaged(bytes, "a section is out of place");
  // DEFLATE gives at most 258 bytes for 2 bits.
  constexpr uint64_t mostInflation = 4 * uint64_t{258};
  uint64_t inflatedBytes = variant.inflated_code_bytes();
  if (inflatedBytes / mostInflation > variant.code()->size() || inflatedBytes > PTRDIFF_MAX ||
      variant.source_bytes() > variant.weights()->size())
    return damaged(bytes, "its header is malformed");
  uint64_t codeEnd = bytes.linked    ? bytes.linked->entry_count
                     : inflatedBytes ? inflatedBytes
                                     : variant.code()->size();
  if (variant.entries()->size() == 0)
    return damaged(bytes, "it has no entry point");
  for (const format::Entry *entry : *variant.entries()) {
    if (entry->code_offset() >= codeEnd)
      return damaged(bytes, "an entry point lies outside its code");
    for (const format::Kernel *kernel : *entry->kernels())
      if (kernel->subgraph() && !liesWithin(*kernel->subgraph(), *variant.weights()))
        return damaged(bytes, "a subgraph lies outside the weights");
    if (!hasSoundStates(*entry) ||
        !std::all_of(entry->kernels()->begin(), entry->kernels()->end(), hasSoundNode))
      return damaged(bytes, "its header is malformed");
  }
  if (tin_status status = verifySection(bytes, *variant.code(), "its code fails its checksum"))
    return status;
  for (const format::Shader *shader : *variant.shaders())
    if (tin_status status = verifyShader(bytes, *shader))
      return status;
  return variant.recipes() ? verifyRecipes(bytes, variant) : TIN_OK;
}

} // namespace

tin_status readArtifact(tin_read_callback read, void *user, const tin_allocator &allocator,
                        Block &memory, ArtifactBytes &bytes) {
  auto readUpTo = [&](uint64_t size) {
    Block larger;
    if (!larger.reserve(allocator, std::max(saturatedSize(size), bytes.size), "the model's data"))
      return false;
    bytes.data = std::copy_n(bytes.data, bytes.size, larger.data()) - bytes.size;
    memory.swap(larger);
    for (size_t count = 1; count > 0 && bytes.size < size; bytes.size += count)
      count = std::min<size_t>(read(user, memory.data() + bytes.size, size - bytes.size),
                               size - bytes.size);
    return true;
  };
  // The file's size is not trusted with an allocation until the header's checksum vouches for it.
  format::Preamble preamble{};
  if (!readUpTo(sizeof preamble))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = verifyPreamble(bytes, preamble))
    return status;
  uint64_t headerEnd = sizeof preamble + uint64_t{preamble.headerBytes};
  if (headerEnd > preamble.fileBytes)
    return damaged(bytes, "its header is too large");
  if (!readUpTo(headerEnd))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (bytes.size < headerEnd)
    return cutShort(bytes, preamble);
  if (tin_status status = verifyHeader(bytes, preamble))
    return status;
  return readUpTo(preamble.fileBytes) ? TIN_OK : TIN_ERROR_OUT_OF_MEMORY;
}

tin_status verifyArtifact(const ArtifactBytes &bytes) {
  format::Preamble preamble{};
  if (tin_status status = verifyPreamble(bytes, preamble))
    return status;
  if (bytes.size < preamble.fileBytes)
    return cutShort(bytes, preamble);
  if (tin_status status = verifyHeader(bytes, preamble))
    return status;
  for (const format::Variant *variant :
       *format::GetHeader(bytes.data + sizeof preamble)->variants())
    if (tin_status status = verifyVariant(bytes, *variant))
      return status;
  return TIN_OK;
}

tin_status verifyWeights(const ArtifactBytes &bytes, const format::Variant &variant) {
  return verifySection(bytes, *variant.weights(), "its weights fail their checksum");
}

} // namespace tinsmith::runtime
