"""The graph that runs: each kernel as a group of its ops."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tinsmith import _core
from tinsmith._core import Op, Value
from tinsmith.drawing.scene import Box, Row, Sheet, type_of, type_text, value_text
from tinsmith.info import ArtifactInfo, TensorInfo

# These compute nothing at run time.
_UNDRAWN = {"tin.constant", "tin.require"}
_VIEWS = {"tin.broadcast", "tin.reshape", "tin.transpose", "tin.slice"}
_BODY_TITLES = {"tin.if": ("then", "else"), "tin.loop": ("body",)}


def of_graph(graph: _core.Graph) -> Sheet:
    """Of one that has been fused."""
    [(inputs, ops, outputs)] = graph.blocks(None)
    ports = [(name, value) for (name, _), value in zip(graph.inputs(), inputs, strict=True)]
    ends = [(name, value) for (name, _), value in zip(graph.outputs(), outputs, strict=True)]
    return _sheet(graph, "Kernels", ports, ops, ends)


def _sheet(
    graph: _core.Graph,
    title: str,
    inputs: Sequence[tuple[str, Value]],
    ops: Sequence[Op],
    outputs: Sequence[tuple[str, Value]],
) -> Sheet:
    sheet = Sheet(title)
    makers = {value: Box("port", "input", name, type_of(value)) for name, value in inputs}
    sheet.boxes += makers.values()

    def read(value: Value, user: Box) -> None:
        if value in makers:
            sheet.connect(makers[value], user, "", type_of(value))
        else:
            user.add("Reads", Row("constant", type_of(value)))

    for op in ops:
        if op.name in _UNDRAWN or _is_chained(op):
            continue
        stages = list(_stages(op))
        box = _kernel(graph, op, stages) if op.name == "tin.kernel" else _other(graph, op)
        box.type = type_of(op.results[0]) if op.results else ""
        for operand in dict.fromkeys(x for stage in stages for x in stage.operands):
            if not _is_chained(operand.op):
                read(operand, box)
        box.add("Gives", *(Row("result", type_of(value)) for value in op.results))
        sheet.boxes.append(box)
        makers |= dict.fromkeys(op.results, box)
    for name, value in outputs:
        sheet.boxes.append(box := Box("port", "output", name, type_of(value)))
        read(value, box)
    return sheet


def _is_chained(op: Op | None) -> bool:
    return op is not None and op.name == "tin.kernel" and op.attributes["chained"]


def _stages(op: Op) -> Iterator[Op]:
    """The kernels that run in one launch."""
    for operand in op.operands:
        if operand.op and _is_chained(operand.op):
            yield from _stages(operand.op)
    yield op


def _kernel(graph: _core.Graph, kernel: Op, stages: Sequence[Op]) -> Box:
    launch = _core.describe_kernel(kernel)
    box = Box("kernel", launch["name"], nodes=launch["nodes"], device=launch["device"])
    for stage in stages:
        [(arguments, ops, _)] = graph.blocks(stage)
        pairs = zip(arguments, stage.operands, strict=True)
        weights = {inner for inner, outer in pairs if outer.op and outer.op.name == "tin.constant"}
        for op in ops:
            if op.name == "tin.constant" or (op.name in _VIEWS and op.operands[0] in weights):
                weights.add(op.result)
                continue
            name = op.name.removeprefix("tin.")
            box.add("Ops", Row(name, type_of(op.result)))
            if op.name not in _VIEWS or len(ops) == 1:
                box.members.append((name, op.nodes[0] if op.nodes else ""))
        attributes = stage.attributes
        if "lowering" in attributes:
            text = attributes["lowering"].removeprefix("#tin.lowering<").removesuffix(">")
            box.add("Lowering", Row(text))
        if "reason" in attributes:
            box.add("On the CPU because", Row(attributes["reason"]))
    return box


def _other(graph: _core.Graph, op: Op) -> Box:
    attributes, name = op.attributes, op.name.removeprefix("tin.")
    box = Box("node", name, ", ".join(op.nodes), nodes=op.nodes)
    if name == "opaque":
        box.title = ".".join(filter(None, [attributes["domain"], attributes["op_type"]]))
    elif name in ("subgraph", "custom"):
        members = [("", node) for node in op.nodes]
        device = attributes.get("device", name)
        box = Box("kernel", attributes.get("callee", name), "", "", op.nodes, members, device)
    else:
        shown = {key: x for key, x in attributes.items() if "." not in key and x not in ((), False)}
        box.add("Attributes", *(Row(key, value_text(x)) for key, x in shown.items()))
    titles = _BODY_TITLES.get(op.name, ())
    for title, (inputs, ops, outputs) in zip(
        titles, graph.blocks(op) if titles else (), strict=True
    ):
        ports, ends = ([(f"#{i}", x) for i, x in enumerate(side)] for side in (inputs, outputs))
        box.bodies.append(_sheet(graph, f"{box.label}: {title}", ports, ops, ends))
    return box


def of_artifact(info: ArtifactInfo) -> Sheet:
    """A compiled file has its kernels' order, but not what they read."""

    def ports(role: str, tensors: Sequence[TensorInfo]) -> list[Box]:
        return [Box("port", role, x["name"], type_text(x["dtype"], x["shape"])) for x in tensors]

    kernels = []
    for kernel in info["kernels"]:
        members = [("", node) for node in kernel["nodes"]]
        box = Box("kernel", kernel["name"], "", "", kernel["nodes"], members, kernel["device"])
        box.add("ONNX nodes", *map(Row, kernel["nodes"]))
        box.problem = kernel.get("reason", "")
        kernels.append(box)
    steps = [
        ports("input", info["inputs"]),
        *([x] for x in kernels),
        ports("output", info["outputs"]),
    ]
    sheet = Sheet("Kernels", [box for step in steps for box in step], is_sequence=True)
    for earlier, later in pairwise(steps):
        sheet.edges |= {(a, b): "" for a in earlier for b in later}
    return sheet
