"""The memory that an ONNX graph's intermediate tensors need, worked out without the compiler."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from tinsmith._samples import Feed

from bench.peers import load_oracle


def peak_live_bytes(path: Path, feed: Feed) -> int:
    """The largest set of intermediates alive at once, unfused, with the nodes in file order.

    A tensor lives from the node that writes it to the last that reads it, both included. The
    graph's inputs and outputs do not count, nor do constants and what follows from them alone.
    """
    model = onnx.load(path)
    sizes = _intermediate_sizes(model, feed)
    nodes = model.graph.node
    last_use = {
        name: index for index, node in enumerate(nodes) for name in (*node.output, *_reads(node))
    }
    live: set[str] = set()
    peak = 0
    for index, node in enumerate(nodes):
        live.update(name for name in node.output if name in sizes)
        peak = max(peak, sum(sizes[name] for name in live))
        live = {name for name in live if last_use[name] > index}
    return peak


def _intermediate_sizes(model: onnx.ModelProto, feed: Feed) -> dict[str, int]:
    """Runs the graph to see them: ONNX's shape inference gives up at computed shapes."""
    graph = model.graph
    variable = set(feed)
    for node in graph.node:
        if variable.intersection(_reads(node)):
            variable.update(name for name in node.output if name)
    names = sorted(variable - set(feed) - {output.name for output in graph.output})
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = load_oracle(model.SerializeToString())(feed)[len(graph.output) - len(names) :]
    return {name: value.nbytes for name, value in zip(names, values, strict=True)}


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and those of the nodes in its branches or body."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
