"""A pattern that computes new weights: two convolutions of one input, added, become one.

RepVGG trains a 3x3 and a 1x1 branch side by side. As convolution is linear, a single kernel, their
sum, gives the same result.
"""

import numpy as np
import onnx.parser
import tinsmith
from tinsmith import Builder, Op, Value


@tinsmith.pattern("tin.add")
def merge_branches(add: Op, builder: Builder) -> Value | None:
    first, second = (value.op for value in add.operands)
    if first is None or second is None or not is_branch(first, add) or not is_branch(second, add):
        return None
    if first.operands[0] != second.operands[0] or any(
        first.attributes[key] != second.attributes[key] for key in ("strides", "groups")
    ):
        return None
    small, large = sorted([first, second], key=lambda conv: conv.operands[1].shape[2:])
    small_weight, large_weight = small.operands[1].constant, large.operands[1].constant
    if small_weight is None or large_weight is None:
        return None

    # Where the small kernel lies inside the large one follows from how much more that one pads.
    before = np.subtract(large.attributes["pads_low"], small.attributes["pads_low"])
    after = np.subtract(large_weight.shape[2:], small_weight.shape[2:]) - before
    if min(*before, *after) < 0:
        return None
    weight = large_weight + np.pad(small_weight, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    biases = [*small.operands[2:], *large.operands[2:]]
    if len(biases) == 2:
        biases = [builder.op("tin.add", *biases)]
    return builder.op("tin.conv", large.operands[0], weight, *biases, **large.attributes)


def is_branch(op: Op, add: Op) -> bool:
    """A dense convolution with fixed pads that nothing else reads, so that merging saves it."""
    return (
        op.name == "tin.conv"
        and op.result.users == [add]
        and set(op.attributes["dilations"]) == {1}
        and all(isinstance(pad, int) for pad in op.attributes["pads_low"])
    )


def make_model() -> onnx.ModelProto:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        block (float[1, 8, 16, 16] x) => (float[1, 8, 16, 16] y) {
            wide = Conv<pads = [1, 1, 1, 1]>(x, w3, b3)
            narrow = Conv(x, w1, b1)
            sum = Add(wide, narrow)
            y = Relu(sum)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in {"w3": (8, 8, 3, 3), "b3": (8,), "w1": (8, 8, 1, 1), "b1": (8,)}.items():
        weight = rng.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def main() -> None:
    module = tinsmith.load(make_model())
    module.run_passes("merge-branches,fold-constants")
    print(module)


if __name__ == "__main__":
    main()
