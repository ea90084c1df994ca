// The handles to ops and values, which raise rather than dangle.
#include "Graph.h"

#include "Nodes.h"
#include "tinsmith/Driver/Signature.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace tinsmith::python {
namespace {

/// Passes report no erasures, and a new op may get an erased one's address. An op counts as the
/// same while it has that address and all of this.
struct Identity {
  explicit Identity(Operation *op)
      : name(op->getName()), location(op->getLoc()), attributes(op->getAttrDictionary()),
        types(op->getResultTypes()) {}
  bool operator==(const Identity &) const = default;

  OperationName name;
  Location location;
  DictionaryAttr attributes;
  SmallVector<Type, 1> types;
};

SmallVector<Operation *> allOps(const Module &module) {
  SmallVector<Operation *> ops;
  module.op()->walk([&](Operation *op) { ops.push_back(op); });
  return ops;
}

/// The ops after `start` that `value` is computed from.
DenseSet<Operation *> producersAfter(Value start, Value value) {
  Operation *first = start.getDefiningOp();
  DenseSet<Operation *> producers;
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (op && (!first || first->isBeforeInBlock(op)) && producers.insert(op).second)
      llvm::append_range(pending, op->getOperands());
  }
  return producers;
}

py::list handlesOf(Graph &graph, ValueRange values) {
  py::list list;
  for (Value value : llvm::to_vector(values))
    list.append(graph.handleOf(value));
  return list;
}

void erase(const OpHandle &handle) {
  Operation *op = handle.get();
  if (op->hasTrait<OpTrait::IsTerminator>())
    raise("'" + op->getName().getStringRef() + "' ends its block, and cannot be erased");
  if (!op->use_empty())
    raise("cannot erase '" + op->getName().getStringRef() + "', which '" +
          op->user_begin()->getName().getStringRef() + "' still uses; replace it instead");
  handle.graph->erase(op);
}

void replace(const OpHandle &handle, const py::args &replacements) {
  Operation *op = handle.get();
  if (replacements.size() != op->getNumResults())
    raise("'" + op->getName().getStringRef() + "' has " + Twine(op->getNumResults()) +
          " results, but got " + Twine(replacements.size()) + " replacements");
  SmallVector<Value> values;
  for (auto [result, replacement] : llvm::zip(op->getResults(), replacements)) {
    if (!py::isinstance<ValueHandle>(replacement))
      raise("a replacement must be a Value, not " + std::string(py::repr(replacement)));
    values.push_back(handle.graph->valueIn(op->getBlock(), replacement.cast<ValueHandle>()));
    for (Operation *user : op->getUsers())
      if (producersAfter(result, values.back()).contains(user))
        raise("the replacement is computed from the op itself; use Value.replace_uses");
    if (values.back().getDefiningOp() == op)
      raise("an op cannot replace itself");
  }
  op->replaceAllUsesWith(values);
  erase(handle);
}

void replaceUses(const ValueHandle &handle, const ValueHandle &replacement) {
  Value old = handle.get();
  Value value = handle.owner->graph->valueIn(old.getParentBlock(), replacement);
  if (old == value)
    return;
  DenseSet<Operation *> producers = producersAfter(old, value);
  old.replaceUsesWithIf(value, [&](OpOperand &use) { return !producers.contains(use.getOwner()); });
}

void setOperand(const OpHandle &handle, int64_t index, const ValueHandle &value) {
  Operation *op = handle.get();
  if (index < 0 || index >= op->getNumOperands())
    raise("'" + op->getName().getStringRef() + "' has no operand " + Twine(index));
  op->setOperand(index, handle.graph->valueIn(op->getBlock(), value));
}

/// ODS tells which attributes are required only through the verifier that it generates.
bool missesAttribute(Operation *op, const std::string &name) {
  bool misses = false;
  ScopedDiagnosticHandler handler(op->getContext(), [&](Diagnostic &diagnostic) {
    misses |= StringRef(diagnostic.str()).contains("requires attribute '" + name + "'");
  });
  return failed(op->getName().verifyInvariants(op)) && misses;
}

/// Accessors take a required attribute for granted, also in IR that has not been verified.
void removeAttribute(Operation *op, const std::string &name) {
  Attribute old = op->removeAttr(name);
  if (old && missesAttribute(op, name)) {
    op->setAttr(name, old);
    raise("'" + op->getName().getStringRef() + "' needs its attribute '" + name +
          "'; give it another value");
  }
}

void setAttribute(const OpHandle &handle, const std::string &name, py::handle value) {
  // Reading the value may run Python code, so the op is looked up again after it.
  if (isa<tin::OpaqueOp>(handle.get()) && !StringRef(name).contains('.') &&
      !llvm::is_contained(tin::OpaqueOp::getAttributeNames(), name)) {
    std::optional<OnnxValue> given;
    if (!value.is_none())
      given = toOnnxValue(value, name, *handle.get()->getContext());
    if (failed(setOnnxAttribute(cast<tin::OpaqueOp>(handle.get()), name, given)))
      check(handle.graph->module().takeError());
    return;
  }
  if (Attribute attribute = toAttribute(value, handle.get()->getName(), name))
    handle.get()->setAttr(name, attribute);
  else
    removeAttribute(handle.get(), name);
}

ValueHandle onlyResult(const OpHandle &handle) {
  Operation *op = handle.get();
  if (op->getNumResults() != 1)
    raise("'" + op->getName().getStringRef() + "' has " + Twine(op->getNumResults()) + " results");
  return handle.graph->handleOf(op->getResult(0));
}

py::str printOp(const OpHandle &handle) {
  if (!handle.op)
    return "<erased op>";
  std::string text;
  llvm::raw_string_ostream stream(text);
  handle.op->print(stream, OpPrintingFlags().elideLargeResourceString(0));
  return toText(text);
}

py::list usersOf(const ValueHandle &handle) {
  llvm::SetVector<Operation *> unique(llvm::from_range, handle.get().getUsers());
  SmallVector<Operation *> users(unique.getArrayRef());
  llvm::sort(users, [](Operation *a, Operation *b) {
    return a->getBlock() == b->getBlock() ? a->isBeforeInBlock(b) : a->getBlock() < b->getBlock();
  });
  py::list list;
  for (Operation *user : users)
    list.append(handle.owner->graph->handleOf(user));
  return list;
}

py::object constantOf(const ValueHandle &handle) {
  auto constant = handle.get().getDefiningOp<tin::ConstantOp>();
  if (!constant || !constant.getValueAttr())
    return py::none();
  return toNumpy(tin::Array::fromAttribute(constant.getValue()));
}

py::object uniformOf(const ValueHandle &handle) {
  // The IR may be invalid here, even cyclic, which the search itself does not expect.
  Value value = handle.get();
  Operation *op = nullptr;
  while ((op = value.getDefiningOp()) && op->getNumOperands() > 0) {
    value = op->getOperand(0);
    Operation *next = value.getDefiningOp();
    if (!isa<tin::BroadcastOp, tin::ReshapeOp, tin::TransposeOp, tin::SliceOp>(op) || !next ||
        next->getBlock() != op->getBlock() || !next->isBeforeInBlock(op))
      return py::none();
  }
  return op && op->hasAttr("value") ? py::cast(tin::uniformValue(value)) : py::none();
}

} // namespace

OpHandle::~OpHandle() {
  if (op)
    graph->handles.erase(op);
}

Operation *OpHandle::get() const {
  if (!op)
    raise("this op has been erased, or rewritten by a pass", "ErasedError");
  return op;
}

Value ValueHandle::get() const {
  Operation *op = owner->get();
  return isArgument ? Value(op->getRegion(0).getArgument(index)) : op->getResult(index);
}

Module &Graph::module() {
  if (!content)
    raise("this module has been compiled, and is gone", "ErasedError");
  return *content;
}

Module Graph::giveUp() {
  Module taken = std::move(module());
  forgetAll();
  content.reset();
  return taken;
}

std::shared_ptr<OpHandle> Graph::handleOf(Operation *op) {
  std::shared_ptr<OpHandle> handle = handles.lookup(op).lock();
  if (!handle)
    handles[op] = handle = std::make_shared<OpHandle>(shared_from_this(), op);
  return handle;
}

ValueHandle Graph::handleOf(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return {handleOf(result.getOwner()), result.getResultNumber(), false};
  auto argument = cast<BlockArgument>(value);
  if (argument.getOwner() != &argument.getOwner()->getParentOp()->getRegion(0).front())
    raise("this value is an argument of a later block, which no graph has");
  return {handleOf(argument.getOwner()->getParentOp()), argument.getArgNumber(), true};
}

Value Graph::valueIn(Block *block, const ValueHandle &handle) const {
  Value value = handle.get();
  if (handle.owner->graph.get() != this)
    raise("this value belongs to another module");
  if (value.getParentBlock() != block)
    raise("this value belongs to another function or kernel");
  return value;
}

void Graph::forget(Operation *op) {
  if (std::shared_ptr<OpHandle> handle = handles.lookup(op).lock())
    handle->op = nullptr;
  handles.erase(op);
}

void Graph::forgetAll() {
  for (Operation *op : llvm::to_vector(handles.keys()))
    forget(op);
}

void Graph::erase(Operation *op) {
  op->walk([&](Operation *nested) { forget(nested); });
  op->erase();
}

void Graph::change(function_ref<void()> action) {
  DenseMap<Operation *, Identity> before;
  for (Operation *op : handles.keys())
    before.try_emplace(op, op);
  llvm::scope_exit update([&] {
    for (Operation *op : allOps(*content))
      if (auto known = before.find(op); known != before.end() && known->second == Identity(op))
        before.erase(known);
    for (Operation *op : before.keys())
      forget(op);
  });
  action();
}

void Graph::transact(function_ref<void()> action) {
  Module snapshot = module().clone();
  SmallVector<std::pair<std::shared_ptr<OpHandle>, Operation *>> twins;
  for (auto [op, twin] : llvm::zip_equal(allOps(*content), allOps(snapshot)))
    if (handles.contains(op))
      twins.emplace_back(handleOf(op), twin);
  try {
    action();
  } catch (...) {
    forgetAll();
    content = std::move(snapshot);
    for (auto &[handle, twin] : twins) {
      handle->op = twin;
      handles[twin] = handle;
    }
    throw;
  }
}

std::pair<OpBuilder, Location> Place::in(Graph &graph) const {
  Operation *next =
      anchor ? anchor->get() : check(mainFunction(graph.module())).front().getTerminator();
  if (anchor && anchor->graph.get() != &graph)
    raise("the builder's op belongs to another module");
  next = after ? next->getNextNode() : next;
  if (!next)
    raise("nothing can follow the end of a block");
  OpBuilder builder(next);
  if (!node.empty())
    return {builder, NameLoc::get(builder.getStringAttr(node))};
  bool hasOrigin = origin && origin->op && origin->graph.get() == &graph;
  return {builder, hasOrigin ? origin->op->getLoc() : builder.getUnknownLoc()};
}

Value operandFor(const OpBuilder &builder, Graph &graph, const ValueHandle &handle,
                 StringRef user) {
  Value value = graph.valueIn(builder.getBlock(), handle);
  if (Operation *source = value.getDefiningOp();
      source && !source->isBeforeInBlock(&*builder.getInsertionPoint()))
    raise("an operand of '" + user + "' is computed later than where the builder inserts");
  return value;
}

void bindOps(py::module_ &core) {
  // `__new__` alone would give a handle to nothing.
  py::custom_type_setup sealed(
      [](PyHeapTypeObject *type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
  py::classh<OpHandle> op(core, "Op", py::is_final(), sealed, "An op of a module's graph.");
  py::classh<ValueHandle> value(core, "Value", py::is_final(), sealed,
                                "A tensor of a module's graph.");

  op.def_property_readonly(
        "name", [](const OpHandle &self) { return toText(self.get()->getName().getStringRef()); },
        "Such as \"tin.conv\".")
      .def_property_readonly(
          "nodes",
          [](const OpHandle &self) { return toTexts(tin::nodeNames(self.get()->getLoc())); },
          "The names of the ONNX nodes that the op came from.")
      .def_property_readonly(
          "operands",
          [](const OpHandle &self) { return handlesOf(*self.graph, self.get()->getOperands()); },
          "The values that the op reads.")
      .def_property_readonly(
          "results",
          [](const OpHandle &self) { return handlesOf(*self.graph, self.get()->getResults()); },
          "The values that the op computes.")
      .def_property_readonly("result", onlyResult, "The result of an op that has exactly one.")
      .def_property_readonly(
          "attributes",
          [](const OpHandle &self) {
            return py::module_::import("types").attr("MappingProxyType")(attributesOf(self.get()));
          },
          "The attributes by name, read-only.")
      .def_property_readonly(
          "erased", [](const OpHandle &self) { return !self.op; },
          "Whether the op is gone, so that any other use of it raises ErasedError.")
      .def("set_attribute", setAttribute, py::arg("name"), py::arg("value"),
           "Sets an attribute, or with None removes it.")
      .def("set_operand", setOperand, py::arg("index"), py::arg("value"),
           "Makes the op read another value.")
      .def("replace", replace, "Gives each result's users a replacement, and erases the op.")
      .def("erase", erase, "Removes an op whose results have no users.")
      .def("__repr__", printOp);

  value
      .def_property_readonly(
          "shape",
          [](const ValueHandle &self) -> py::object {
            if (!tin::hasKnownShape(self.get().getType()))
              raise(llvm::formatv("a value of the type {0} has no known shape",
                                  self.get().getType()));
            return toPython(tin::shapeOf(self.get()));
          },
          "Integers, and strings such as \"2*batch\" for symbolic extents.")
      .def_property_readonly(
          "dtype",
          [](const ValueHandle &self) {
            py::object dtype = toDtype(getElementTypeOrSelf(self.get()));
            if (dtype.is_none())
              raise(llvm::formatv("NumPy has no match for the type {0}", self.get().getType()));
            return dtype;
          },
          "The type of the elements.")
      .def_property_readonly(
          "op",
          [](const ValueHandle &self) { return self.get().getDefiningOp() ? self.owner : nullptr; },
          "The op that computes the value; None for an input.")
      .def_property_readonly(
          "users", usersOf, "The ops that read the value, in order. \"func.return\" reads outputs.")
      .def_property_readonly(
          "names", [](const ValueHandle &self) { return toTexts(tensorNames(self.get())); },
          "What the ONNX model calls an op's result, until a pass rewrites that op.")
      .def_property_readonly("constant", constantOf,
                             "A copy of the elements of a constant; None for any other value.")
      .def_property_readonly("uniform", uniformOf,
                             "The one number of a constant, even a broadcast one; else None.")
      .def("replace_uses", replaceUses, py::arg("replacement"),
           "Makes the users read `replacement`, except those that it is computed from.")
      .def("__hash__",
           [](const ValueHandle &self) {
             return size_t(llvm::hash_combine(self.owner.get(), self.index));
           })
      .def(
          "__eq__", [](const ValueHandle &a, const ValueHandle &b) { return a == b; },
          py::is_operator())
      .def("__repr__", [](const ValueHandle &self) {
        return toText(self.owner->op ? llvm::formatv("<Value {0}>", self.get().getType()).str()
                                     : "<erased value>");
      });
}

} // namespace tinsmith::python
