"""From an ONNX model to a simpler one."""

from tinsmith.graph.module import Module, Shapes, Source, _import
from tinsmith.graph.passes import Pipeline


def optimize(
    source: Source,
    *,
    opset: int | None = None,
    shapes: Shapes | None = None,
    passes: Pipeline = "simplify",
    map_weights: bool = False,
) -> Module:
    """Imports a model so that it can be written back, and runs `passes` on it.

    `Module.save_onnx` and `Module.to_onnx` then write it at `opset`, by default the model's own.
    Nodes that are not supported, or that would come back as several, stay whole as `tin.opaque`.
    `map_weights` is as for `load`.
    """
    module = _import(
        source,
        shapes,
        None,
        (),
        keep_unknown_ops=True,
        for_export=True,
        opset=opset,
        map_weights=map_weights,
    )
    if passes:
        module.run_passes(passes)
    return module
