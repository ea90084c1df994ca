"""Tells, without compiling for it, which parts of a model a target will not run."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

from tinsmith import _core
from tinsmith.compiler.compilation import compile
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shapes, Source, load
from tinsmith.info import Finding

# For a symbolic extent other than the first. Most networks can halve it often enough.
_ASSUMED_EXTENT = 64


class Support(TypedDict):
    target: str
    #: What the model as a whole needs, such as a flag.
    needs: list[str]
    findings: list[Finding]


def check_support(
    source: Module | Source,
    target: str,
    *,
    shapes: Shapes | None = None,
    quantize: bool = False,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] = (),
) -> Support:
    """Lists each node that will not run on `target`, and why.

    For an NPU, a float model is taken as it would be quantized, if the target needs that or
    `quantize` asks for it. `shapes`, `inputs` and `outputs` are as for `load`.
    """
    backend = _core.Backend(target)
    load_part = partial(
        load, inputs=inputs, outputs=outputs, keep_unknown_ops=True, exportable=False
    )
    if isinstance(source, Module):
        module = source._quantized_for(target)
        module = module.cut(inputs or (), outputs) if inputs or outputs else module
    else:
        module = load_part(source, shapes=shapes)
    support = Support(target=target, needs=[], findings=_unknown_operators(module))
    if backend.moves_kernels_to_host:
        support["findings"] += _kernels_on_the_cpu(module, target)
    if backend.needs_static_shapes and (assumed := _assumed_shapes(module)):
        flags = " ".join(f"--shape {k}={','.join(map(str, v))}" for k, v in assumed.items())
        support["needs"].append(f"static shapes, such as {flags}")
        if isinstance(source, Module):
            return support
        try:
            module = load_part(source, shapes={**(shapes or {}), **assumed})
        except Error:
            support["needs"].append("those shapes before its nodes can be checked")
            return support
    needs_quantization, findings = backend.find_unsupported(module._graph, quantize)
    if needs_quantization:
        support["needs"].append("quantization: --quantize int8 --calibration DIR")
    support["findings"] += findings
    return support


def _unknown_operators(module: Module) -> list[Finding]:
    return [
        Finding(
            op=".".join(filter(None, [op.attributes["domain"], op.attributes["op_type"]])),
            nodes=op.nodes,
            reason="Tinsmith cannot import it, for any target",
        )
        for op in module.walk("tin.opaque")
    ]


def _kernels_on_the_cpu(module: Module, target: str) -> list[Finding]:
    """Only the generators know which kernels they take, so the shaders are made and dropped."""
    known = module.clone()
    _core.cut_out_unknown_ops(known._graph)
    if not known.outputs:
        return []
    return [
        Finding(op=kernel["name"], nodes=kernel["nodes"], reason=kernel["reason"])
        for kernel in compile(known, target).info()["kernels"]
        if "reason" in kernel
    ]


def _assumed_shapes(module: Module) -> dict[str, tuple[int, ...]]:
    sizes: dict[str, int] = {}
    shapes = {}
    for name, value in module.inputs.items():
        try:
            shape = value.shape
        except Error:
            continue
        fixed = tuple(
            sizes.setdefault(dim, _ASSUMED_EXTENT if axis else 1) if isinstance(dim, str) else dim
            for axis, dim in enumerate(shape)
        )
        if fixed != shape:
            shapes[name] = fixed
    return shapes
