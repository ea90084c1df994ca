"""What is measured of a quantized model, by layer and by output."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QuantizedLayer:
    """Errors are relative L2 errors when this layer alone is quantized, or None if unmeasured."""

    name: str
    #: "conv", "depthwise", "matmul" or "table"; "input" or "output" for a raised end of the model.
    kind: str
    #: "static", "dynamic", "weights" or "float"; "int16" or "int8" where it was raised to that.
    precision: str
    #: Why the precision is not the scheme's, or "".
    reason: str
    weights: int
    multiplications: float
    #: How many of the weights have four bits.
    four_bit_weights: int
    #: Of its input: what eight bits cover, and the extremes of the samples.
    range: tuple[float, float] | None
    seen: tuple[float, float] | None
    #: Of its own result.
    error: float | None
    #: Of the model's outputs.
    output_error: float | None


@dataclass(frozen=True)
class PartError:
    """The error of an output, or of one of the tensors that were concatenated into it."""

    output: str
    #: The node that computes the part, or "" for a whole output.
    part: str
    #: The relative L2 error; for labels, the share that differs of those that are not 0 in both.
    error: float
    #: The share of its argmax or threshold decisions that change; None if it has none.
    changed: float | None
    #: How many times the budget its error may be.
    slack: float

    def __str__(self) -> str:
        return f"the part of {self.output!r} from {self.part!r}" if self.part else repr(self.output)
