"""From an ONNX model to a simpler one."""

from collections.abc import Sequence

from tinsmith.graph.module import Module, Shapes, Source, _import
from tinsmith.graph.passes import Pipeline
from tinsmith.graph.schedule import Schedule, run_on_model


def optimize(
    source: Source,
    *,
    opset: int | None = None,
    shapes: Shapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    passes: Pipeline = "simplify",
    map_weights: bool = False,
) -> Module:
    """Imports a model so that it can be written back, and runs `passes` on it.

    `Module.save_onnx` and `Module.to_onnx` then write it at `opset`, by default the model's own.
    Nodes that are not supported, or that would come back as several, stay whole as `tin.opaque`.
    `inputs`, `outputs` and `map_weights` are as for `load`.
    """
    schedule = Schedule(passes or ())
    module = _import(
        source,
        shapes,
        None,
        outputs,
        keep_unknown_ops=True,
        for_export=True,
        opset=opset,
        map_weights=map_weights,
        inputs=inputs,
        schedule=schedule,
    )
    module._is_for_export = True
    run_on_model(schedule, module)
    return module
