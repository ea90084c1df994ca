"""The ops that exporters spell out, and the passes that find them again."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from tinsmith import _core


class Family(NamedTuple):
    """Ops that are recognised together, since one may be found by way of the other."""

    ops: frozenset[str]
    #: The ops that give a spelling away, so that a pattern on one of them looks inside it.
    marks: frozenset[str]


def _ops(names: str) -> frozenset[str]:
    return frozenset(f"tin.{name}" for name in names.split())


FAMILIES = (
    Family(_ops("silu"), _ops("sigmoid exp")),
    Family(_ops("gelu"), _ops("erf tanh")),
    Family(_ops("hard_sigmoid hard_swish"), _ops("clamp")),
    Family(_ops("layer_norm rms_norm"), _ops("reduce sqrt pow")),
    Family(_ops("attention"), _ops("softmax matmul")),
)
#: Only `recognize-decoders` finds it, in a simplified graph.
ROTARY = "tin.rotary_embedding"
RECOGNIZED = frozenset({ROTARY}).union(*(family.ops for family in FAMILIES))
#: All that recognition may take into another op, or fold.
PARTS = _ops(
    "add sub mul div neg reciprocal min max select is_nan cast broadcast reshape transpose constant"
).union(*(family.marks for family in FAMILIES))


def passes_for(families: Collection[Family]) -> str:
    """The first passes of `simplify`, which find these families and no others."""
    others = sorted(op.removeprefix("tin.") for x in FAMILIES if x not in families for op in x.ops)
    options = f"{{except={','.join(others)}}}" if others else ""
    return f"cse,fold-constants,cse,recognize-ops{options}"


def finds_more(graph: _core.Graph, passes: str) -> bool:
    """Whether the passes would add a recognised op. It leaves the graph as it is."""
    trial = graph.clone()
    trial.run_passes(passes)
    return bool(_census(trial) - _census(graph))


def _census(graph: _core.Graph) -> Counter[str]:
    return Counter(op.name for op in graph.ops(set(RECOGNIZED), True))
