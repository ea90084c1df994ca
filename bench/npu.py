"""Checks the files for NPUs with the tools that take them: LiteRT, TOSA's reference and Vela."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tinsmith
from tinsmith._arrays import Array
from tinsmith._samples import Feed
from tinsmith.cli import reports
from tinsmith.drivers import LiteRT
from tinsmith.info import VelaReport
from tinsmith.npu import vela

from bench import cache
from bench.accuracy import ERROR_BOUND, worst_error
from bench.errors import BenchError, report_failures
from bench.models import MODELS, Model, parse_models
from bench.peers import ONNX_RUNTIME, load_oracle
from bench.quantization import Photos, Score
from bench.quantizers import is_transformer
from examples.digits import drawings

DEMO = Model("digits", drawings.MODEL)
LARGE, SMALL = "ethos-u85-256", "ethos-u55-128"
# In points of top-1, for the target and the scheme that are listed first.
MOST_LOST = 1.0
PHOTO_PROFILES = (("tflite", "int8"),)
DIGIT_PROFILES = (("tosa", "int8"), ("tflite", "int8"), ("verisilicon-uint8", "int8"))
CALIBRATION_DIGITS = 200

Rows = Iterator[list[str]]


def _fixed(model: Model) -> tuple[tinsmith.Module, Feed]:
    """The model at one size, and inputs for it."""
    path = cache.model_path(model)
    feed = model.feed(reports.summarize(tinsmith.load(path))["inputs"], model.timed_at)
    return tinsmith.load(path, shapes={name: x.shape for name, x in feed.items()}), feed


def floats(models: Sequence[Model], failures: list[str]) -> Rows:
    for model in models:
        module, feed = _fixed(model)
        expected = load_oracle(cache.model_path(model))(feed)
        errors = [
            worst_error(tinsmith.Session(artifact).run(None, feed), expected)
            for precision in ("f32", "f16")
            for artifact in [tinsmith.compile(module, "tflite", precision=precision)]
        ]
        if errors[0] > ERROR_BOUND:
            failures.append(f"{model.name} differs from ONNX Runtime by more than {ERROR_BOUND:g}")
        yield [model.name, *(f"{error:.1e}" for error in errors)]


def _placed(artifact: tinsmith.Artifact, accelerator: str) -> VelaReport:
    """Vela gets the very file that the target writes."""
    with TemporaryDirectory() as scratch:
        artifact.save(path := Path(scratch, "model"))
        return vela.run(path.read_bytes(), accelerator)[1]


def _placement_cells(report: VelaReport) -> list[str]:
    return [
        f"{report['npu_operators']} + {len(report['cpu_operators'])}",
        f"{report['cycles'] / 1e6:.2f}",
    ]


def placement(models: Sequence[Model], failures: list[str]) -> Rows:
    """Where an op runs does not depend on the scales, so one generated sample calibrates."""

    def compiled(module: tinsmith.Module, feed: Feed, target: str) -> tinsmith.Artifact:
        quantized = module.clone()
        quantized.quantize([feed], target=target, max_error=math.inf)
        types = {"input_type": "int8", "output_type": "int8", "input_layout": "nhwc"}
        return tinsmith.compile(quantized, target, **types)  # type: ignore[arg-type]

    for model in models:
        if is_transformer(cache.model_path(model)):
            continue
        module, feed = _fixed(model)
        tflite = compiled(module, feed, "tflite")
        operators = tflite.info()["npu"]["operators"]
        reports = [
            _placed(tflite, LARGE),
            compiled(module, feed, f"{SMALL},tflite").info()["vela"][0],
            _placed(compiled(module, feed, "tosa"), LARGE),
        ]
        if reports[0]["cpu_operators"]:
            failures.append(f"{model.name} leaves operators to the CPU beside an {LARGE}")
        counts = [str(sum(operators.values())), str(operators.get("TRANSPOSE", 0))]
        yield [model.name, *counts, *(cell for one in reports for cell in _placement_cells(one))]


def _accuracy(
    model: Model,
    samples: list[Feed],
    feeds: Iterable[Feed],
    labels: Array,
    profiles: Sequence[tuple[str, str]],
    failures: list[str],
) -> Rows:
    def score(run: "tinsmith.Session") -> Score:
        return Score.of(np.concatenate([run.run(None, x)[0] for x in feeds]), exact, labels)

    peer = ONNX_RUNTIME.load(cache.model_path(model), 0)
    exact = np.concatenate([peer(feed)[0] for feed in feeds])
    in_float = Score.of(exact, exact, labels)
    yield [model.name, "float", "", *in_float.cells()]
    for target, scheme in profiles:
        module, _ = _fixed(model)
        module.quantize(samples, scheme, target=target)
        # With floats at the ports, an interpreter's CPU does the conversions.
        if target.startswith("verisilicon"):
            target += ",tflite"
        artifact = tinsmith.compile(module, target, input_type="float32", output_type="float32")
        ours = score(tinsmith.Session(artifact, drivers={"tflite": LiteRT()}))
        if (target, scheme) == profiles[0] and round(in_float.top1 - ours.top1, 6) > MOST_LOST:
            failures.append(f"{model.name} loses more than {MOST_LOST:g} point in {target}")
        yield [model.name, target.partition(",")[0], scheme, *ours.cells()]


def photos(folder: Path, failures: list[str]) -> Rows:
    model = MODELS["resnet18"]
    name = next(iter(tinsmith.load(cache.model_path(model)).inputs))
    calibration, evaluation = Photos.both(folder, name)
    samples, feeds = list(calibration.feeds()), list(evaluation.feeds())
    return _accuracy(model, samples, feeds, evaluation.labels, PHOTO_PROFILES, failures)


def digits(failures: list[str]) -> Rows:
    data = np.load(cache.digits())
    samples, feeds = (
        [{"image": image[None]} for image in images]
        for images in (data["train"][:CALIBRATION_DIGITS], data["test"])
    )
    return _accuracy(DEMO, samples, feeds, data["test_labels"], DIGIT_PROFILES, failures)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.npu", description=__doc__)
    add = parser.add_argument
    add("--models", type=parse_models, metavar="A,B", help="names or ONNX files (default: all)")
    add("--photos", type=Path, help="as for bench.quantization; measures accuracy too")
    args = parser.parse_args(argv)
    models = args.models or [*MODELS.values(), DEMO]
    failures: list[str] = []
    routes = [f">{LARGE}", f">{SMALL}", f">.tosa, {LARGE}"]
    placed = [column for route in routes for column in (route, ">Mcycles")]
    scores = ["model", "target", "scheme", ">top-1", ">agreement", ">error"]
    try:
        reports.show_table(["model", ">f32", ">f16 weights"], list(floats(models, failures)))
        print(flush=True)
        rows = list(placement(models, failures))
        reports.show_table(["model", ">operators", ">transposes", *placed], rows)
        if args.photos:
            print(flush=True)
            reports.show_table(scores, [*photos(args.photos, failures), *digits(failures)])
    except (BenchError, tinsmith.Error, OSError) as error:
        failures.append(str(error))
    return report_failures(failures)


if __name__ == "__main__":
    sys.exit(main())
