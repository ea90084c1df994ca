"""With only the session's class replaced, optimum gives ONNX Runtime's results. Needs `--all`."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench import optimum_models
from bench.errors import BenchError


@pytest.mark.parametrize("name", ["minilm", "smollm2", "flan-t5-small", "whisper-tiny"])
def test_optimum_gives_onnx_runtimes_results(name, request):
    if not request.config.getoption("all"):
        pytest.skip("it downloads a model and installs PyTorch, so it needs --all")
    try:
        optimum_models.runner()
        optimum_models.exported(name)
    except BenchError as error:
        pytest.skip(f"it needs the Hub, PyPI and conda-forge: {error}")
    results = optimum_models.results(name)
    keys = [key.removeprefix("onnxruntime/") for key in results if key.startswith("onnxruntime/")]
    assert {key.split("/")[0].split()[-1] for key in keys} == {"bound", "unbound"}
    for key in keys:
        ours, theirs = results[f"tinsmith/{key}"], results[f"onnxruntime/{key}"]
        if key.endswith("tokens"):
            assert_array_equal(ours, theirs, key, strict=True)
        else:
            assert_allclose(ours, theirs, 0, 1e-4 * abs(theirs).max(), err_msg=key, strict=True)
