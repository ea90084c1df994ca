"""Counts how ONNX's node tests fare on a target."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from multiprocessing import Pool

import tinsmith
import tinsmith.backend

from tools.node_tests import NodeTest, by_operator


def verdicts(test: NodeTest, target: str) -> list[str]:
    try:
        prepared = tinsmith.backend.prepare(test.model, target=target, threads=1)
        test.check(prepared.run(test.inputs))
    except tinsmith.Error:
        return ["refused"]
    except AssertionError:
        print(f"error: {test.name} is wrong", file=sys.stderr)
        return ["wrong"]
    assert prepared.session
    is_whole = all("reason" not in kernel for kernel in prepared.session.info()["kernels"])
    return ["pass"] + ["pinned"] * bool(prepared.pinned) + ["wholly on the target"] * is_whole


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.conformance", description=__doc__)
    parser.add_argument(
        "--target", choices=("cpu", "vulkan", "tflite", "tflite-micro"), default="cpu"
    )
    target = parser.parse_args(argv).target
    tests = [(test, target) for group in by_operator().values() for test in group]
    with Pool() as pool:
        counts = Counter(word for words in pool.starmap(verdicts, tests, 8) for word in words)
    for word in ("pass", "pinned", "wholly on the target", "refused", "wrong"):
        print(f"{word}: {counts[word]} of {len(tests)} ({counts[word] / len(tests):.1%})")
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
