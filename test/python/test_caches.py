"""A decoder's cache: found by its names, changed in place, cut back, and kept in float16."""

import os

import numpy as np
import onnx
import pytest
import tinsmith
from cache_models import APPENDING, Oracle, grouped, merged, parse
from decoders import decoder
from kernel_models import skip_unless_it_runs
from numpy.testing import assert_allclose, assert_array_equal
from test_commands import succeed

from examples.generate import step_inputs

needs_float16 = pytest.mark.parametrize(
    "cpu", [pytest.param("x86-64-v3", marks=skip_unless_it_runs("x86-64-v3"))]
)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def start(model, **options):
    return tinsmith.Session(tinsmith.compile(model, states="auto", **options), 2)


def about_states(session, key):
    return [state[key] for state in session.info()["states"]]


def kernels(session):
    return [kernel["name"] for kernel in session.info()["kernels"]]


def run_all(session, feeds):
    return session.run([output.name for output in session.get_outputs()], feeds)


def assert_all_close(results, expected, tolerance=1e-5):
    for result, want in zip(results, expected, strict=True):
        assert_allclose(result, want, tolerance, tolerance, strict=True)


def named(pairs):
    """A state for each pair of names, beside an input that only sounds like one."""
    inputs = "".join(f", float[p{i}] {name}" for i, (name, _) in enumerate(pairs))
    outputs = ", ".join(f"float[t{i}] {name}" for i, (_, name) in enumerate(pairs))
    nodes = " ".join(f"{after} = Concat<axis = 0>({before}, x)" for before, after in pairs)
    return parse(f"g (float[n] x, int64[n] cache_position {inputs}) => ({outputs}) {{ {nodes} }}")


def test_auto_finds_the_usual_pairs():
    pairs = [
        ("past_key_values.0.key", "present.0.key"),
        ("past_key_values.11.decoder.value", "present.11.decoder.value"),
        ("past_key_values.1.value", "present_key_values.1.value"),
        ("past_3", "present_3"),
        ("past_key_self_0", "present_key_self_0"),
        ("key_cache_0", "present_key_cache_0"),
        ("value_cache_0", "value_cache_0_out"),
        ("k_cache_in_2", "k_cache_out_2"),
        ("in_n_layer_self_k_cache", "out_n_layer_self_k_cache"),
    ]
    model = named([(f'"{before}"', f'"{after}"') for before, after in pairs])
    states = tinsmith.compile(model, states="auto").info()["states"]
    assert [(state["input"], state["output"]) for state in states] == pairs


def test_auto_says_when_it_finds_none():
    with pytest.raises(
        tinsmith.Error, match=r"--state auto found no .*'h', and the outputs 'h_out'"
    ):
        tinsmith.compile(named([("h", "h_out")]), states="auto")
    with pytest.raises(tinsmith.Error, match="states must be a dict or 'auto', not 'all'"):
        tinsmith.compile(decoder(), states="all")


def test_the_command_takes_auto_beside_other_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(named([("h", "next"), ("past", "present")]), "m.onnx")
    succeed("compile m.onnx --state auto --state h=next")
    assert about_states(tinsmith.Session("m.tin"), "output") == ["next", "present"]


@pytest.mark.parametrize("form", APPENDING)
def test_each_attention_operator_appends_in_place(form):
    model = APPENDING[form]()
    session = start(model)
    assert None not in about_states(session, "axis")
    empty = (2, 3, 2, 0, 16)[-len(session.get_inputs()[1].shape) :]
    oracle = Oracle(model, **dict.fromkeys(about_states(session, "input"), normal(*empty)))
    for step, count in enumerate([5, 1, 1, 20, 1]):
        feeds = {"x": normal(3, count, 32, seed=step)}
        assert_all_close(run_all(session, feeds), oracle.run(feeds))
    assert session.state_length == 28


def grouped_feeds(count, lengths, seed=0):
    return {
        "x": normal(len(lengths), count, 64, seed=seed),
        "last": np.int32(lengths) - 1,
        "total": np.array(max(lengths), np.int32),
    }


def empty_pair(batch, length=0, dtype=np.float32):
    return {name: normal(batch, 2, length, 16).astype(dtype) for name in ("past_k", "past_v")}


# Each run's count of tokens, and the items' lengths after it.
GROUPED_RUNS = {
    "one item": (0, [(5, [5]), (1, [6]), (3, [9]), (40, [49]), (1, [50])]),
    "equal items": (0, [(4, [4, 4]), (1, [5, 5]), (1, [6, 6])]),
    "unequal items": (0, [(6, [6, 2, 4]), (1, [7, 3, 5]), (1, [8, 4, 6]), (1, [9, 2, 7])]),
    "rewinding": (0, [(9, [9]), (1, [4]), (2, [6]), (1, [10]), (3, [3]), (12, [15]), (1, [16])]),
    "a long past": (30, [(1, [8, 20]), (1, [9, 21]), (4, [4, 3]), (1, [5, 4])]),
}


@pytest.fixture(scope="module")
def grouped_artifact():
    return tinsmith.compile(grouped(), states="auto")


@pytest.mark.parametrize("case", GROUPED_RUNS)
@pytest.mark.parametrize("capacity", [0, 64])
def test_grouped_attention_changes_its_cache_in_place(grouped_artifact, case, capacity):
    session = tinsmith.Session(grouped_artifact, 2, state_capacity=capacity)
    assert about_states(session, "axis") == [2, 2]
    check_grouped(session, case)


def check_grouped(session, case):
    past, runs = GROUPED_RUNS[case]
    first = empty_pair(len(runs[0][1]), past)
    oracle = Oracle(grouped(), **first)
    for step, (count, lengths) in enumerate(runs):
        feeds = grouped_feeds(count, lengths, step)
        ours = run_all(session, feeds | first if past and step == 0 else feeds)
        theirs = oracle.run(feeds)
        for item, length in enumerate(lengths):
            # What the padding of a prompt attends to is left open.
            ours[0][item, length:] = theirs[0][item, length:]
        assert_all_close(ours, theirs)


SCATTERED = """g (float[2, 3, %s, 4] cache, float[2, 3, n, 4] x, int64[2] at, int64[1] pick)
  => (float[1, 3, any, 4] y, float[2, 3, any, 4] cache_out) {
  rows = Neg(x)
  cache_out = TensorScatter<axis = 2, mode = "%s">(cache, rows, at)
  y = Gather(cache_out, pick)
}"""


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize(("size", "mode"), [(6, "linear"), ("size", "linear"), (6, "circular")])
def test_a_fixed_cache_is_changed_in_place_and_restored_after_a_failure(size, mode, target):
    session = start(parse(SCATTERED % (size, mode), opset=24), target=target)
    assert (about_states(session, "axis"), about_states(session, "length_axis")) == ([2], [None])
    cache = normal(2, 3, 6, 4) if size == "size" else np.zeros((2, 3, 6, 4), np.float32)
    runs = [(2, [0, 3]), (1, [5, 0]), (6, [0, 0]), (0, [1, 1])]
    runs += [(4, [4, 17]), (3, [5, 6])] if mode == "circular" else []
    for step, (count, at) in enumerate(runs):
        feeds = {"x": normal(2, 3, count, 4), "at": np.int64(at), "pick": np.int64([1])}
        y, now = run_all(session, feeds | ({"cache": cache} if cache.any() and step == 0 else {}))
        for item, first in enumerate(at):
            cache[item][:, np.arange(first, first + count) % 6] = -feeds["x"][item]
        assert_all_close([y, now], [cache[1:], cache], 0)
        with pytest.raises(tinsmith.Error, match="out of range"):
            session.run(
                None,
                feeds | {"x": normal(2, 3, 3, 4), "at": np.int64([1, 2]), "pick": np.int64([2])},
            )
    if mode == "linear":
        with pytest.raises(tinsmith.Error, match=r"2 new rows do not fit .* a cache of 6"):
            session.run(None, feeds | {"x": normal(2, 3, 2, 4), "at": np.int64([0, 5])})
    assert_array_equal(session.run(["cache_out"], feeds | {"x": normal(2, 3, 0, 4)})[0], cache)
    with pytest.raises(tinsmith.Error, match="no state that grows"):
        session.truncate_state(0)


def test_a_cache_of_a_fixed_size_keeps_the_standalone_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SCATTERED % (6, "linear"), opset=24), "m.onnx")
    succeed("compile m.onnx --state auto --shape x=2,3,1,4 --emit static")
    assert "m_run(" in (tmp_path / "m.h").read_text()


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_a_truncated_cache_is_as_if_it_had_not_grown(target):
    session = start(decoder(), target=target)
    assert (session.state_length, about_states(session, "length_axis")) == (0, [2, 2])
    session.run(None, step_inputs([3, 14, 15], 0))
    expected = run_all(session, step_inputs([9], 3))
    session.run(None, step_inputs([2, 6], 4))
    assert session.state_length == 6
    for length in (6, np.int64(3)):
        session.truncate_state(length)
        assert session.state_length == length
    assert_all_close(run_all(session, step_inputs([9], 3)), expected, 0)
    for length, message in [
        (5, "length of 5, as they hold only 4"),
        (-1, "0 or more"),
        (1.0, "1.0"),
    ]:
        with pytest.raises(tinsmith.Error, match=message):
            session.truncate_state(length)
    session.truncate_state(0)
    session.run(None, step_inputs([3, 14, 15], 0))
    assert_all_close(run_all(session, step_inputs([9], 3)), expected, 0)


def test_a_stale_cache_gets_a_message_that_says_so():
    session = start(decoder())
    with pytest.raises(tinsmith.Error) as failure:
        session.run(None, step_inputs([1, 2], 3))
    assert "reset_state" not in str(failure.value)
    session.run(None, step_inputs([3, 14, 15], 0))
    with pytest.raises(tinsmith.Error, match=r"still holds 3 tokens.*reset_state.*truncate_state"):
        session.run(None, step_inputs([1, 2], 0))


def check_merged(session, tolerance):
    oracle = Oracle(merged("past_cross"))
    for batch, encoded in [(2, 7), (2, 9), (1, 3)]:
        if batch == 1:
            session.reset_state()
        oracle.states = dict.fromkeys(["past_self", "past_cross"], normal(batch, 2, 0, 16))
        for step, count in enumerate([3, 1, 30, 1, 2]):
            if step == 4:
                session.truncate_state(4)
                oracle.states["past_self"] = oracle.states["past_self"][:, :, :4]
            feeds = {
                "x": normal(batch, 2, count, 16, seed=step),
                "encoded": normal(batch, 2, encoded, 16),
                "use_cache_branch": np.array([step > 0]),
            }
            assert_all_close(run_all(session, feeds), oracle.run(feeds), tolerance)


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize(
    ("cross", "target"), [("empty", "cpu"), ("past_cross", "cpu"), ("empty", "vulkan")]
)
def test_a_merged_decoder_keeps_both_its_caches(cross, target):
    session = start(merged(cross), target=target)
    assert about_states(session, "length_axis") == [2, None]
    assert about_states(session, "axis") == [2, None]
    # The one copy is that of the condition.
    assert kernels(session).count("copy") == 1
    check_merged(session, 1e-4)


def test_a_branch_that_empties_a_buffer_still_does():
    model = parse("""g (float[n] x, bool flush, float[p] past) => (float[m] y, float[t] present) {
      y, present = If(flush) <
        then_branch = a () => (float[p] all, float[0] none) <float[0] empty = {}> {
          all = Neg(past)
          none = Identity(empty)
        },
        else_branch = b () => (float[n] same, float[t] more) {
          same = Identity(x)
          more = Concat<axis = 0>(past, x)
        }>
    }""")
    session = start(model)
    for _ in range(2):
        for value in 1, 2:
            session.run(None, {"x": np.float32([value]), "flush": np.array(False)})
        assert_array_equal(session.run(None, {"x": normal(1), "flush": np.array(True)}), [[-1, -2]])


@needs_float16
def test_a_merged_decoder_s_caches_can_be_float16(cpu):
    session = start(merged(), cpu=cpu, cache_type="f16")
    assert about_states(session, "dtype") == ["float16"] * 2
    check_merged(session, 1e-2)


@pytest.mark.parametrize(
    ("scheme", "options", "dtype"),
    [
        (None, {}, "float32"),
        (None, {"precision": "f16"}, "float16"),
        ("int8-weights", {}, "float16"),
        ("int8-weights", {"cache_type": "f32"}, "float32"),
        ("int8-weights", {"cpu": "x86-64-v3,x86-64-v2"}, "float32"),
    ],
)
def test_the_type_of_a_cache_follows_the_model_s_precision(scheme, options, dtype):
    module = tinsmith.load(grouped(), exportable=False)
    if scheme:
        module.quantize(scheme=scheme)
    options = {"triple": "x86_64-linux-gnu", "cpu": "x86-64-v3"} | options
    info = tinsmith.compile(module, states="auto", **options).info()
    assert [(state["axis"], state["dtype"]) for state in info["states"]] == [(2, dtype)] * 2
    assert {x["dtype"] for x in info["inputs"][1:3] + info["outputs"]} == {"float32"}


def test_a_state_that_is_no_kv_cache_keeps_its_type():
    options = {"triple": "x86_64-linux-gnu", "cpu": "x86-64-v3", "precision": "f16"}
    artifact = tinsmith.compile(named([("past", "present")]), states="auto", **options)
    assert artifact.info()["states"][0]["dtype"] == "float32"


@needs_float16
def test_a_float16_cache_is_fed_and_read_as_float32_and_refuses_to_overflow(cpu):
    session = start(grouped(), cpu=cpu, cache_type="f16")
    first = empty_pair(2, 5)
    oracle = Oracle(grouped(), **first)
    feeds = grouped_feeds(1, [6, 4])
    results = run_all(session, feeds | first)
    assert_all_close(results, oracle.run(feeds), 3e-3)
    assert_array_equal(results[1][0, :, :5], first["past_k"][0].astype(np.float16))

    feeds = grouped_feeds(1, [7, 2])
    for wrong in {"x": 1e6 * feeds["x"]}, {"past_v": 1e6 * first["past_v"]}:
        with pytest.raises(tinsmith.Error, match=r"'past_.' is kept in float16.*--cache-type f32"):
            session.run(None, feeds | wrong)
    assert_all_close(run_all(session, feeds), oracle.run(feeds), 3e-3)


@needs_float16
def test_a_state_is_rounded_to_float16_as_numpy_does(cpu):
    session = start(named([("past", "present")]), cpu=cpu, cache_type="f16")
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (exact[1:] + exact[:-1]) / 2
    past = np.concatenate([exact, ties, *np.nextafter(ties, [[-1e9], [1e9]], dtype="f"), [np.nan]])
    feeds = {"past": np.float32(past), "x": normal(0), "cache_position": np.int64([])}
    assert_array_equal(session.run(["present"], feeds)[0], past.astype(np.float16))


@needs_float16
def test_the_cache_of_a_model_in_float16_grows_in_place(cpu):
    session = start(grouped("float16"), cpu=cpu)
    assert about_states(session, "axis") == [2, 2]
    oracle = Oracle(grouped("float16"), **empty_pair(1, dtype=np.float16))
    for count, length in (4, 4), (1, 5), (1, 3):
        feeds = grouped_feeds(count, [length])
        assert_all_close(run_all(session, feeds), oracle.run(feeds), 5e-3)


def test_unused_capacity_takes_no_memory(grouped_artifact):
    def resident_bytes():
        with open("/proc/self/statm") as statistics:
            return int(statistics.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    # In huge pages, each of the 2 x 32 x 2 lines would take 2 MB.
    session = tinsmith.Session(grouped_artifact, 1, state_capacity=1 << 15)
    before = resident_bytes()
    session.run(None, grouped_feeds(3, [3] * 32))
    assert resident_bytes() - before < 32 << 20
