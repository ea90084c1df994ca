"""What the benchmark finds; `--json` writes these records as they are."""

import statistics
from dataclasses import dataclass, field

from bench.accuracy import ERROR_BOUND
from bench.cost import Cost

TINSMITH = "Tinsmith"
# In f32, beside one that is not.
OUR_FLOAT = f"{TINSMITH} f32"
# Stands for whichever peer is the fastest on a model.
FASTEST = "fastest peer"


@dataclass(frozen=True)
class Check:
    sizes: dict[str, int]
    threads: int
    error: float
    bound: float = ERROR_BOUND

    @property
    def passed(self) -> bool:
        return self.error <= self.bound


@dataclass(frozen=True)
class Timing:
    threads: int
    # By engine, one time for each round.
    milliseconds: dict[str, list[float]]
    # Which of its ways to quantize was the peer's fastest.
    peer_form: str = ""
    floor_milliseconds: float | None = None

    def has(self, engine: str) -> bool:
        return engine == FASTEST or engine in self.milliseconds

    def median(self, engine: str) -> float:
        return statistics.median(self.milliseconds[engine])

    def ratios(self, peer: str) -> list[float]:
        """Tinsmith's speed as a multiple of the peer's, round by round."""
        if peer == FASTEST:
            peer = min(self.milliseconds.keys() - {TINSMITH, OUR_FLOAT}, key=self.ratio)
        pairs = zip(self.milliseconds[peer], self.milliseconds[TINSMITH], strict=True)
        return [theirs / ours for theirs, ours in pairs]

    def ratio(self, peer: str) -> float:
        """Pairs neighbouring blocks, since a machine's speed can shift for seconds at a time."""
        return statistics.median(self.ratios(peer))


@dataclass(frozen=True)
class Footprint:
    compile: Cost
    kernels: int
    # The kernels that only move data.
    copies: int
    arena_bytes: int
    # The largest set of tensors alive at once: in the compiler's graph, and in the ONNX file's.
    fused_live_bytes: int
    onnx_live_bytes: int


@dataclass
class Result:
    model: str
    checks: list[Check] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    footprint: Footprint | None = None
    # Why a peer was not timed.
    left_out: dict[str, str] = field(default_factory=dict)
    failure: str | None = None
