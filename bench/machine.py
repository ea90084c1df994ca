"""Which x86 instruction sets this machine can run."""

from functools import cache

import onnx.parser
import tinsmith

LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
# After a processor's name: its tiles, in this machine's instructions. That runs the loops which are
# generated for the processor, but says nothing of its own instructions.
TILES = "-tiles"
_PROBE = '<ir_version: 10, opset_import: ["": 21]> g (float[1] x) => (float[1] y) { y = Neg(x) }'


@cache
def why_it_cannot_run(cpu: str, precision: str = "f32") -> str | None:
    """The runtime's refusal of code for `cpu`, which names what is missing. None if it runs."""
    artifact = tinsmith.compile(onnx.parser.parse_model(_PROBE), cpu=cpu, precision=precision)
    try:
        tinsmith.Session(artifact, threads=1)
    except tinsmith.Error as error:
        return str(error).partition(";")[0]
    return None
