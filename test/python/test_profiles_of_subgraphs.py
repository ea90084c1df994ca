"""Kernels inside a branch or a loop name their own nodes."""

import numpy as np
import tinsmith
from cache_models import parse

NESTED = """g (float[n, 8] x, bool c, int64 turns) => (float[n, 8] y) {
  [choice] chosen = If(c) <
    then_branch = a () => (float[n, 8] p) { [projection] p = MatMul(x, w) },
    else_branch = b () => (float[n, 8] q) {
      [repeat] q = Loop(turns, "", x) <
        body = turn (int64 i, bool on, float[n, 8] h) => (bool on, float[n, 8] next) {
          [step] next = Tanh(h)
        }>
    }>
  [last] y = Relu(chosen)
}"""


def test_a_profile_names_the_nodes_inside_branches_and_loops():
    session = tinsmith.Session(tinsmith.compile(parse(NESTED, w=(8, 8))))
    with session.profile() as kernels:
        for flag in True, False:
            session.run(
                None, {"x": np.ones((2, 8), "f"), "c": np.array(flag), "turns": np.array(3)}
            )
    calls = {kernel["name"]: (kernel["nodes"], kernel["calls"]) for kernel in kernels}
    assert calls["matmul"] == (["projection"], 1)
    assert calls["tanh"] == (["step"], 3)
    assert calls["relu"] == (["last"], 2)
