"""conftest.py thins a matrix out without dropping a case or a target."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

MATRICES = """
import pytest

LACKING = pytest.param("amx", marks=pytest.mark.skip("no AMX"))

@pytest.mark.rotate("target", keep=2)
@pytest.mark.parametrize("target", [*"abcde", LACKING])
@pytest.mark.parametrize("case", range(CASES))
def test_rotated(case, target): ...

@pytest.mark.sample(2, per="operator")
@pytest.mark.parametrize(("operator", "case"), [("Abs", 0), *(("Pad", i) for i in range(9))])
def test_sampled(operator, case): ...
"""


@pytest.fixture
def collect(pytester):
    """The parameters of each test that a run would take."""
    shutil.copy(Path(__file__).with_name("conftest.py"), pytester.path)

    def run(test, *options, cases=10):
        pytester.makepyfile(test_some=MATRICES.replace("CASES", str(cases)))
        hooks = pytester.inline_run("--collect-only", "-k", test, *options)
        items = hooks.getcall("pytest_collection_finish").session.items
        return [item.callspec.params for item in items]

    return run


def counts(chosen, name):
    return Counter(parameters[name] for parameters in chosen)


def test_targets_take_turns_and_one_that_skips_takes_none(collect):
    chosen = collect("rotated")
    assert counts(chosen, "target") == dict.fromkeys("abcde", 4) | {"amx": 1}
    runnable = [parameters for parameters in chosen if parameters["target"] != "amx"]
    assert counts(runnable, "case") == dict.fromkeys(range(10), 2)


def test_few_cases_still_reach_every_target(collect):
    assert counts(collect("rotated", cases=1), "target") == dict.fromkeys([*"abcde", "amx"], 1)


def test_a_sample_has_each_group(collect):
    assert counts(collect("sampled"), "operator") == {"Abs": 1, "Pad": 2}


def test_the_seed_decides_and_all_takes_everything(collect):
    assert collect("test") == collect("test") != collect("test", "--seed=1")
    assert len(collect("test", "--all")) == 10 * 6 + 10
