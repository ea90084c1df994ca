"""From a model to an artifact."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from tinsmith import _core
from tinsmith.compiler import tuning
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shapes, Source, load
from tinsmith.graph.passes import Pipeline
from tinsmith.info import VelaReport
from tinsmith.npu import vela
from tinsmith.npu.file import NpuFile
from tinsmith.runtime.artifact import Artifact

MATRICES = ("16x16x16/32",)
# The names that `emit_spirv` gives, as a regular expression.
SPIRV_FILES = r"model\.json|weights\.bin|shader\d+\.spv"
_ALREADY_IMPORTED = "a module is already imported; give the options of the import to `load`"


def compile(
    source: Module | Source | Mapping[str, Module | Source],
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
    disable: Sequence[str] = (),
    tuning_file: str | os.PathLike[str] | None = None,
    tune: bool | Mapping[str, ArrayLike] = False,
    precision: str = "f32",
    keep_f32: Sequence[str] = (),
    cooperative_matrices: Sequence[str] = MATRICES,
    portable: bool = True,
    input_layout: str = "model",
    output_layout: str = "model",
    input_type: str = "auto",
    output_type: str = "auto",
    narrow_int64: bool = False,
    vela_options: Sequence[str] = (),
    run_vela: bool = True,
    keep: Sequence[str] = (),
    custom_ops: Mapping[str, str] | None = None,
    states: Mapping[str, str] | None = None,
    emit: str = "artifact",
    name: str = "model",
) -> Artifact:
    """Compiles a module, which stays as it is, or anything that `load` takes with its options.

    `cpu` names one or more processors, such as "x86-64-v3,x86-64-v4". Each gets a variant, and the
    best one that a machine can run is chosen at load. `passes` run before the built-in phases.
    Without `tuned`, every kernel takes the generic path. `tiles_for` names a processor whose tile
    sizes to use, so that they can be tested on a machine with narrower vectors.

    The CPU also has the precisions "f16", which stores weights so, and "bf16". `disable` names
    optimisations to do without, such as "winograd". With `tune`, the kernels' candidates are timed
    here, on generated inputs or on those that it holds, and the best are added to `tuning_file`.
    Without it, that file's choices are taken.

    The target "vulkan" also has the precision "f16", in which the nodes named in `keep_f32` stay
    f32, and each shape in `cooperative_matrices` gets a variant. Without `portable`, there are no
    variants for GPUs with fewer features.

    For an NPU, such as "tflite", "tosa" or "ethos-u55-128,cpu", the layouts are "model" or "nhwc",
    and the types "auto", "float32", "int8", "uint8" or "int16". docs/npu.md explains them.
    With `narrow_int64`, every int64 tensor becomes int32, also where it is not known to fit.
    Without `run_vela`, an Ethos-U target gives what Vela would be given, which LiteRT can run.

    A dict of models gives an entry point for each, and they share their equal weights. `states`
    maps inputs to the outputs that feed them in the next run, as in {"past.*": "present.*"}. With
    `emit` as "static" or "shared", the artifact is a library whose symbols start with `name`.
    """
    is_ethos = _core.npu_format(target) == "ethos-u"
    if is_ethos and run_vela:
        vela.require()
    elif vela_options and not is_ethos:
        raise Error(f"Vela's options are for the Ethos-U targets, not for {target}")
    if emit not in ("artifact", "static", "shared"):
        raise Error(f"emit is artifact, static or shared, not {emit!r}")
    sources = source if isinstance(source, Mapping) else {"": source}
    if not sources:
        raise Error("there is no model to compile")
    import_options: dict[str, Any] = dict(
        shapes=shapes,
        constants=constants,
        outputs=outputs,
        keep_unknown_ops=keep_unknown_ops,
        keep=keep,
        custom_ops=custom_ops,
    )
    modules = [_prepared(one, target, import_options, passes) for one in sources.values()]
    processors = cpu if isinstance(cpu, str) else ",".join(cpu)
    options = _core.CompileOptions(
        target,
        triple or "",
        processors,
        tiles_for or "",
        tuned,
        precision,
        _listed(keep_f32),
        _listed(cooperative_matrices),
        portable,
    )
    options.set_disabled(_listed(disable))
    options.states = list((states or {}).items())
    options.entry_names = list(source) if isinstance(source, Mapping) else []
    if tune or tuning_file:
        if target != "cpu":
            raise Error(f"tuning is for the target cpu, not for {target}")
        options.set_tuning(_core.Tuning(_choices(modules, options, tuning_file, tune), None))
    module, file_name = modules[0], modules[0].name
    reports: list[VelaReport] = []

    def finish(program: bytes) -> bytes:
        if not run_vela:
            return program
        accelerator, _, fallback = target.partition(",")
        try:
            compiled, report = vela.run(program, accelerator.strip(), _listed(vela_options))
        except Error as error:
            raise Error(f"{file_name}: {error}") from None
        if report["cpu_operators"] and not fallback:
            raise Error(
                f"{file_name}: Vela leaves {', '.join(sorted(set(report['cpu_operators'])))} to "
                f"the CPU; pass --target {target},tflite to accept that"
            )
        reports.append(report)
        return compiled

    options.set_npu((input_layout, output_layout, input_type, output_type), finish)
    options.narrow_int64 = narrow_int64
    if not _core.writes_npu_file(target):
        graphs = [one._graph for one in modules]
        if emit == "artifact":
            return Artifact._of(_core.compile_graphs(graphs, options, None, False), reports)
        described, binary, header = _core.compile_graphs(graphs, options, name, emit == "shared")
        library = Artifact._of(described, reports)
        library._library = binary, header
        return library
    if len(modules) > 1 or states or emit != "artifact":
        raise Error(f"a file for {target} holds one model, without states, and is no library")
    nodes = list(dict.fromkeys(node for op in module.walk() for node in op.nodes))
    content, scales, leftovers = module._graph.compile_to_npu_file(options)
    file = NpuFile(content, os.fsencode(file_name), target, nodes, scales, leftovers)
    return Artifact._of(file, reports)


def _prepared(
    source: Module | Source, target: str, import_options: Mapping[str, Any], passes: Pipeline
) -> Module:
    """A module that compiling may use up."""
    if not isinstance(source, Module):
        module = load(source, **import_options, exportable=False)
    elif any(import_options.values()):
        raise Error(_ALREADY_IMPORTED)
    else:
        module = source._quantized_for(target)
    if passes:
        module.run_passes(passes)
    return module


def _choices(
    modules: Sequence[Module],
    options: _core.CompileOptions,
    path: str | os.PathLike[str] | None,
    tune: bool | Mapping[str, ArrayLike],
) -> tuning.Choices:
    def build(module: Module, trial: _core.Tuning) -> Artifact:
        options.set_tuning(trial)
        return Artifact._of(module.clone()._graph.compile(options))

    choices = tuning.read(path) if path and (not tune or os.path.exists(path)) else {}
    states, options.states = options.states, []
    for module in modules if tune else ():
        feeds = tune if isinstance(tune, Mapping) else None
        choices |= tuning.search(partial(build, module), feeds)
    options.states = states
    if tune and path:
        tuning.write(path, choices)
    return choices


def emit_spirv(
    source: Module | Source,
    *,
    shapes: Shapes | None = None,
    tuned: bool = True,
    precision: str = "f32",
    keep_f32: Sequence[str] = (),
    cooperative_matrices: Sequence[str] = MATRICES,
    portable: bool = True,
) -> dict[str, bytes]:
    """Compiles for Vulkan, for an engine of your own. The options are those of `compile`.

    Returns the contents of files by their names: the shaders, `weights.bin`, and `model.json`,
    which describes the bindings and dispatches.
    """
    if isinstance(source, Module) and shapes:
        raise Error(_ALREADY_IMPORTED)
    module = source.clone() if isinstance(source, Module) else load(source, shapes=shapes)
    gpu = precision, _listed(keep_f32), _listed(cooperative_matrices), portable
    return module._graph.emit_spirv(_core.CompileOptions("vulkan", "", "", "", tuned, *gpu))


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
