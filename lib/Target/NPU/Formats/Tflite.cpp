// Writes a graph of the npu dialect as a TFLite file of built-in ops.
#include "TfliteOperators.h"

#include "tinsmith/Dialect/Tin/IR/Float16Range.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/IR/DynamicShapes.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

namespace fb = tflite;
using fb::Op;

/// Smaller constants are not worth an op that widens them.
constexpr int64_t kLeastF16Weights = 256;

bool isOfKind(Operation *op, ArrayRef<Kind> kinds) {
  return op && llvm::is_contained(kinds, kindOf(op));
}

bool mayWorkInPlace(Operation *op) {
  return isOfKind(op, {Kind::Reshape, Kind::Add, Kind::Sub, Kind::Mul, Kind::Div, Kind::Clamp,
                       Kind::Softmax}) &&
         Tensor(op->getResult(0)).size() > 1;
}

/// An op that reads it twice is there twice.
SmallVector<Operation *> readersOf(Value x) {
  return llvm::filter_to_vector(x.getUsers(), std::not_fn(llvm::IsaPred<ops::ReturnOp>));
}

/// Whether an operand is a bias that TFLite wants scales for.
bool isScaledBias(OpOperand &use) {
  return isWeighted(use.getOwner()) && use.getOperandNumber() == 2 &&
         dataEncodingOf(use.getOwner()).isQuantized();
}

bool isProduct(const tin::Dim &dim) {
  return dim.isConstant() ||
         (dim.terms().size() == 1 && dim.constantTerm() == 0 &&
          llvm::all_of(dim.terms().front().factors, [](auto &x) { return x->isVariable(); }));
}

/// A tensor of the file.
struct Entry {
  Ints shape;
  Encoding encoding;
  std::string name;
  Array data;
  std::vector<float> scales;
  int64_t scaledAxis = 0;
  /// Empty for a static shape. Otherwise with -1 for what is dynamic, and `shape` is the least.
  Ints signature;
};

class Writer {
public:
  Writer(ops::GraphOp graph, bool storesF16) : graph(graph), storesF16(storesF16) {}

  std::string run(StringRef producer) {
    buffers.push_back(fb::CreateBuffer(file));
    for (auto [i, input] : llvm::enumerate(graph.inputValues()))
      portNames[input] = file.claim(graph.inputName(i));
    for (auto [i, output] : llvm::enumerate(graph.outputValues()))
      portNames[output] = file.claim(graph.outputName(i));
    for (Value input : graph.inputValues())
      positions[input] = tensor(entryOf(input));
    for (Operation &op : graph.getBody()->without_terminator())
      if (!positions.contains(op.getResult(0)))
        add(&op);

    auto [inputs, inputPorts] = ports(graph.inputValues(), &ops::GraphOp::inputName);
    auto [outputs, outputPorts] = ports(graph.outputValues(), &ops::GraphOp::outputName);
    std::vector subgraphs{
        fb::CreateSubgraphDirect(file, &tensors, &inputs, &outputs, &operators, "main")};
    std::vector signatures{
        fb::CreateSignatureDirect(file, &inputPorts, &outputPorts, "serving_default")};
    std::vector<Offset<fb::Metadata>> metadata;
    auto note = [&](StringRef key, StringRef text) {
      metadata.push_back(
          fb::CreateMetadataDirect(file, key.str().c_str(), uint32_t(buffers.size())));
      buffers.push_back(fb::CreateBuffer(file, file.aligned(text.data(), text.size())));
    };
    if (std::string roles = PortRoles::of(graph).str(); !roles.empty())
      note(PortRoles::kKey, roles);
    if (Target target = targetOf(graph); target.npu.isMicro || target.npu.isEthos())
      note(kForMicroKey, "1");
    std::vector<Offset<fb::Code>> table;
    table.reserve(codes.size());
    for (auto [op, version] : codes)
      table.push_back(fb::CreateCode(file, int8_t(std::min(int(op), INT8_MAX)), 0, version, op));
    fb::FinishModelBuffer(
        file, fb::CreateModelDirect(file, 3, &table, &subgraphs, producer.str().c_str(), &buffers,
                                    metadata.empty() ? nullptr : &metadata, &signatures));
    return file.bytes();
  }

private:
  /// The clamp that is written as the op's fused activation, or null.
  static ops::ClampOp activationAfter(Operation *op) {
    bool fuses =
        op->hasOneUse() && (isWeighted(op) || isOfKind(op, {Kind::Add, Kind::Sub, Kind::Mul}));
    return fuses ? dyn_cast<ops::ClampOp>(*op->user_begin()) : nullptr;
  }

  /// Before it lets an op overwrite its input, LiteRT counts the readers of that tensor and of the
  /// first that had its memory, but not of those in between. It would overwrite this one's input.
  static bool needsCopy(Operation *op) {
    Operation *reader = op->hasOneUse() ? *op->user_begin() : nullptr;
    if (!isa<ops::ReshapeOp>(op) || !reader || isa<ops::ReturnOp, ops::ReshapeOp>(reader))
      return false;
    Value input = op->getOperand(0);
    while (input.getDefiningOp<ops::ReshapeOp>() && readersOf(input).size() == 1)
      input = input.getDefiningOp()->getOperand(0);
    return readersOf(input).size() > 1 && mayWorkInPlace(input.getDefiningOp()) &&
           mayWorkInPlace(reader);
  }

  std::pair<std::vector<int32_t>, std::vector<Offset<fb::Port>>>
  ports(ValueRange side, std::string (ops::GraphOp::*nameAt)(size_t)) {
    std::vector<int32_t> indices;
    std::vector<Offset<fb::Port>> named;
    for (auto [i, port] : llvm::enumerate(side)) {
      indices.push_back(positions[port]);
      named.push_back(fb::CreatePort(file, file.CreateString((graph.*nameAt)(i)), indices.back()));
    }
    return {indices, named};
  }

  std::string claimName(Kind kind, Location location) {
    SmallVector<StringRef> nodes = tin::nodeNames(location);
    return file.claim(nodes.empty()            ? nameOf(kind).str()
                      : kind == Kind::Constant ? (nodes.front() + "/constant").str()
                                               : nodes.back().str());
  }

  Entry entryOf(Tensor x) {
    Entry entry{Ints(x.shape()),
                x.encoding(),
                portNames.contains(x) ? portNames[x]
                                      : claimName(kindOf(x.getDefiningOp()), x.getLoc()),
                x.isConstant() ? x.data() : Array(),
                x.scales(),
                x.scaledAxis().value_or(0)};
    if (tin::Shape shape = dynamicShapeOf(x); !tin::constantShape(shape)) {
      entry.shape = leastShapeOf(shape);
      for (const tin::Dim &extent : shape)
        entry.signature.push_back(extent.constant().value_or(-1));
    }
    return entry;
  }

  int32_t addIntegerOp(Op code, const std::vector<int32_t> &inputs, int64_t length,
                       std::pair<fb::Kind, Offset<void>> table = {}) {
    int32_t result =
        tensor({{length}, {IntegerType::get(graph.getContext(), 32)}, file.claim("shape")});
    addOperator({code, 1}, inputs, {result}, table);
    return result;
  }

  /// A vector of one element.
  int32_t sizeOf(const std::string &symbol) {
    if (auto known = sizes.find(symbol); known != sizes.end())
      return known->second;
    Location unknown = UnknownLoc::get(graph.getContext());
    for (Tensor input : graph.inputValues())
      for (auto [axis, extent] : llvm::enumerate(dynamicShapeOf(input)))
        if (extent.asSymbol() == symbol) {
          int32_t shape =
              addIntegerOp(Op::SHAPE, {positions[input]}, input.rank(),
                           {fb::Kind::Shape, fb::CreateTypeOptions(file, fb::Type::INT32).Union()});
          return sizes[symbol] = addIntegerOp(
                     Op::SLICE,
                     {shape, parameter(unknown, int64_t(axis), 1), parameter(unknown, 1, 1)}, 1);
        }
    refuse("no input has the dimension '", symbol, "'");
  }

  /// A parameter that is a list of extents. The file computes those that are dynamic.
  int32_t extents(Location owner, ArrayRef<tin::Dim> dims) {
    if (std::optional<Ints> known = tin::constantShape(dims))
      return parameter(owner, *known, known->size());
    auto [computed, isNew] = lists.try_emplace(tin::str(dims));
    if (!isNew)
      return computed->second;
    std::vector<int32_t> parts;
    for (auto [dim, factor] : llvm::zip_equal(dims, leastShapeOf(dims))) {
      int32_t product = factor != 1 || dim.isConstant() ? parameter(owner, factor, 1) : -1;
      for (const std::string &symbol : symbolsOf(dim)) {
        int32_t size = sizeOf(symbol);
        product = product < 0
                      ? size
                      : addIntegerOp(Op::MUL, {product, size}, 1,
                                     {fb::Kind::Mul, fb::CreateActivationOptions(file).Union()});
      }
      parts.push_back(product);
    }
    return computed->second =
               addIntegerOp(Op::CONCATENATION, parts, int64_t(parts.size()),
                            {fb::Kind::Concat, fb::CreateIntOptions(file, 0).Union()});
  }

  int32_t bias(Operation *reader) {
    Entry entry = entryOf(reader->getOperand(2));
    entry.scales = biasScalesOf(reader);
    return tensor(entry);
  }

  int32_t tensor(const Entry &entry) {
    uint32_t buffer = 0;
    if (const Array &data = entry.data) {
      StringRef bytes(reinterpret_cast<const char *>(data.bytes()), data.byteSize());
      auto [known, isNew] = bufferOf.try_emplace(bytes, buffers.size());
      if (isNew)
        buffers.push_back(fb::CreateBuffer(file, file.aligned(bytes.data(), bytes.size())));
      stored.push_back(data);
      buffer = known->second;
    }
    Offset<fb::Quantization> quantization;
    if (!entry.scales.empty()) {
      std::vector<int64_t> zeros(entry.scales.size(), entry.encoding.zeroPoint);
      quantization =
          fb::CreateQuantizationDirect(file, &entry.scales, &zeros, int(entry.scaledAxis));
    }
    Type element = entry.encoding.element;
    auto types = typesIn(element.getContext());
    auto type = llvm::find_if(types, [&](auto one) { return one.second == element; });
    expect(type != types.end(), "TFLite has no ", nameOf(element));
    auto shape = file.integers(entry.shape);
    auto signature = entry.signature.empty() ? 0 : file.integers(entry.signature);
    tensors.push_back(fb::CreateTensor(file, shape, type->first, buffer,
                                       file.CreateString(entry.name), quantization, false, 0,
                                       signature));
    return int32_t(tensors.size()) - 1;
  }

  int32_t parameter(Location owner, ArrayRef<int64_t> values, ArrayRef<int64_t> shape) {
    Array data(shape, IntegerType::get(graph.getContext(), 32));
    llvm::copy(values, data.mutableValues<int32_t>().begin());
    return tensor({Ints(shape), {data.elementType()}, claimName(Kind::Constant, owner), data});
  }

  int32_t fillOf(ops::PadOp pad) {
    Tensor y = pad.getResult();
    Encoding encoding = y.encoding();
    Array fill({}, encoding.element);
    fill.setFloat(0,
                  encoding.isQuantized() ? double(encoding.level(pad.getFill())) : pad.getFill());
    return tensor({{}, encoding, file.claim("constant"), fill, y.scales()});
  }

  /// What TFLite takes as further inputs.
  std::vector<int32_t> parameters(Operation *op) {
    using List = std::vector<int32_t>;
    Tensor x = op->getOperand(0), y = op->getResult(0);
    auto list = [&](ArrayRef<int64_t> values) {
      return parameter(op->getLoc(), values, values.size());
    };
    tin::Shape from = dynamicShapeOf(x), to = dynamicShapeOf(y);
    auto expectStatic = [&](ArrayRef<tin::Dim> dims) {
      expect(tin::constantShape(dims).has_value(), "TFLite's ", nameOf(kindOf(op)),
             " cannot have a dynamic size; pass --shape");
    };
    auto byAxis = [&](auto each) { return list(Ints(llvm::map_range(llvm::seq(x.rank()), each))); };
    auto pads = [&](auto pad) {
      Ints both;
      for (auto [low, high] : llvm::zip_equal(pad.getLow(), pad.getHigh()))
        both.append({low, high});
      return parameter(op->getLoc(), both, {x.rank(), 2});
    };
    return llvm::TypeSwitch<Operation *, List>(op)
        .Case([&](ops::ReduceOp reduce) { return List{list(reduce.getAxes())}; })
        .Case([&](ops::TransposeOp transpose) { return List{list(transpose.getPermutation())}; })
        .Case([&](ops::ReverseOp reverse) { return List{list(reverse.getAxis())}; })
        .Case([&](ops::ArgReduceOp choice) {
          return List{parameter(op->getLoc(), choice.getAxis(), {})};
        })
        .Case([&](ops::CumulativeSumOp) { return List{parameter(op->getLoc(), 1, {})}; })
        .Case<ops::TopKOp, ops::SegmentOp>([&](Operation *) {
          expectStatic(to[isa<ops::TopKOp>(op)]);
          return List{parameter(op->getLoc(), y.extent(isa<ops::TopKOp>(op)), {})};
        })
        .Case([&](ops::ReshapeOp) {
          auto isDynamic = std::not_fn(&tin::Dim::isConstant);
          if (llvm::count_if(to, isDynamic) == 1)
            *llvm::find_if(to, isDynamic) = -1;
          return List{extents(op->getLoc(), to)};
        })
        .Case([&](ops::SuppressOp) {
          expectStatic(to);
          return List();
        })
        .Case([&](ops::SliceOp slice) {
          ArrayRef<int64_t> starts = slice.getStarts(), steps = slice.getSteps();
          auto end = [&](int64_t i) { return starts[i] + (y.extent(i) - 1) * steps[i] + 1; };
          // Either way, a dynamic axis can be taken to its end.
          for (auto [size, whole] : llvm::zip_equal(to, from))
            if (!size.isConstant() && size == whole)
              size = -1;
          if (kindOf(op) == Kind::Slice)
            return List{list(starts), extents(op->getLoc(), to)};
          expectStatic(to);
          return List{list(starts),
                      byAxis([&](int64_t i) { return to[i] == -1 ? INT32_MAX : end(i); }),
                      list(steps)};
        })
        .Case([&](ops::PadOp pad) {
          return kindOf(op) == Kind::Pad ? List{pads(pad)} : List{pads(pad), fillOf(pad)};
        })
        .Case([&](ops::MirrorPadOp pad) { return List{pads(pad)}; })
        .Case([&](ops::TileOp) {
          for (auto [count, extent] : llvm::zip_equal(to, from))
            count = count == extent ? 1 : tin::floorDiv(count, extent);
          expect(llvm::all_of(to, isProduct),
                 "TFLite's tile cannot have these sizes; pass --shape");
          return List{extents(op->getLoc(), to)};
        })
        .Case<ops::ResizeNearestOp, ops::ResizeLinearOp>(
            [&](Operation *) { return List{extents(op->getLoc(), ArrayRef(to).slice(1, 2))}; })
        .Default(List());
  }

  void addOperator(std::pair<Op, int> code, const std::vector<int32_t> &inputs,
                   const std::vector<int32_t> &outputs,
                   std::pair<fb::Kind, Offset<void>> table = {}) {
    if (!llvm::is_contained(codes, code))
      codes.push_back(code);
    operators.push_back(fb::CreateOperatorDirect(file, llvm::find(codes, code) - codes.begin(),
                                                 &inputs, &outputs, table.first, table.second.o));
  }

  /// Other constants are few, and a sum does not average their rounding away.
  static bool fitsInF16(Tensor x) {
    auto takesAsWeight = [](Operation *reader) {
      return isa<ops::ConvOp, ops::FullyConnectedOp, ops::MatMulOp, ops::GatherOp>(reader);
    };
    if (!x.isConstant() || !x.encoding().isFloat() || x.size() < kLeastF16Weights || x.rank() < 2 ||
        !llvm::all_of(x.getUsers(), takesAsWeight))
      return false;
    // Each output has its own row, which must keep its digits whatever the others hold.
    Array data = x.data();
    int64_t each = x.size() / x.extent(0);
    return llvm::all_of(llvm::seq(x.extent(0)), [&](int64_t row) {
      return tin::fitsFloat16(
          Array({each}, data.elementType(), &data.values<float>()[row * each], nullptr));
    });
  }

  void addInF16(Tensor weight) {
    Entry narrow = entryOf(weight);
    Array data =
        std::exchange(narrow.data, Array(weight.shape(), Float16Type::get(graph.getContext())));
    narrow.encoding = {narrow.data.elementType()};
    for (auto [i, value] : llvm::enumerate(data.values<float>()))
      narrow.data.setFloat(int64_t(i), value);
    int32_t input = tensor(narrow);
    positions[weight] =
        tensor({narrow.shape, weight.encoding(), claimName(Kind::Constant, weight.getLoc())});
    addOperator({Op::DEQUANTIZE, 3}, {input}, {positions[weight]});
  }

  /// As a slice of all of it.
  void addCopy(Tensor x) {
    Location unknown = UnknownLoc::get(graph.getContext());
    std::vector inputs{
        positions[x], parameter(unknown, Ints(x.rank(), 0), x.rank()),
        parameter(unknown, isDynamic(graph) ? Ints(x.rank(), -1) : Ints(x.shape()), x.rank())};
    positions[x] = tensor({leastShapeOf(dynamicShapeOf(x)),
                           x.encoding(),
                           claimName(Kind::Slice, unknown),
                           {},
                           x.scales()});
    addOperator(codeOf(Kind::Slice, x.encoding()), inputs, {positions[x]});
  }

  /// The file holds it once along the axes that repeat, and at its largest along the others.
  void addDynamicConstant(Tensor x) {
    Location unknown = UnknownLoc::get(graph.getContext());
    tin::Shape shape = dynamicShapeOf(x), cut = shape;
    Entry stored{
        Ints(x.shape()), x.encoding(), claimName(Kind::Constant, x.getLoc()), {}, x.scales()};
    for (int64_t axis : llvm::seq(x.rank()))
      if (!shape[axis].isConstant() && repeatsAlong(x, axis))
        cut[axis] = stored.shape[axis] = 1;
    stored.data = cutOrRepeated(x.data(), stored.shape);
    int32_t last = tensor(stored);
    Entry whole = entryOf(x);
    whole.data = {};
    if (!tin::constantShape(cut)) {
      std::vector inputs{last, parameter(unknown, Ints(x.rank(), 0), x.rank()),
                         extents(unknown, cut)};
      last = tensor(cut == shape ? whole
                                 : Entry{leastShapeOf(cut),
                                         x.encoding(),
                                         claimName(Kind::Slice, unknown),
                                         {},
                                         x.scales()});
      addOperator(codeOf(Kind::Slice, x.encoding()), inputs, {last});
    }
    if (cut != shape) {
      std::vector inputs{last, extents(unknown, shape)};
      addOperator({Op::BROADCAST_TO, x.encoding().isQuantized() ? 3 : 2}, inputs,
                  {last = tensor(whole)});
    }
    positions[x] = last;
  }

  void addConstant(Tensor x) {
    if (!tin::constantShape(dynamicShapeOf(x)))
      addDynamicConstant(x);
    else if (storesF16 && fitsInF16(x))
      addInF16(x);
    else if (x.hasOneUse() && isScaledBias(*x.use_begin()))
      positions[x] = bias(*x.user_begin());
    else
      positions[x] = tensor(entryOf(x));
  }

  void add(Operation *op) {
    if (isa<ops::ConstantOp>(op))
      return addConstant(op->getResult(0));
    ops::ClampOp clamp = activationAfter(op);
    Tensor y = (clamp ? clamp : op)->getResult(0);
    int32_t result = positions[y] = tensor(entryOf(y));
    std::vector<int32_t> inputs;
    // A bias that is shared has other scales for each reader.
    for (OpOperand &use : op->getOpOperands())
      inputs.push_back(isScaledBias(use) && !use.get().hasOneUse() ? bias(op)
                                                                   : positions[use.get()]);
    llvm::append_range(inputs, parameters(op));
    std::vector outputs{result};
    // These two have a further result, which nothing reads.
    auto unread = [&](ArrayRef<int64_t> shape, Encoding encoding) {
      return tensor({Ints(shape), encoding, claimName(kindOf(op), op->getLoc())});
    };
    if (isa<ops::TopKOp>(op))
      outputs.insert(outputs.begin(), unread(y.shape(), dataEncodingOf(op)));
    if (isa<ops::SuppressOp>(op)) {
      Array zero({}, dataEncodingOf(op).element);
      inputs.insert(inputs.begin() + 2, parameter(op->getLoc(), y.size(), {}));
      inputs.push_back(tensor({{}, dataEncodingOf(op), file.claim("constant"), zero}));
      outputs.push_back(unread({}, y.encoding()));
    }
    addOperator(codeOf(op), inputs, outputs,
                optionsOf(file, op, clamp ? activationOf(clamp) : fb::Activation::NONE));
    if (needsCopy(op))
      addCopy(y);
  }

  ops::GraphOp graph;
  bool storesF16;
  FlatWriter file;
  DenseMap<Value, std::string> portNames;
  DenseMap<Value, int32_t> positions;
  /// The tensors that hold a dynamic dimension, and a list of extents.
  std::map<std::string, int32_t> sizes, lists;
  /// Keeps the keys of `bufferOf` alive.
  std::vector<Array> stored;
  DenseMap<StringRef, uint32_t> bufferOf;
  std::vector<std::pair<Op, int>> codes;
  std::vector<Offset<fb::Buffer>> buffers;
  std::vector<Offset<fb::Tensor>> tensors;
  std::vector<Offset<fb::Operator>> operators;
};

} // namespace

std::string writeTflite(ops::GraphOp graph, StringRef producer, bool storesF16) {
  expect(targetOf(graph).npu.isWrittenAsTflite(), "the graph is for ", graph.getTarget(),
         "; run npu-legalize with another target");
  expectWritable(graph);
  return Writer(graph, storesF16).run(producer);
}

} // namespace tinsmith::npu
