"""The simplifying passes fire on each spelling of a layer, and keep ONNX Runtime's results."""

import numpy as np
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from spelled_models import Spelling

SEEDS = range(40)
RECOGNISED = ["silu", "gelu", "hard_sigmoid", "hard_swish", "rms_norm", "layer_norm"]
FAMILIES = [
    *RECOGNISED,
    *["attention", "conv", "matmul", "padded_window"],
    *["float_algebra", "integer_algebra", "movement"],
]
VIEWS = {"constant", "broadcast", "reshape", "transpose", "require"}


def assert_same(results, expected, message):
    for result, want in zip(results, expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(result, want, 1e-4, 2e-5, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(result, want, message, strict=True)


def simplified(family, seed):
    """The ops that compute something, in order."""
    module = tinsmith.load(Spelling(seed, spoiled=False).build(family))
    module.run_passes("simplify")
    names = [op.name.removeprefix("tin.") for op in module.walk()]
    return [name for name in names if name not in VIEWS]


@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_results_stay(family, spoiled):
    for seed in SEEDS:
        graph = Spelling(seed, spoiled)
        model = graph.build(family)
        expected = in_onnxruntime(model, graph.feeds)
        module = tinsmith.load(model)
        assert_same(module.interpret(graph.feeds), expected, f"seed {seed}, before any pass")
        for passes in ["simplify", "decompose"]:
            module.run_passes(passes)
            assert_same(module.interpret(graph.feeds), expected, f"seed {seed}, after {passes}")


@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_results_stay(family):
    for seed in range(2):
        graph = Spelling(seed, spoiled=False)
        model = graph.build(family)
        results = tinsmith.Session(tinsmith.compile(model)).run(None, graph.feeds)
        assert_same(results, in_onnxruntime(model, graph.feeds), f"seed {seed}")


@pytest.mark.parametrize("family", RECOGNISED)
def test_each_spelling_becomes_one_op(family):
    for seed in SEEDS:
        assert simplified(family, seed) == [family], f"seed {seed}"


def test_attention_takes_in_its_scales_mask_and_guard():
    for seed in SEEDS:
        assert set(simplified("attention", seed)) - {"add"} == {"matmul", "attention"}, seed


def test_scales_and_pads_fold_away():
    for seed in SEEDS:
        assert simplified("conv", seed) == ["conv"], seed
        assert simplified("matmul", seed) in (["matmul"], ["matmul", "add"], ["matmul", "sub"])
        assert "pad" not in simplified("padded_window", seed), seed
