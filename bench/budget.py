"""Measures what the default error budget raises in classifiers, and the top-1 that they keep."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith.cli import reports
from tinsmith.verification.conversion import Conversion

from bench import cache
from bench.models import MOBILE_SET, Model, parse_models
from bench.peers import ONNX_RUNTIME
from bench.quantization import Photos, Score, check_photos, show_each

# In points of top-1.
MOST_LOST = 2.0
TARGETS = ("cpu", "tflite", "ethos-u55-128")
COLUMNS = ("target", ">top-1", ">agreement", ">error", ">stated", "raised", ">work", ">seconds")


def _raised(found: tinsmith.Quantization) -> list[str]:
    """How many layers, and their share of the multiplications."""
    raised = [layer for layer in found.layers if layer.reason]
    if not raised:
        return ["none", ""]
    work = [sum(layer.multiplications for layer in some) for some in (raised, found.layers)]
    return [
        f"{len(raised)} of {len(found.layers)} to {raised[0].precision}",
        f"{work[0] / work[1]:.0%}",
    ]


def rows(
    model: Model, photos: Path, targets: Sequence[str], failures: list[str]
) -> Iterator[list[str]]:
    path = cache.model_path(model)
    calibration, evaluation = Photos.both(photos, next(iter(tinsmith.load(path).inputs)))
    samples, feeds = list(calibration.feeds()), list(evaluation.feeds())
    oracle = ONNX_RUNTIME.load(path, 0)
    exact = np.concatenate([oracle(feed)[0] for feed in feeds])
    in_float = Score.of(exact, exact, evaluation.labels)
    yield ["float", *in_float.cells()]
    for target in targets:
        module, start = tinsmith.load(path), time.perf_counter()
        try:
            found = module.quantize(samples, target=target)
        except tinsmith.Error as error:
            print(error, file=sys.stderr)
            yield [target, "", "", "", "", "refused"]
            continue
        seconds = time.perf_counter() - start
        conversion = Conversion(target, {}, (), None, None, {}, {})
        run = conversion.runner(module, conversion.compile(module))
        ours = Score.of(np.concatenate([run(x)[0] for x in feeds]), exact, evaluation.labels)
        if round(in_float.top1 - ours.top1, 6) > MOST_LOST:
            failures.append(f"{model.name} loses more than {MOST_LOST:g} points in {target}")
        yield [target, *ours.cells(), f"{found.error:.4f}", *_raised(found), f"{seconds:.0f}"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.budget", description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="as for bench.quantization")
    add("--models", type=parse_models, default=MOBILE_SET, metavar="A,B", help="names or files")
    add("--targets", nargs="+", default=TARGETS, help="(default: %(default)s)")
    args = parser.parse_args(argv)
    check_photos(parser, args.photos)

    def show(model: Model, failures: list[str]) -> None:
        print(model.name)
        reports.show_table(COLUMNS, list(rows(model, args.photos, args.targets, failures)))

    return show_each(args.models, show)


if __name__ == "__main__":
    sys.exit(main())
