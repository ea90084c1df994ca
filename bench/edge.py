"""Converts five kinds of model for three NPU targets, and runs each file in its runtime."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith._arrays import Array
from tinsmith._samples import Feed
from tinsmith.cli import reports
from tinsmith.drivers import Driver, LiteRT, Qnn, TfliteMicro
from tinsmith.verification.conversion import Conversion

from bench import cache
from bench.accuracy import relative_error
from bench.models import EDGE_SET, Model, parse_models
from bench.peers import load_oracle
from bench.quantization import IMAGENET, check_photos, show_each

RUNTIMES: dict[str, Driver] = {
    "tflite": LiteRT(),
    "ethos-u55-128,tflite": TfliteMicro(),
    "qnn": Qnn(htp=True),
}
COLUMNS = ("target", "run by", ">stated", ">measured", ">raised", ">off the NPU", ">seconds")
CALIBRATION_SAMPLES, EVALUATION_SAMPLES = 64, 16
# The measured error may be so many times the stated one, which is that of other samples.
MOST_EXCESS = 1.5
# A detection is found again if a box of its class overlaps it so much.
SAME_BOX, LEAST_FOUND = 0.7, 0.8


def _feeds(module: tinsmith.Module, photos: Path, count: int) -> list[Feed]:
    [(name, value)] = module.inputs.items()
    shape = tuple(map(int, value.shape))
    if len(shape) != 4:
        rng = np.random.default_rng(count)
        return [{name: rng.standard_normal(shape, np.float32)} for _ in range(count)]
    mean, std = IMAGENET
    reader = tinsmith.Pictures(photos, mean=mean, std=std).reader(shape[1:], np.dtype(np.float32))
    files = sorted(photos.glob("*.jpg"))[:count]
    return [{name: np.ascontiguousarray(reader.read(file)[None])} for file in files]


def _overlaps(boxes: Array, others: Array) -> Array:
    low = np.maximum(boxes[:, None, :2], others[:, :2])
    high = np.minimum(boxes[:, None, 2:], others[:, 2:])
    shared = np.clip(high - low, 0, None).prod(-1)
    areas = [(x[:, 2:] - x[:, :2]).prod(-1) for x in (boxes, others)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared))


def share_found(results: Sequence[Sequence[Array]], exact: Sequence[Sequence[Array]]) -> float:
    """Of the float model's detections. Each result is boxes, scores and labels."""
    found = [
        ((_overlaps(boxes, ours) > SAME_BOX) & (labels[:, None] == classes)).any(1)
        for (ours, _, classes), (boxes, _, labels) in zip(results, exact, strict=True)
    ]
    return float(np.concatenate(found).mean())


def rows(
    model: Model, photos: Path, targets: Sequence[str], failures: list[str]
) -> Iterator[list[str]]:
    path = cache.model_path(model)
    samples = _feeds(tinsmith.load(path), photos / "calibration", CALIBRATION_SAMPLES)
    feeds = _feeds(tinsmith.load(path), photos / "evaluation", EVALUATION_SAMPLES)
    exact = list(map(load_oracle(path), feeds))
    for target in targets:
        module, start, runtime = tinsmith.load(path), time.perf_counter(), RUNTIMES[target]
        try:
            found = module.quantize(samples, target=target)
            info = tinsmith.compile(module, target).info()
            seconds = time.perf_counter() - start
            drivers = {"drivers": {"tflite": runtime, "qnn": runtime}}
            conversion = Conversion(target, {}, (), None, None, {}, {}, session_options=drivers)
            results = list(map(conversion.runner(module, conversion.compile(module)), feeds))
        except tinsmith.Error as error:
            failures.append(f"{model.name} for {target}: {error}")
            continue
        if len(exact[0]) == 1:
            error_here = relative_error(np.array(results), np.array(exact))
            measured = f"{error_here:.3f}"
            matches = error_here <= MOST_EXCESS * (found.error or 0)
        else:
            measured = f"{(share := share_found(results, exact)):.0%} found"
            matches = share >= LEAST_FOUND
        if not matches:
            failures.append(f"{model.name} for {target} does not match in {runtime}")
        raised = sum(bool(layer.reason) for layer in found.layers)
        left = info["vela"][0]["cpu_operators"] if "vela" in info else info["npu"]["leftovers"]
        counts = [str(raised), str(len(left)), f"{seconds:.0f}"]
        yield [target, str(runtime), f"{found.error:.3f}", measured, *counts]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.edge", description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="as for bench.quantization")
    add("--models", type=parse_models, default=EDGE_SET, metavar="A,B", help="names or files")
    add("--targets", nargs="+", default=list(RUNTIMES), choices=RUNTIMES, metavar="TARGET")
    args = parser.parse_args(argv)
    check_photos(parser, args.photos)

    def show(model: Model, failures: list[str]) -> None:
        print(model.name)
        reports.show_table(COLUMNS, list(rows(model, args.photos, args.targets, failures)))

    return show_each(args.models, show)


if __name__ == "__main__":
    sys.exit(main())
