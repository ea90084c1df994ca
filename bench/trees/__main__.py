"""Times exported tree ensembles beside ONNX Runtime, each through its InferenceSession."""

import argparse
import statistics
import sys
from functools import partial

import onnxruntime
import tinsmith
from tinsmith.cli.reports import show_table
from tinsmith.verification.difference import compare

from bench import trees
from bench.errors import BenchError
from bench.timing import time_alternately

BATCHES = (1, 1000)
TOLERANCE = 1e-5
ROUNDS, BLOCK_SECONDS = 5, 0.05


def _row(name: str, threads: int) -> list[str]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    path, row = trees.exported(name), [name]
    ours, theirs = (x.InferenceSession(path, options) for x in (tinsmith, onnxruntime))
    for batch in BATCHES:
        feeds = {"x": trees.features(name, batch)}
        calls = {"ours": partial(ours.run, None, feeds), "theirs": partial(theirs.run, None, feeds)}
        for actual, expected in zip(calls["ours"](), calls["theirs"](), strict=True):
            if not compare(name, actual, expected, TOLERANCE).matches:
                raise BenchError(f"{name}: the results differ from ONNX Runtime's")
        times = time_alternately(calls, ROUNDS, BLOCK_SECONDS)
        own, peer = (1e3 * statistics.median(times[x]) for x in calls)
        row += [f"{own:,.1f}", f"{peer:,.1f}", f"{peer / own:.1f}"]
    return row


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.trees", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    try:
        rows = [_row(name, threads) for name in trees.ENSEMBLES]
    except (BenchError, tinsmith.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    columns = [(f">batch {x}, us", ">ONNX Runtime", ">ratio") for x in BATCHES]
    show_table(["model", *(heading for three in columns for heading in three)], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
