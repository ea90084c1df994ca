"""Moves the nodes of any step into a branch or the body of a loop."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.differential.graph import Graph, Tensor, need

Step = Callable[[Graph, Tensor], Tensor]


def _value(name: str, like: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), None)


def _have_one_type(x: Tensor, y: Tensor) -> bool:
    return x.dtype == y.dtype and [run.shape for run in x.runs] == [run.shape for run in y.runs]


def _in_branch(g: Graph, nodes: Sequence[onnx.NodeProto], x: Tensor, y: Tensor) -> str:
    other, result, condition = g.fresh("else"), g.fresh("t"), g.pick(True, False)
    taken = helper.make_graph(nodes, g.fresh("taken"), [], [_value(y.name, y)])
    before, source = ([], x) if _have_one_type(x, y) else (nodes, y)
    change = helper.make_node("Not" if y.dtype == bool else "Abs", [source.name], [other])
    skipped = helper.make_graph([*before, change], other, [], [_value(other, y)])
    first, second = (taken, skipped) if condition else (skipped, taken)
    flag = g.given(np.array(condition)).name
    g.nodes.append(helper.make_node("If", [flag], [result], then_branch=first, else_branch=second))
    return result


def _in_loop(g: Graph, nodes: Sequence[onnx.NodeProto], x: Tensor, y: Tensor) -> str:
    """One trip, whose result is carried if it can take the place of `x`, and else stacked."""
    name, result = g.fresh("body"), g.fresh("t")
    count, goes, goes_on = (
        helper.make_tensor_value_info(name + letter, kind, [])
        for letter, kind in zip("icd", (TensorProto.INT64, *[TensorProto.BOOL] * 2), strict=True)
    )
    carried = [x] if _have_one_type(x, y) else []
    body = helper.make_graph(
        [*nodes, helper.make_node("Identity", [goes.name], [goes_on.name])],
        name,
        [count, goes, *(_value(name + "x", x) for x in carried)],
        [goes_on, _value(y.name, y)],
    )
    for node in body.node if carried else ():
        node.input[:] = [name + "x" if read == x.name else read for read in node.input]
    trips = g.pick(g.given, g.constant)(np.array(1))
    inputs = [trips.name, g.constant(np.array(True)).name, *(x.name for x in carried)]
    g.nodes.append(helper.make_node("Loop", inputs, [result], body=body))
    if carried:
        return result
    first = g.fresh("t")
    g.nodes.append(helper.make_node("Gather", [result, g.constant(np.array(0)).name], [first]))
    return first


def enclosed(g: Graph, x: Tensor, step: Step) -> Tensor:
    """The step's result, whose values are known already, as that of a subgraph."""
    need(not g.is_static)
    node_count, tensor_count = len(g.nodes), len(g.tensors)
    y = step(g, x)
    nodes, can_be_read = g.nodes[node_count:], y in g.tensors
    need(any(y.name in node.output for node in nodes))
    del g.nodes[node_count:], g.tensors[tensor_count:]
    result = Tensor(g.pick(_in_branch, _in_loop)(g, nodes, x, y), y.runs, y.is_rounded)
    g.loose.update([result.name] if y.name in g.loose else [])
    g.tensors += [result] if can_be_read else []
    return result


def perhaps_enclosed(g: Graph, x: Tensor, step: Step) -> Tensor:
    return enclosed(g, x, step) if not g.is_static and g.chance(0.4) else step(g, x)
