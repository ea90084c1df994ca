"""From a model to an artifact."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from tinsmith.errors import Error
from tinsmith.module import Module, Shapes, Source, load
from tinsmith.passes import Pipeline
from tinsmith.runtime import Artifact


def compile(
    source: Module | Source,
    target: str = "cpu",
    *,
    triple: str | None = None,
    cpu: str | Sequence[str] = "native",
    shapes: Shapes | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    keep_unknown_ops: bool = False,
    passes: Pipeline = (),
    tuned: bool = True,
    tiles_for: str | None = None,
) -> Artifact:
    """Compiles a module, which stays as it is, or anything that `load` takes with its options.

    `cpu` names one or more processors, such as "x86-64-v3,x86-64-v4". Each gets a variant, and the
    best one that a machine can run is chosen at load. `passes` run before the built-in phases.
    Without `tuned`, every kernel takes the generic path. `tiles_for` names a processor whose tile
    sizes to use, so that they can be tested on a machine with narrower vectors.
    """
    if not isinstance(source, Module):
        module = load(
            source,
            shapes=shapes,
            constants=constants,
            outputs=outputs,
            keep_unknown_ops=keep_unknown_ops,
        )
    elif shapes or constants or outputs or keep_unknown_ops:
        raise Error("a module is already imported; give the options of the import to `load`")
    else:
        module = source.clone()
    if passes:
        module.run_passes(passes)
    processors = cpu if isinstance(cpu, str) else ",".join(cpu)
    return Artifact._of(
        module._graph.compile(target, triple or "", processors, tiles_for or "", tuned)
    )
