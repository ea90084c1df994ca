"""Passes for `--plugin`. The files beside this one test them: run `lit examples/plugin`."""

import tinsmith


@tinsmith.pattern("tin.silu")
def hard_swish_for_silu(op: tinsmith.Op, builder: tinsmith.Builder) -> tinsmith.Value:
    """For a device that has no exponential. The model should be trained for it."""
    return builder.onnx("HardSwish", op.operands[0])
