// Artifacts and the sessions that run them, over the runtime's C API.
#include "Session.h"

#include "Drivers.h"
#include "tinsmith/Driver/Files.h"

#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <mutex>

using namespace pybind11::literals;
using llvm::SmallVector;
using llvm::StringRef;

namespace tinsmith::python {
namespace {

void checkStatus(tin_status status) {
  if (status != TIN_OK)
    raise(tin_last_error());
}

template <typename Describe>
py::list listOf(size_t count, Describe describe) {
  py::list list;
  for (size_t index = 0; index < count; ++index)
    list.append(describe(index));
  return list;
}

template <typename Handle>
py::list namesOf(const Handle *handle, size_t (*count)(const Handle *),
                 const char *(*name)(const Handle *, size_t)) {
  return listOf(count(handle), [&](size_t index) { return toText(name(handle, index)); });
}

py::dict describe(const tin_tensor_info *tensor) {
  py::list shape = listOf(tin_tensor_info_rank(tensor), [&](size_t axis) -> py::object {
    if (const char *expression = tin_tensor_info_expression(tensor, axis))
      return toText(expression);
    return py::int_(tin_tensor_info_extent(tensor, axis));
  });
  return py::dict("name"_a = toText(tin_tensor_info_name(tensor)),
                  "dtype"_a = tin_type_name(tin_tensor_info_type(tensor)), "shape"_a = shape);
}

py::dict describe(const tin_kernel *kernel) {
  py::dict description("name"_a = toText(tin_kernel_name(kernel)),
                       "device"_a = toText(tin_kernel_device(kernel)),
                       "nodes"_a = namesOf(kernel, tin_kernel_node_count, tin_kernel_node));
  if (const char *reason = tin_kernel_reason(kernel))
    description["reason"] = toText(reason);
  return description;
}

py::dict describe(const tin_variant *variant, bool selected) {
  return py::dict("triple"_a = toText(tin_variant_triple(variant)),
                  "cpu"_a = toText(tin_variant_cpu(variant)),
                  "features"_a = namesOf(variant, tin_variant_feature_count, tin_variant_feature),
                  "shaders"_a = tin_variant_shader_count(variant),
                  "device_features"_a = namesOf(variant, tin_variant_device_feature_count,
                                                tin_variant_device_feature),
                  "code_bytes"_a = tin_variant_code_bytes(variant),
                  "weight_bytes"_a = tin_variant_weight_bytes(variant), "selected"_a = selected);
}

py::dict describe(const tin_device *device) {
  return py::dict("name"_a = toText(tin_device_name(device)), "kind"_a = tin_device_kind(device),
                  "memory_bytes"_a = tin_device_memory_bytes(device),
                  "features"_a = namesOf(device, tin_device_feature_count, tin_device_feature));
}

py::list devices() {
  tin_device_list *list = nullptr;
  checkStatus(tin_device_list_create(nullptr, &list));
  std::unique_ptr<tin_device_list, decltype(&tin_device_list_destroy)> owner(
      list, tin_device_list_destroy);
  return listOf(tin_device_list_count(list),
                [&](size_t index) { return describe(tin_device_list_get(list, index)); });
}

/// The device, the disabled features and the pipeline cache. Each is empty by default.
using DeviceOptions = std::tuple<std::string, std::string, std::string>;

struct Artifact {
  /// Loads the model when it is first needed, since that may start Vulkan.
  const tin_model *model(const DeviceOptions &choice = {}) {
    if (auto found = models.find(choice); found != models.end())
      return found->second.get();
    tin_model_options options;
    tin_model_options_init(&options);
    options.device = std::get<0>(choice).c_str();
    options.disabled_features = std::get<1>(choice).c_str();
    options.pipeline_cache = std::get<2>(choice).c_str();
    tin_model *loaded = nullptr;
    checkStatus(tin_model_load_memory(bytes.data(), bytes.size(), &options, &loaded));
    return adopt(choice, loaded);
  }

  const tin_model *adopt(const DeviceOptions &choice, tin_model *loaded) {
    return models.try_emplace(choice, loaded, tin_model_destroy).first->second.get();
  }

  /// Keeps `bytes` alive.
  std::shared_ptr<const void> storage;
  StringRef bytes;
  std::map<DeviceOptions, std::shared_ptr<tin_model>> models;
};

Artifact loadArtifact(const std::string &path) {
  Artifact artifact;
  tin_model *model = nullptr;
  checkStatus(tin_model_load(path.c_str(), nullptr, &model));
  artifact.adopt({}, model);
  // Mapped now and read later, when the file itself may be gone.
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    raise(path + ": cannot read the file: " + file.getError().message());
  artifact.bytes = (*file)->getBuffer();
  artifact.storage = std::move(*file);
  return artifact;
}

void save(const Artifact &artifact, const std::string &path) {
  check(writeFile(path == "-" ? "./-" : path, [&](llvm::raw_ostream &stream) {
    stream << artifact.bytes;
    return llvm::Error::success();
  }));
}

py::dict describe(const tin_model *model) {
  const tin_device *device = tin_model_device(model);
  const tin_entry *entry = tin_model_entry(model, 0);
  py::dict metadata;
  for (size_t i = 0; i < tin_model_metadata_count(model); ++i)
    metadata[toText(tin_model_metadata_key(model, i))] = toText(tin_model_metadata_value(model, i));
  auto variant = [&](size_t i) {
    const tin_variant *one = tin_model_variant(model, i);
    return describe(one, one == tin_model_selected_variant(model));
  };
  return py::dict(
      "inputs"_a = listOf(tin_entry_input_count(entry),
                          [&](size_t i) { return describe(tin_entry_input(entry, i)); }),
      "outputs"_a = listOf(tin_entry_output_count(entry),
                           [&](size_t i) { return describe(tin_entry_output(entry, i)); }),
      "arena_bytes"_a = tin_entry_arena_bytes(entry),
      "arena_expression"_a = toText(tin_entry_arena_expression(entry)),
      "peak_live_bytes"_a = tin_entry_peak_live_bytes(entry),
      "kernels"_a = listOf(tin_entry_kernel_count(entry),
                           [&](size_t i) { return describe(tin_entry_kernel(entry, i)); }),
      "variants"_a = listOf(tin_model_variant_count(model), variant),
      "device"_a = device ? py::object(describe(device)) : py::none(),
      "file_bytes"_a = tin_model_file_bytes(model),
      "format_version"_a = tin_model_format_version(model),
      "producer"_a = toText(tin_model_producer(model)), "metadata"_a = metadata);
}

/// An output that is allocated without the GIL, and then handed to NumPy.
struct Output {
  static void *allocate(void *outputs, size_t index, tin_type, size_t rank, const int64_t *shape,
                        size_t bytes) {
    constexpr size_t kCacheLine = 64;
    Output &output = static_cast<Output *>(outputs)[index];
    output.shape.assign(shape, shape + rank);
    output.memory.reset(std::malloc(bytes + kCacheLine));
    if (output.memory)
      output.data =
          reinterpret_cast<void *>(llvm::alignAddr(output.memory.get(), llvm::Align(kCacheLine)));
    return output.data;
  }

  const py::object &toArray(const py::dtype &dtype) {
    if (!array) {
      py::capsule owner(memory.release(), [](void *start) { std::free(start); });
      array = py::array(dtype, shape, data, owner);
    }
    return array;
  }

  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  void *data = nullptr;
  SmallVector<int64_t> shape;
  py::object array;
};

class Session {
public:
  Session(std::shared_ptr<Artifact> source, size_t threads, const DeviceOptions &choice,
          const py::dict &byFormat)
      : artifact(std::move(source)), model(artifact->model(choice)), drivers(byFormat) {
    tin_session_options options;
    tin_session_options_init(&options);
    options.threads = threads;
    drivers.addTo(options);
    tin_session *created = nullptr;
    // Compiling shaders can take seconds.
    checkStatus(exclusively([&] { return tin_session_create(model, &options, &created); }));
    session.reset(created);
    entry = tin_session_entry(created);
    for (size_t i = 0; i < tin_entry_input_count(entry); ++i)
      inputNames.append(toText(tin_tensor_info_name(tin_entry_input(entry, i))));
    for (size_t i = 0; i < tin_entry_output_count(entry); ++i) {
      const tin_tensor_info *output = tin_entry_output(entry, i);
      outputNames.append(toText(tin_tensor_info_name(output)));
      outputTypes.push_back(toDtype(tin_tensor_info_type(output)));
    }
  }

  py::list run(py::handle wanted, const py::dict &feeds) {
    SmallVector<size_t> indices = findOutputs(wanted);
    SmallVector<Input, 4> inputs;
    forEachFeed(feeds, inputNames, [&](size_t index, py::handle value) {
      const tin_tensor_info *input = tin_entry_input(entry, index);
      py::array array =
          toDenseArray(value, llvm::Twine("input '") + tin_tensor_info_name(input) + "'",
                       tin_tensor_info_type(input));
      inputs.push_back({array, typeOf(array.dtype()), array.data(),
                        SmallVector<int64_t>(array.shape(), array.shape() + array.ndim())});
    });
    SmallVector<Output, 4> outputs(outputTypes.size());
    checkStatus(exclusively([&] { return execute(inputs, outputs); }));
    return listOf(indices.size(),
                  [&](size_t i) { return outputs[indices[i]].toArray(outputTypes[indices[i]]); });
  }

  py::dict info() const { return describe(model); }

  size_t threads() const { return tin_session_thread_count(session.get()); }

  void setProfiling(bool enabled) {
    exclusively([&] {
      tin_session_set_profiling(session.get(), enabled);
      if (enabled)
        tin_session_reset_profile(session.get());
    });
  }

  py::list profile() {
    std::vector<tin_kernel_profile> totals;
    exclusively([&] {
      for (size_t i = 0; i < tin_entry_kernel_count(entry); ++i)
        totals.push_back(*tin_session_profile(session.get(), i));
    });
    return listOf(totals.size(), [&](size_t i) {
      return py::dict(**describe(tin_entry_kernel(entry, i)), "calls"_a = totals[i].calls,
                      "seconds"_a = double(totals[i].nanoseconds) * 1e-9,
                      "operations"_a = totals[i].operations);
    });
  }

private:
  struct Input {
    py::object owner;
    tin_type type;
    const void *data;
    SmallVector<int64_t> shape;
  };

  /// The GIL goes first, so that a thread that waits for the session never holds it.
  template <typename Action>
  std::invoke_result_t<Action> exclusively(Action action) {
    py::gil_scoped_release release;
    std::lock_guard lock(mutex);
    return action();
  }

  tin_status execute(llvm::ArrayRef<Input> inputs, llvm::MutableArrayRef<Output> outputs) {
    for (auto [index, input] : llvm::enumerate(inputs))
      if (tin_status status = tin_session_set_input(
              session.get(), index, input.type, input.shape.size(), input.shape.data(), input.data))
        return status;
    tin_session_set_output_callback(session.get(), Output::allocate, outputs.data());
    return tin_session_run(session.get());
  }

  SmallVector<size_t> findOutputs(py::handle names) const {
    SmallVector<size_t> indices;
    if (!names.is_none() && !py::isinstance<py::list>(names) && !py::isinstance<py::tuple>(names))
      raise("the outputs to return are a list of names or None, not " +
            std::string(py::repr(names)));
    if (names.is_none() || py::len(names) == 0)
      return llvm::to_vector(llvm::seq(outputTypes.size()));
    for (py::handle name : names) {
      if (!outputNames.contains(name))
        raise("the model has no output named " + std::string(py::repr(name)) +
              "; its outputs are " + std::string(py::repr(outputNames)));
      indices.push_back(PySequence_Index(outputNames.ptr(), name.ptr()));
    }
    return indices;
  }

  std::shared_ptr<Artifact> artifact;
  const tin_model *model;
  Drivers drivers;
  std::unique_ptr<tin_session, decltype(&tin_session_destroy)> session{nullptr,
                                                                       tin_session_destroy};
  const tin_entry *entry = nullptr;
  py::list inputNames, outputNames;
  std::vector<py::dtype> outputTypes;
  std::mutex mutex;
};

} // namespace

py::object toArtifact(ArtifactBuffer buffer) {
  Artifact artifact;
  artifact.bytes = {reinterpret_cast<const char *>(buffer.data()), buffer.size()};
  artifact.storage = std::make_shared<ArtifactBuffer>(std::move(buffer));
  return py::cast(std::move(artifact));
}

void bindSessions(py::module_ &core) {
  py::classh<Artifact>(core, "Artifact")
      .def(py::init(&loadArtifact))
      .def("save", save)
      .def("info", [](Artifact &artifact) { return describe(artifact.model()); });
  core.def("devices", devices);
  py::classh<Session>(core, "Session")
      .def(py::init<std::shared_ptr<Artifact>, size_t, DeviceOptions, py::dict>(),
           py::arg("artifact").none(false), py::arg("threads"), py::arg("options"),
           py::arg("drivers"))
      .def("info", &Session::info)
      .def("run", &Session::run)
      .def("threads", &Session::threads)
      .def("set_profiling", &Session::setProfiling)
      .def("profile", &Session::profile);
}

} // namespace tinsmith::python
