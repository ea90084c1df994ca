"""The sweep of operators, without its times."""

import numpy as np
import pytest
import tinsmith
from small_models import model_of

from bench.sweep.__main__ import agree, measure
from bench.sweep.operators import CASES, RANDOM


@pytest.mark.sample(12, per="scale")
@pytest.mark.parametrize("scale", [1])
@pytest.mark.parametrize("name", [name for name in CASES if name not in RANDOM])
def test_a_case_runs_in_both_engines_and_agrees(name, scale, tmp_path):
    assert measure(CASES[name](scale), tmp_path, rounds=1).agrees


def test_a_wrong_result_is_noticed():
    x = np.arange(6, dtype=np.float32)
    assert agree(x + 1e-4, x)
    assert not agree(x[::-1], x)
    assert not agree(x[None], x)


def test_a_sum_of_many_inputs_whose_extents_have_different_names():
    names = [f"x{i}" for i in range(60)]
    inputs = ", ".join(f"float[n{name}] {name}" for name in names)
    model = model_of(f"g ({inputs}) => (float[m] y) {{ y = Sum({', '.join(names)}) }}")
    feeds = {name: np.arange(i, i + (5 if i % 3 else 1), dtype="f") for i, name in enumerate(names)}
    session = tinsmith.Session(tinsmith.compile(model), 1)
    np.testing.assert_array_equal(session.run(None, feeds)[0], sum(feeds.values()))
    with pytest.raises(tinsmith.Error, match="must broadcast"):
        session.run(None, feeds | {"x40": np.ones(4, "f")})
