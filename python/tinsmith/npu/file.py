"""What is known of an NPU's file, and the file as C source."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tinsmith import _core
from tinsmith._arrays import Array
from tinsmith.custom import CustomOp
from tinsmith.drivers import Driver
from tinsmith.errors import Error
from tinsmith.info import ArtifactInfo, Finding, NpuInfo, StateInfo

_BYTES_A_LINE = 24


@dataclass(frozen=True)
class NpuFile:
    """All but the first two are known only to the compilation that made it."""

    content: bytes
    #: What messages call it.
    name: bytes
    target: str = ""
    nodes: Sequence[str] = ()
    #: By input and then by output: the scale, or 0, and the zero point.
    scales: Sequence[tuple[float, int]] = ()
    leftovers: Sequence[Finding] = ()

    def custom_ops(self, drivers: Mapping[str, Driver]) -> dict[str, CustomOp]:
        """What a session runs the file with, if its shapes are dynamic."""
        kind, inputs, *_ = _core.describe_npu_file(self.content, self.name)
        if all(isinstance(extent, int) for port in inputs for extent in port["shape"]):
            return {}
        program = drivers[kind](self.content)

        def run(*arrays: Array) -> tuple[Array, ...]:
            try:
                return tuple(program(list(arrays)))
            except (RuntimeError, ValueError) as error:
                raise Error(f"{drivers[kind]} could not run the file: {error}") from None

        return {_core.DYNAMIC_FILE_OP: run}

    def info(self) -> ArtifactInfo:
        kind, inputs, outputs, operators = _core.describe_npu_file(self.content, self.name)
        for tensor, (scale, zero_point) in zip(inputs + outputs, self.scales, strict=False):
            if scale:
                tensor["scale"], tensor["zero_point"] = scale, zero_point
        arena, whole_arena = _core.npu_arena_bytes(self.content, self.name)
        npu = NpuInfo(
            format=kind,
            operators=dict(Counter(operators).most_common()),
            leftovers=list(self.leftovers),
        )
        if whole_arena:
            npu["tensor_arena_bytes"] = whole_arena
        states = [
            StateInfo(
                input=inputs[taken]["name"],
                output=outputs[given]["name"],
                axis=None,
                length_axis=None,
                dtype=inputs[taken]["dtype"],
            )
            for taken, given in _core.npu_states(self.content, self.name)
        ]
        device = self.target.partition(",")[0] or kind
        return {
            "inputs": inputs,
            "outputs": outputs,
            "entry": "main",
            "entries": ["main"],
            "states": states,
            "arena_bytes": arena or whole_arena,
            "arena_expression": "",
            "peak_live_bytes": arena,
            "kernels": [{"name": "subgraph", "device": device, "nodes": list(self.nodes)}],
            "variants": [],
            "device": None,
            "file_bytes": len(self.content),
            "format_version": {"tosa": 1, "qnn": 10}.get(kind, 3),
            "producer": f"tinsmith {_core.version}" if self.target else "",
            "metadata": {},
            "npu": npu,
        }


def as_c_array(content: bytes, name: str) -> str:
    """Source that is both C and C++. Interpreters need the alignment."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise Error(f"{name!r} is no name for an array in C; use letters, digits and _")

    def lines() -> Iterator[str]:
        yield "/* A model that Tinsmith compiled. */"
        yield "#include <stdalign.h>\n#include <stddef.h>\n"
        yield '#ifdef __cplusplus\nextern "C" {\n#endif'
        yield f"extern const unsigned char {name}[];\nextern const size_t {name}_size;"
        yield "#ifdef __cplusplus\n}\n#endif\n"
        yield f"const size_t {name}_size = {len(content)};"
        yield f"alignas(16) const unsigned char {name}[] = {{"
        for start in range(0, len(content), _BYTES_A_LINE):
            yield ",".join(map(str, content[start : start + _BYTES_A_LINE])) + ","
        yield "};\n"

    return "\n".join(lines())
