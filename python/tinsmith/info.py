"""The dicts that describe models and devices."""

from typing import Any, NotRequired, TypedDict


class TensorInfo(TypedDict):
    name: str
    dtype: str
    shape: list[int | str]
    #: Where it is quantized, an element stands for `(element - zero_point) * scale`.
    scale: NotRequired[float]
    zero_point: NotRequired[int]
    #: Of a classifier's output: the strings that its elements index, or the keys of its columns.
    labels: NotRequired[list[str]]
    map_keys: NotRequired[list[str] | list[int]]


class KernelInfo(TypedDict):
    name: str
    device: str
    nodes: list[str]
    reason: NotRequired[str]


class KernelProfile(KernelInfo):
    calls: int
    seconds: float
    operations: int


class KernelTime(KernelInfo):
    """For one run."""

    ms: float
    share: float
    gflops: float


class VariantInfo(TypedDict):
    triple: str
    cpu: str
    features: list[str]
    shaders: int
    device_features: list[str]
    code_bytes: int
    #: Of those that its code reads, once they are packed.
    weight_bytes: int
    #: Of those in the file, which variants share.
    stored_weight_bytes: int
    selected: bool


class DeviceInfo(TypedDict):
    name: str
    kind: str
    memory_bytes: int
    features: list[str]


class StateInfo(TypedDict):
    input: str
    output: str
    #: Along which a run adds or replaces its rows in place, if it does.
    axis: int | None
    #: Along which it gets longer, in place or not, if it does.
    length_axis: int | None
    #: That it is kept in. It is fed and returned in the type of its input anyway.
    dtype: str


class Finding(TypedDict):
    """A part of a model that does not run on a target, and why."""

    op: str
    nodes: list[str]
    reason: str


class NpuInfo(TypedDict):
    #: "tflite", "tosa", "ethos-u" or "qnn".
    format: str
    #: Of a file for TFLite Micro: all that its `tensor_arena` must hold.
    tensor_arena_bytes: NotRequired[int]
    #: How often the file has each operator.
    operators: dict[str, int]
    #: What is left to the interpreter's CPU, or computed in floats in a quantized model.
    leftovers: list[Finding]


class VelaReport(TypedDict):
    """Vela's own figures. Cycles and time are its estimates for the NPU alone."""

    accelerator: str
    system_config: str
    memory_mode: str
    npu_operators: int
    #: The names of those that are left to the CPU.
    cpu_operators: list[str]
    #: What the tensors take of the interpreter's arena, which may lie in SRAM or in DRAM.
    arena_bytes: int
    sram_bytes: int
    flash_bytes: int
    dram_bytes: int
    cycles: int
    seconds: float


class ArtifactInfo(TypedDict):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    #: The entry point that is described, and all of them.
    entry: str
    entries: list[str]
    states: list[StateInfo]
    arena_bytes: int
    arena_expression: str
    peak_live_bytes: int
    kernels: list[KernelInfo]
    variants: list[VariantInfo]
    device: DeviceInfo | None
    file_bytes: int
    format_version: int
    producer: str
    metadata: dict[str, str]
    #: Of a library with standalone functions: their workspace, and its code and constants.
    workspace_bytes: NotRequired[int]
    flash_bytes: NotRequired[int]
    #: Of an NPU's file.
    npu: NotRequired[NpuInfo]
    #: For each program that Vela has just compiled.
    vela: NotRequired[list[VelaReport]]


class NodeOutline(TypedDict):
    """A node as an ONNX file has it."""

    name: str
    domain: str
    op_type: str
    inputs: list[str]
    outputs: list[str]
    #: What its subgraphs read from outside.
    captures: list[str]
    attributes: dict[str, object]
    subgraphs: list["GraphOutline"]
    #: The position of the local function that it calls.
    function: int | None


class GraphOutline(TypedDict):
    name: str
    inputs: list[str]
    outputs: list[str]
    nodes: list[NodeOutline]
    #: Descriptions by name.
    weights: dict[str, str]
    declared_types: dict[str, str]


class DeclaredValue(TypedDict):
    """An input or an output, as an ONNX model declares it. Types are ONNX's numbers."""

    name: str
    #: What holds the tensors, from the outside in: "optional", "seq" or "map".
    containers: list[str]
    #: The type of a map's keys.
    key: int
    element: int
    shape: list[int | str | None] | None
    denotations: list[str]


class OnnxInterface(TypedDict):
    inputs: list[DeclaredValue]
    #: The further inputs, which have an initializer.
    defaults: list[DeclaredValue]
    outputs: list[DeclaredValue]
    #: Also those of subgraphs.
    initializers: list[str]
    #: Those of them that are in data files: the element type, the shape and the `external_data`.
    external: dict[str, tuple[int, list[int], dict[str, str]]]
    data_files: list[str]
    metadata: dict[str, Any]
