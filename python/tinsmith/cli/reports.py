"""What commands print."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from tinsmith._arrays import Array
from tinsmith._core import Value
from tinsmith.cli.benchmark import Benchmark
from tinsmith.errors import Error
from tinsmith.graph.module import Module, SavedOnnx
from tinsmith.info import ArtifactInfo, DeviceInfo, TensorInfo
from tinsmith.verification.verifier import Verification

# Names come from the model, so nothing in them is markup. Only a terminal needs lines to be folded.
_console = Console(markup=False, emoji=False, highlight=False)
if not _console.is_terminal:
    _console.width = 10_000


class ModuleSummary(TypedDict):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    weight_bytes: int
    ops: dict[str, int]
    unsupported: dict[str, list[str]]


def summarize(module: Module) -> ModuleSummary:
    unsupported: dict[str, list[str]] = {}
    for op in module.walk("tin.opaque"):
        kind = ".".join(filter(None, [op.attributes["domain"], op.attributes["op_type"]]))
        unsupported.setdefault(kind, []).extend(op.nodes)
    return ModuleSummary(
        inputs=[_describe(name, value) for name, value in module.inputs.items()],
        outputs=[_describe(name, value) for name, value in module.outputs.items()],
        weight_bytes=sum(op.attributes["value"].nbytes for op in module.walk("tin.constant")),
        ops=dict(Counter(op.name for op in module.walk()).most_common()),
        unsupported=unsupported,
    )


def _describe(name: str, value: Value) -> TensorInfo:
    try:
        return TensorInfo(name=name, dtype=value.dtype.name, shape=list(value.shape))
    except Error:
        return TensorInfo(name=name, dtype="unknown", shape=["..."])


def show_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def show_verification(found: Verification, as_json: bool) -> None:
    if not as_json:
        print(found)
        return
    outputs = [
        {key: None if value == math.inf else value for key, value in asdict(output).items()}
        for output in found.outputs
    ]
    facts = {key: getattr(found, key) for key in ("ran_on", "reference", "data", "tolerance")}
    facts |= {} if found.loss is None else {"loss": found.loss}
    cause = found.cause and asdict(found.cause)
    show_json({"matches": bool(found), **facts, "outputs": outputs, "cause": cause})


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is of a column of numbers."""
    columns = [
        Column(text.lstrip(">"), justify="right" if text[:1] == ">" else "left", overflow="fold")
        for text in headings
    ]
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*map(str, row))
    with _console.capture() as captured:
        _console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _shape(shape: Iterable[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _scale(tensor: TensorInfo) -> str:
    if "scale" not in tensor:
        return ""
    return f"scale {tensor['scale']:.9g}, zero point {tensor['zero_point']}"


def show_signature(**sides: Sequence[TensorInfo]) -> None:
    show_table(
        ["", "", "", "", ""],
        [
            (side, tensor["name"], tensor["dtype"], _shape(tensor["shape"]), _scale(tensor))
            for side, tensors in sides.items()
            for tensor in tensors
        ],
    )
    print()


def _arena(info: ArtifactInfo) -> str:
    expression = info["arena_expression"]
    return "sized at each call" if expression else decimal(info["arena_bytes"])


def show_compiled(path: Path, info: ArtifactInfo, seconds: float) -> None:
    _console.print(
        f"Wrote {path} in {seconds:.1f} s: {decimal(info['file_bytes'])}, "
        f"kernels: {len(info['kernels'])}, arena: {_arena(info)}",
        soft_wrap=True,
    )
    if "workspace_bytes" in info:
        print(
            f"Standalone: {info['workspace_bytes']:,} bytes of workspace, "
            f"and {info['flash_bytes']:,} of code and constants"
        )
    if moved := sum("reason" in kernel for kernel in info["kernels"]):
        print(f"Kernels on the CPU: {moved}; `tinsmith inspect` says which, and why")


def show_emitted(path: Path, files: Mapping[str, bytes], seconds: float) -> None:
    shaders = sum(name.endswith(".spv") for name in files)
    _console.print(
        f"Wrote {path} in {seconds:.1f} s: model.json, weights.bin and shaders: {shaders}",
        soft_wrap=True,
    )


def show_optimized(
    opset: int, nodes: Mapping[str, int], files: Sequence[Path], output: Path, saved: SavedOnnx
) -> None:
    """The first three arguments describe the original."""
    written = [output, *filter(None, [saved.data_file])]
    show_table(
        ["op", ">before", ">after"],
        [
            *(
                (op, nodes.get(op, 0), saved.nodes.get(op, 0))
                for op in sorted({*nodes, *saved.nodes})
            ),
            ("", "", ""),
            ("nodes", sum(nodes.values()), sum(saved.nodes.values())),
            ("size", _size_of(files), _size_of(written)),
            ("opset", opset, saved.opset),
        ],
    )
    _console.print(f"\nWrote {' and '.join(map(str, written))}", soft_wrap=True)


def show_quantized(files: Sequence[Path], output: Path, saved: SavedOnnx) -> None:
    written = [output, *filter(None, [saved.data_file])]
    _console.print(
        f"Wrote {' and '.join(map(str, written))}: {_size_of(written)} instead of "
        f"{_size_of(files)}, at opset {saved.opset}",
        soft_wrap=True,
    )


def _size_of(files: Sequence[Path]) -> str:
    present = [path for path in files if path.exists()]
    if not all(path.is_file() for path in present):
        return "an unknown size"
    return decimal(sum(path.stat().st_size for path in present))


def show_arrays(arrays: Mapping[str, Array]) -> None:
    def preview(array: Array) -> str:
        return " ".join([*map(str, array.flat[:6]), *(["..."] if array.size > 6 else [])])

    show_table(
        ["output", "type", "shape", "values"],
        [
            (name, "string" if a.dtype.kind == "U" else a.dtype.name, _shape(a.shape), preview(a))
            for name, a in arrays.items()
        ],
    )


def show_artifact(info: ArtifactInfo) -> None:
    show_signature(input=info["inputs"], output=info["outputs"])
    facts = [
        ("file", f"{decimal(info['file_bytes'])}, by {info['producer']}"),
        ("arena", _arena(info)),
    ]
    for variant in info["variants"]:
        sizes = f"code {decimal(variant['code_bytes'])}, weights {decimal(variant['weight_bytes'])}"
        if variant["stored_weight_bytes"] != variant["weight_bytes"]:
            sizes += f" from {decimal(variant['stored_weight_bytes'])} in the file"
        mark = " (runs here)" if variant["selected"] else ""
        if variant["shaders"]:
            needs = ", ".join(["Vulkan 1.1", *variant["device_features"]])
            sizes += f", {variant['shaders']} shaders for {needs}"
        facts.append(("variant", f"{variant['cpu']} on {variant['triple']}: {sizes}{mark}"))
    if info["device"]:
        facts.append(("device", info["device"]["name"]))
    facts += [("metadata", f"{key}: {value}") for key, value in info["metadata"].items()]
    show_table(["", ""], facts)
    print()
    show_table(
        [">#", "kernel", "device", "nodes"],
        [(i, k["name"], k["device"], ", ".join(k["nodes"])) for i, k in enumerate(info["kernels"])],
    )
    if moved := [kernel for kernel in info["kernels"] if "reason" in kernel]:
        print()
        show_table(
            ["on the CPU", "because"],
            [(", ".join(kernel["nodes"]) or kernel["name"], kernel["reason"]) for kernel in moved],
        )


def show_devices(devices: Sequence[DeviceInfo]) -> None:
    show_table(
        [">#", "device", "kind", ">memory", "features"],
        [
            (i, d["name"], d["kind"], decimal(d["memory_bytes"]), ", ".join(d["features"]))
            for i, d in enumerate(devices)
        ],
    )


def show_module(summary: ModuleSummary) -> None:
    show_signature(input=summary["inputs"], output=summary["outputs"])
    print(f"weights  {decimal(summary['weight_bytes'])}\n")
    show_table(["op", ">count"], summary["ops"].items())
    if summary["unsupported"]:
        print()
        rows = [(kind, ", ".join(nodes)) for kind, nodes in summary["unsupported"].items()]
        show_table(["unsupported", "nodes"], rows)


def show_benchmark(result: Benchmark) -> None:
    show_signature(input=result["inputs"])
    if "kernels" in result:
        show_table(
            ["kernel", ">ms", ">share", ">GFLOP/s", "nodes"],
            [
                (
                    kernel["name"],
                    f"{kernel['ms']:.3f}",
                    f"{kernel['share']:.1%}",
                    f"{kernel['gflops']:.1f}",
                    ", ".join(kernel["nodes"]),
                )
                for kernel in result["kernels"]
            ],
        )
        print()
    spread = f"{result['min_ms']:.3f} to {result['max_ms']:.3f}"
    show_table(
        ["", ""],
        [
            ("threads", result["threads"]),
            *([("device", result["device"])] if "device" in result else []),
            *([("compile", f"{result['compile_ms']:.0f} ms")] if "compile_ms" in result else []),
            ("set-up", f"{result['setup_ms']:.3f} ms"),
            ("first run", f"{result['first_run_ms']:.3f} ms"),
            ("run", f"{result['median_ms']:.3f} ms, the median of {result['runs']} ({spread})"),
        ],
    )
