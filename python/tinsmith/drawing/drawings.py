"""Puts together the views of a model: its nodes, its kernels, their problems and their times."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from tinsmith import _core
from tinsmith.compiler.support import Support
from tinsmith.drawing import kernel_view
from tinsmith.drawing.model_view import ModelView
from tinsmith.drawing.scene import Box, Profile, Row, Scene, boxes_under, type_of
from tinsmith.errors import Error
from tinsmith.graph.module import Module
from tinsmith.info import ArtifactInfo, KernelTime

_SLOWEST_LISTED = 15
_UNKNOWN = "Tinsmith cannot import it, for any target"
_AFTER_UNKNOWN = "It follows an unsupported node, so the type of an input is not known"


def of_model(
    path: Path,
    module: Module,
    cut: Mapping[str, Any],
    support: Support | None,
    profile: Profile | None,
) -> Scene:
    """`module` was loaded from `path` with `keep_unknown_ops`, and with the keywords in `cut`."""
    ends = cut.get("inputs", []), cut.get("outputs", [])
    graph, functions = _core.outline_onnx(os.fsencode(path), *ends)
    model = ModelView(module, functions).draw(graph)
    nodes = [box for box in boxes_under([model]) if box.kind == "node"]
    target = support["target"] if support else "cpu"
    facts = {"Target": target, "Nodes": str(len(nodes))}
    if support and support["needs"]:
        facts["It needs"] = "; ".join(support["needs"])

    views = [model]
    try:
        if fused := _fused(module, target):
            views.insert(0, kernel_view.of_graph(fused))
    except Error as error:
        facts["No kernels"] = str(error)
    others = boxes_under(views[:-1])
    kernels = [box for box in others if box.kind == "kernel"]
    _add_times(kernels, profile)
    if others:
        _link(nodes, others)

    problems = {
        node: x["reason"] for x in (support["findings"] if support else ()) for node in x["nodes"]
    }
    for op in module.walk("tin.opaque"):
        is_known = all(map(type_of, op.operands)) or not _follows_unknown(op)
        problems |= dict.fromkeys(op.nodes, _UNKNOWN if is_known else _AFTER_UNKNOWN)
    for box in nodes + others:
        box.problem = next((problems[x] for x in box.nodes if x in problems), "")
    unsupported = [box for box in nodes if box.problem and box.problem != _AFTER_UNKNOWN]
    summary = _summary(facts, kernels, unsupported, profile)
    summary["Subgraphs"] = [Row(body.title, "", body) for box in nodes for body in box.bodies]
    summary["Subgraphs"] = list(dict.fromkeys(summary["Subgraphs"]))
    summary["Operators"] = _counts(Counter(box.title for box in nodes))
    return Scene(_title(path), views, summary)


def of_artifact(path: Path, info: ArtifactInfo, profile: Profile | None) -> Scene:
    sheet = kernel_view.of_artifact(info)
    kernels = [box for box in sheet.boxes if box.kind == "kernel"]
    _add_times(kernels, profile)
    facts = {
        "File": decimal(info["file_bytes"]),
        "Edges": "the order of the launches; draw the ONNX model to see what each kernel reads",
    }
    summary = _summary(facts, kernels, [box for box in kernels if box.problem], profile)
    if "npu" in info:
        summary["Operators"] = _counts(Counter(info["npu"]["operators"]))
    return Scene(_title(path), [sheet], summary)


def _title(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _follows_unknown(op: _core.Op) -> bool:
    return any(x.op and x.op.name == "tin.opaque" and not type_of(x) for x in op.operands)


def _fused(module: Module, target: str) -> _core.Graph | None:
    """As far as the target's phases say which kernels there are. An NPU's own file has none."""
    backend = _core.Backend(target)
    if "fuse" not in backend.phases:
        return None
    if backend.takes("run-vela"):
        backend = _core.Backend(target, {"run-vela": False})
    if any(module.walk("tin.opaque")):
        return backend.after_phase(module._graph, "fuse")
    # Only the generators know which kernels they take.
    last = "generate-kernels" if backend.moves_kernels_to_host else "select-lowering"
    return backend.after_phase(module._graph, last)


def _add_times(kernels: Sequence[Box], profile: Profile | None) -> None:
    """A profile's names also say a kernel's method, in parentheses."""

    def key(name: str, nodes: Sequence[str]) -> tuple[str, ...]:
        return (name.partition(" (")[0], *nodes)

    times: dict[tuple[str, ...], deque[KernelTime]] = defaultdict(deque)
    for time in profile.kernels if profile else ():
        times[key(time["name"], time["nodes"])].append(time)
    for box in kernels:
        if equals := times[key(box.title, box.nodes)]:
            box.time = time = equals.popleft()
            box.title = time["name"]
            box.details = {"Time": _time_rows(time), **box.details}


def _time_rows(time: KernelTime) -> list[Row]:
    return [
        Row("each run", f"{time['ms']:.3f} ms"),
        Row("share", f"{time['share']:.1%}"),
        Row("GFLOP/s", f"{time['gflops']:.1f}"),
    ]


def _link(nodes: Sequence[Box], others: Sequence[Box]) -> None:
    """Gives each ONNX node the kernels that compute it, and each kernel its nodes."""
    by_name = defaultdict(list)
    for box in nodes:
        for name in box.nodes:
            by_name[name].append(box)
    for other in others:
        for box in (box for name in other.nodes for box in by_name[name]):
            other.add("ONNX nodes", Row(box.name, box.title, box))
            time = f", {other.time['ms']:.3f} ms" if other.time else ""
            box.add("Runs in", Row(other.title, f"{other.device}{time}", other))
            box.kernels.append(other)
    for box in nodes:
        box.is_free = bool(box.nodes) and not box.kernels and not box.bodies
        box.device = "+".join(dict.fromkeys(x.device for x in box.kernels if x.device))
        box.time = max((x.time for x in box.kernels if x.time), key=lambda x: x["ms"], default=None)


def _summary(
    facts: Mapping[str, str],
    kernels: Sequence[Box],
    unsupported: Sequence[Box],
    profile: Profile | None,
) -> dict[str, list[Row]]:
    devices = Counter(box.device for box in kernels)
    rows = [Row(key, text) for key, text in facts.items()]
    if devices:
        rows.append(Row("Kernels", ", ".join(f"{count} on {x}" for x, count in devices.items())))
    rows += [Row(key, text) for key, text in (profile.facts.items() if profile else ())]
    timed = sorted(((x.time, x) for x in kernels if x.time), key=lambda pair: -pair[0]["ms"])
    return {
        "Summary": rows,
        "Unsupported": [Row(box.label, box.title if box.name else "", box) for box in unsupported],
        "Slowest kernels": [
            Row(box.title, f"{time['ms']:.3f} ms, {time['share']:.1%}", box)
            for time, box in timed[:_SLOWEST_LISTED]
        ],
    }


def _counts(counts: Counter[str]) -> list[Row]:
    return [Row(name, str(count)) for name, count in counts.most_common()]
