"""An ONNX graph, and smaller models that are cut out of it."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

import onnx
import onnx.parser
from onnx import helper, numpy_helper

from tinsmith._arrays import Array
from tinsmith.data.containers import Containers
from tinsmith.data.files import data_file
from tinsmith.errors import Error
from tinsmith.graph.module import LARGEST_ONNX_FILE, Module, Source

# Integers of no more elements are most likely a shape or axes, which must stay known.
_MOST_PINNED = 64


class OnnxGraph:
    """Of a model that the importer has accepted. Nodes are known by their place in `nodes`."""

    def __init__(self, source: Source) -> None:
        self._path = None
        if isinstance(source, str | os.PathLike):
            self._path = Path(source)
            self.name = os.fspath(source)
            self._model = (
                onnx.parser.parse_model(self._path.read_text("utf-8-sig"))
                if self._path.suffix == ".onnxtxt"
                else onnx.load_model_from_string(self._path.read_bytes())
            )
        else:
            self.name = "<model>"
            is_bytes = isinstance(source, bytes | bytearray | memoryview)
            data = bytes(source) if is_bytes else source.SerializeToString()  # type: ignore
            self._model = onnx.load_model_from_string(data)
        graph = self._model.graph
        self.outputs = [output.name for output in graph.output]
        makers = {name: i for i, node in enumerate(graph.node) for name in node.output if name}
        needs = {
            i: [makers[name] for name in _reads(node) if name in makers]
            for i, node in enumerate(graph.node)
        }
        is_sorted = all(earlier < i for i, some in needs.items() for earlier in some)
        order = needs if is_sorted else TopologicalSorter(needs).static_order()
        self.nodes = [graph.node[i] for i in order]
        self.maker = {name: i for i, node in enumerate(self.nodes) for name in node.output if name}
        self._weights = {weight.name: weight for weight in graph.initializer}
        self._inputs = {x.name: x for x in graph.input if x.name not in self._weights}
        varying = set(self._inputs)
        for node in self.nodes:
            if not varying.isdisjoint(_reads(node)):
                varying.update(filter(None, node.output))
        #: The nodes that depend on an input.
        self.active = {self.maker[name] for name in varying if name in self.maker}
        read = {*self.outputs, *(name for node in self.nodes for name in _reads(node))}
        self._used = [[name for name in node.output if name in read] for node in self.nodes]

    def title(self, node: int) -> str:
        """The name that the importer gives it."""
        proto = self.nodes[node]
        return proto.name or f"{proto.op_type}:{next(filter(None, proto.output))}"

    def results(self, node: int) -> list[str]:
        """Those that something reads."""
        return self._used[node]

    def element_types(self) -> set[int]:
        ports = [*self._inputs.values(), *self._model.graph.output]
        return {x.type.tensor_type.elem_type for x in ports} | {
            weight.data_type for weight in self._weights.values()
        }

    def ancestors(self, tensors: Iterable[str], within: Collection[int] | None = None) -> set[int]:
        """The nodes that compute the tensors. Of the active ones, only those `within` count."""
        found, waiting = set(), list(tensors)
        while waiting:
            node = self.maker.get(waiting.pop())
            if node is None or node in found:
                continue
            if within is None or node in within or node not in self.active:
                found.add(node)
                waiting += _reads(self.nodes[node])
        return found

    def borders(self, nodes: Collection[int]) -> list[str]:
        """What the nodes read from other nodes."""
        names = {name: None for node in sorted(nodes) for name in _reads(self.nodes[node])}
        return [name for name in names if name in self.maker and self.maker[name] not in nodes]

    def whole(self) -> onnx.ModelProto | str:
        """A path, if that is needed to find the weights."""
        is_split = any(map(_is_external, _tensors(self._model.graph)))
        return os.fspath(self._path) if is_split and self._path else self._model

    def piece(
        self, outputs: Sequence[str], nodes: Collection[int], borders: Mapping[str, Array]
    ) -> onnx.ModelProto:
        """A model of the nodes, which holds its weights. The borders become inputs."""
        protos = [self.nodes[node] for node in sorted(nodes)]
        read = {*outputs, *(name for node in protos for name in _reads(node))}
        model = onnx.ModelProto(ir_version=max(self._model.ir_version, 4))
        model.opset_import.extend(self._model.opset_import)
        model.functions.extend(self._model.functions)
        graph = model.graph
        graph.name = "piece"
        graph.node.extend(protos)
        graph.input.extend(x for name, x in self._inputs.items() if name in read)
        graph.initializer.extend(x for name, x in self._weights.items() if name in read)
        sparse = self._model.graph.sparse_initializer
        graph.sparse_initializer.extend(x for x in sparse if x.values.name in read)
        for name, array in borders.items():
            if array.dtype.name == "int64" and array.size <= _MOST_PINNED:
                graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                graph.input.append(described(name, array))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        self._embed(list(filter(_is_external, _tensors(graph))))
        return model

    def part(self, module: Module) -> onnx.ModelProto:
        """The nodes between the inputs and the outputs of a module that was cut from the model."""
        fed = {
            name: x
            for name, x in module.inputs.items()
            if name in self.maker or name in self._weights
        }
        outputs = Containers(module.outputs).names
        nodes, waiting = set(), list(outputs)
        while waiting:
            name = waiting.pop()
            if name not in fed and (node := self.maker.get(name)) is not None and node not in nodes:
                nodes.add(node)
                waiting += _reads(self.nodes[node])
        model = self.piece(outputs, nodes, {})
        graph = model.graph
        for proto in graph.node:
            proto.output[:] = [
                f"{name} (cut off)" if name in fed else name for name in proto.output
            ]
        for weight in [x for x in graph.initializer if x.name in fed]:
            graph.initializer.remove(weight)
        for position, (name, value) in enumerate(fed.items()):
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.insert(position, helper.make_tensor_value_info(name, element, value.shape))
        return model

    def _embed(self, tensors: Sequence[onnx.TensorProto]) -> None:
        """ONNX's own loader refuses the links of a hub's cache."""
        room = LARGEST_ONNX_FILE // 2
        for tensor in tensors:
            assert self._path
            place = {entry.key: entry.value for entry in tensor.external_data}
            with data_file(self._path, place["location"]).open("rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = data = file.read(min(int(place.get("length", room)), room))
            if (room := room - len(data)) <= 0:
                raise Error("the part has more than 1 GB of weights")
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def described(name: str, array: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (one for node in graph.node for one in node.attribute):
        yield attribute.t
        yield from _tensors(attribute.g)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and what its subgraphs take from outside."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _reads(inner)]
        yield from (name for name in [*read, *(x.name for x in graph.output)] if name not in own)
