"""A model's inputs, outputs and metadata, as ONNX Runtime describes them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tinsmith._arrays import ONNX_TYPES
from tinsmith.inference.values import tensor_type
from tinsmith.info import DeclaredValue
from tinsmith.runtime.session import Argument

# ONNX Runtime's for a model that states none.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    #: Such as "tensor(float)".
    type: str
    #: Each extent is a size, a name or None.
    shape: list[int | str | None]
    #: NumPy's name for the elements.
    dtype: str = field(repr=False)

    @classmethod
    def compiled(cls, argument: Argument) -> "NodeArg":
        return cls(argument.name, argument.type, list(argument.shape), argument.dtype)

    @classmethod
    def declared(cls, value: DeclaredValue) -> "NodeArg":
        dtype = _dtype_name(value["element"])
        text = tensor_type(dtype)
        for container in reversed(value["containers"]):
            key = "string," if _dtype_name(value["key"]) == "object" else "int64,"
            text = f"{container}({key * (container == 'map')}{text})"
        is_tensor = set(value["containers"]) <= {"optional"}
        return cls(value["name"], text, list(value["shape"] or []) * is_tensor, dtype)


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str = ""
    domain: str = ""
    graph_description: str = ""
    graph_name: str = ""
    producer_name: str = ""
    version: int = _NO_VERSION


def _dtype_name(onnx_type: int) -> str:
    return ONNX_TYPES[onnx_type if 0 <= onnx_type < len(ONNX_TYPES) else 0]


def describe_output(
    value: DeclaredValue, found: Argument | None, names: Collection[str]
) -> NodeArg:
    """What compiling has `found` fills in what the model leaves open.

    Programs work out sizes from the names that the model declares, so those stay. A dimension that
    it does not name gets a name only if that is one of the inputs' `names`.
    """
    declared = NodeArg.declared(value)
    if not found or value["containers"]:
        return declared
    extents = value["shape"] if value["shape"] is not None else [None] * len(found.shape)
    shape: Sequence[int | str | None] = extents
    if len(extents) == len(found.shape):
        shape = [
            known if isinstance(known, int) or (stated is None and known in names) else stated
            for stated, known in zip(extents, found.shape, strict=True)
        ]
    typed = declared if value["element"] else found
    return NodeArg(declared.name, typed.type, list(shape), typed.dtype)
