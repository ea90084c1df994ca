"""What users stored with an earlier release still opens. See docs/contributing.md."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from small_models import TOTAL, X, Y, dense_layer
from tinsmith import tuning

from examples.digits import drawings

# Each was made from `dense_layer`, but for the tuning file, which is of the demo model.
FORMATS = Path(__file__).parents[1] / "formats"


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(FORMATS.glob(pattern)), ids=lambda x: x.name)


def version_of(path):
    return int(re.search(r"-v(\d+)", path.name)[1])


@stored("*.tin")
def test_an_artifact_runs(path, lavapipe):
    info = tinsmith.Artifact(path).info()
    assert (info["format_version"], info["metadata"]) == (
        version_of(path),
        {"licence": "[bold]MIT"},
    )
    assert info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3]}]
    assert "product" in info["kernels"][0]["nodes"]
    y, total = tinsmith.Session(path).run(None, {"x": X})
    assert_array_equal(y, Y, strict=True)
    assert_array_equal(total, TOTAL, strict=True)


@stored("ranges-*.json")
def test_a_range_table_stands_in_for_calibration(path):
    module = tinsmith.load(dense_layer())
    [layer] = module.quantize(scheme="int8-static", ranges=path).layers
    assert (layer.precision, layer.range) == ("static", (X.min(), X.max()))
    assert_allclose(module.interpret({"x": X})[0], Y, atol=0.02 * np.abs(Y).max())


@stored("tuning-*.json")
def test_a_tuning_file_is_read(path):
    assert tuning.read(path)
    assert tinsmith.verify(drawings.MODEL, tuning_file=path)


def test_each_current_version_has_a_file():
    ranges = tinsmith.load(dense_layer()).quantize([{"x": X}], "int8-static").ranges
    names = [
        f"cpu-v{tinsmith.compile(dense_layer()).info()['format_version']}.tin",
        f"ranges-v{json.loads(ranges)['version']}.json",
        f"tuning-v{tuning.VERSION}.json",
    ]
    assert [name for name in names if not (FORMATS / name).exists()] == []
