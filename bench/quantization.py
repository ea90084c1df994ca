"""Measures the accuracy that quantization keeps, beside ONNX Runtime's quantizer."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tinsmith
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import CalibrationMethod
from tinsmith._arrays import Array
from tinsmith._samples import Feed
from tinsmith.cli import reports
from tokenizers import Tokenizer

from bench import cache, quantizers
from bench.errors import BenchError, report_failures
from bench.models import MODELS, Model, Published, parse_models
from bench.peers import ONNX_RUNTIME, Runner

SIDE = 224
# The photos are squares of this side, of which the usual evaluation takes the centre.
PHOTO_SIDE = 256
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CENTRED = ((0.5,), (0.5,))
# In points of top-1, and for which models.
MOST_LOST = {"resnet18": 1.0, "resnet50": 1.0}
LEAST_COSINE = 0.99
PEER_METHODS = ("MinMax", "Percentile")


@dataclass(frozen=True)
class Photos:
    """Each file is named after its class."""

    pictures: tinsmith.Pictures
    input: str

    @classmethod
    def both(
        cls, folder: Path, input: str, normalization: tuple[Sequence[float], ...] = IMAGENET
    ) -> list["Photos"]:
        """Those to calibrate on, and those to evaluate on."""
        mean, std = normalization
        return [
            cls(tinsmith.Pictures(path, size=SIDE, resize=PHOTO_SIDE, mean=mean, std=std), input)
            for path in (folder / "calibration", folder / "evaluation")
        ]

    @property
    def labels(self) -> Array:
        return np.array([int(file.stem) for file in self.files])

    @property
    def files(self) -> list[Path]:
        return sorted(Path(self.pictures.folder).glob("*.jpg"))

    def feeds(self) -> Iterator[Feed]:
        reader = self.pictures.reader((3, SIDE, SIDE), np.dtype(np.float32))
        return ({self.input: np.ascontiguousarray(reader.read(path)[None])} for path in self.files)


@dataclass(frozen=True)
class Score:
    """Against the float model, but for `top1`. Shares are in per cent."""

    top1: float
    agreement: float
    error: float

    @classmethod
    def of(cls, logits: Array, exact: Array, labels: Array) -> "Score":
        return cls(
            100 * np.mean(logits.argmax(1) == labels),
            100 * np.mean(logits.argmax(1) == exact.argmax(1)),
            float(np.linalg.norm(logits - exact) / np.linalg.norm(exact)),
        )

    def cells(self) -> list[str]:
        return [f"{self.top1:.1f}", f"{self.agreement:.1f}", f"{self.error:.4f}"]


def _compiled(module: tinsmith.Module) -> Runner:
    return partial(tinsmith.Session(tinsmith.compile(module)).run, None)


def _logits(run: Runner, feeds: Iterable[Feed]) -> Array:
    return np.concatenate([run(feed)[0] for feed in feeds])


def _remembered(path: Path, compute: Callable[[], Array]) -> Array:
    if not path.exists():
        np.save(partial_file := path.with_suffix(".partial.npy"), compute())
        partial_file.replace(path)
    array: Array = np.load(path)
    return array


def _describe(found: tinsmith.Quantization, max_error: float | None) -> str:
    how = found.scheme if max_error is None else f"--max-error {max_error:g}"
    raised = sum(bool(layer.reason) for layer in found.layers)
    return f"Tinsmith {how}" + f": {raised} of {len(found.layers)} layers raised" * bool(raised)


def classify(model: Model, args: argparse.Namespace, failures: list[str]) -> Iterator[list[str]]:
    path = cache.model_path(model)
    module = tinsmith.load(path)
    mean, std = CENTRED if args.centred or model.name == "vit-b16" else IMAGENET
    calibration, evaluation = Photos.both(args.photos, next(iter(module.inputs)), (mean, std))
    labels = evaluation.labels

    def place(name: str) -> Path:
        return quantizers.cached(path, f"{mean[0]}-{name}", calibration.files + evaluation.files)

    def peer_logits(name: str, make: Callable[[], Path]) -> Array:
        return _remembered(
            place(f"{name}.npy"), lambda: _logits(ONNX_RUNTIME.load(make(), 0), evaluation.feeds())
        )

    exact = peer_logits("float", lambda: path)
    in_float = Score.of(exact, exact, labels)
    yield ["float", *in_float.cells()]
    peers = []
    for name, make in _peer_quantizers(path, calibration, place).items():
        peers.append(Score.of(peer_logits(name, make), exact, labels))
        yield [f"{ONNX_RUNTIME.name} {name}", *peers[-1].cells()]

    for max_error in [None] if model.name in MOST_LOST else [None, args.max_error]:
        quantized = module.clone()
        found = quantized.quantize(calibration.pictures, max_error=max_error)
        ours = Score.of(_logits(_compiled(quantized), evaluation.feeds()), exact, labels)
        yield [_describe(found, max_error), *ours.cells()]
    if model.name in MOST_LOST:
        if round(in_float.top1 - ours.top1, 6) > MOST_LOST[model.name]:
            failures.append(
                f"{model.name} loses more than {MOST_LOST[model.name]:g} point of top-1"
            )
        if ours.agreement < max(peer.agreement for peer in peers):
            failures.append(f"{model.name} agrees with its float self less often than the peer's")


def _peer_quantizers(
    path: Path, calibration: Photos, place: Callable[[str], Path]
) -> dict[str, Callable[[], Path]]:
    if quantizers.is_transformer(path):
        return {
            "dynamic": partial(quantizers.dynamic, path, quantizers.cached(path, "dynamic.onnx"))
        }
    return {
        f"static, {method}": partial(
            quantizers.static,
            path,
            place(f"{method}.onnx"),
            calibration.feeds,
            calibrate_method=CalibrationMethod[method],
            # One sample at a time, or it keeps every tensor of them all.
            extra_options={"CalibStridedMinMax": 1},
        )
        for method in PEER_METHODS
    }


def embed(model: Model, source: Published, failures: list[str]) -> Iterator[list[str]]:
    """Every fourth sentence calibrates, and the others are measured."""
    path = cache.model_path(model)
    tokenizer = Tokenizer.from_file(hf_hub_download(source.repository, "tokenizer.json"))
    tokenizer.padding = None
    sentences = Path(__file__).with_name("sentences.txt").read_text("utf-8").splitlines()
    feeds = [
        {
            "input_ids": np.array([tokens.ids]),
            "attention_mask": np.array([tokens.attention_mask]),
            "token_type_ids": np.array([tokens.type_ids]),
        }
        for tokens in map(tokenizer.compile().encode, sentences)
    ]

    def embeddings(run: Runner) -> Array:
        pooled = np.array([run(feed)[0][0].mean(0) for i, feed in enumerate(feeds) if i % 4])
        unit: Array = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return unit

    exact = embeddings(ONNX_RUNTIME.load(path, 0))

    def cells(run: Runner) -> list[str]:
        cosines = (embeddings(run) * exact).sum(1)
        return [f"{cosines.mean():.4f}", f"{cosines.min():.4f}"]

    peer = quantizers.dynamic(path, quantizers.cached(path, "dynamic.onnx"))
    yield [f"{ONNX_RUNTIME.name} dynamic", *cells(ONNX_RUNTIME.load(peer, 0))]
    module = tinsmith.load(path)
    for scheme, samples in [
        ("int8", None),
        ("int8", feeds[::4]),
        ("int8-static", feeds[::4]),
        ("int8-weights", None),
        ("int4-weights", None),
    ]:
        quantized = module.clone()
        found = quantized.quantize(samples, scheme)
        row = cells(_compiled(quantized))
        yield [_describe(found, None) + (", with samples" if samples else ""), *row]
        if scheme == "int8" and float(row[0]) < LEAST_COSINE:
            failures.append(f"{model.name} keeps a mean cosine below {LEAST_COSINE}")


def check_photos(parser: argparse.ArgumentParser, folder: Path) -> None:
    for part in ("calibration", "evaluation"):
        names = [path.stem for path in (folder / part).glob("*.jpg")]
        if not names or not all(map(str.isdecimal, names)):
            parser.error(f"{folder / part} must hold photos named by class, such as 281.jpg")


def show_each(models: Sequence[Model], show: Callable[[Model, list[str]], None]) -> int:
    """Goes on after a model's failures, lists them all at the end, and gives the exit status."""
    failures: list[str] = []
    for model in models:
        try:
            show(model, failures)
        except (BenchError, tinsmith.Error, OSError) as error:
            failures.append(f"{model.name}: {error}")
        print(flush=True)
    return report_failures(failures)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.quantization", description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="holds calibration/ and evaluation/, with CLASS.jpg in each")
    add(
        "--models",
        type=parse_models,
        default=[MODELS[name] for name in ("resnet18", "resnet50", "vit-b16", "minilm")],
        metavar="A,B",
        help="ImageNet classifiers as ONNX files, or names (default: the set's pretrained models)",
    )
    add("--max-error", type=float, default=0.015, help="for the second run (default: %(default)s)")
    add("--centred", action="store_true", help="the files take pixels from -1 to 1")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    check_photos(parser, args.photos)

    def show(model: Model, failures: list[str]) -> None:
        if isinstance(model.source, Published):
            columns, rows = [">mean cosine", ">least"], embed(model, model.source, failures)
        else:
            columns, rows = [">top-1", ">agreement", ">error"], classify(model, args, failures)
        reports.show_table([model.name, *columns], list(rows))

    return show_each(args.models, show)


if __name__ == "__main__":
    sys.exit(main())
