"""Checks what `tinsmith optimize` makes of the benchmark set, beside onnxsim and onnxslim."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import tinsmith
from tinsmith import _core, _samples
from tinsmith.cli import reports

from bench import accuracy, cache
from bench.errors import BenchError, report_failures
from bench.models import MODELS, Model, parse_models
from bench.peers import load_oracle

Simplifier = Callable[[onnx.ModelProto], onnx.ModelProto]


@dataclass(frozen=True)
class Outcome:
    model: str
    opset: int
    original: int
    peers: Mapping[str, int]
    ours: int
    error: float

    @property
    def failure(self) -> str | None:
        if not self.error <= accuracy.ERROR_BOUND:
            return f"the relative error is {self.error:.1e}"
        best = min(self.peers.values())
        return f"{self.ours} nodes are more than a peer's {best}" if self.ours > best else None


def load_simplifiers() -> dict[str, Simplifier]:
    """Each with its default settings, which keep the model's opset."""
    sys.path.append(str(cache.peer_packages()))
    import onnxsim
    import onnxslim

    return {
        f"onnxsim {onnxsim.__version__}": lambda model: onnxsim.simplify(model)[0],
        f"onnxslim {onnxslim.__version__}": onnxslim.slim,
    }


def measure(model: Model, simplifiers: Mapping[str, Simplifier]) -> Outcome:
    path = cache.model_path(model)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "model.onnx"
        module = tinsmith.optimize(path)
        saved = module.save_onnx(output)
        try:
            onnx.checker.check_model(output, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise BenchError(f"ONNX's checker refuses the result: {error}") from error
        worst = _worst_error(model, reports.summarize(module)["inputs"], path, output)
        peers = {}
        for name, simplify in simplifiers.items():
            with contextlib.redirect_stdout(sys.stderr):
                onnx.save(simplify(onnx.load(path)), output)
            peers[name] = _count_nodes(output)
    ours = sum(saved.nodes.values())
    return Outcome(model.name, saved.opset, _count_nodes(path), peers, ours, worst)


def _count_nodes(path: Path) -> int:
    return sum(_core.survey_onnx(bytes(path))[1].values())


def _worst_error(model: Model, inputs: _samples.Signature, original: Path, ours: Path) -> float:
    oracle, optimized = load_oracle(original), load_oracle(ours)
    cases = model.cases(inputs)
    feeds = [model.feed(inputs, sizes) for sizes in cases]
    return max(accuracy.worst_error(optimized(feed), oracle(feed)) for feed in feeds)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.optimize", description=__doc__)
    parser.add_argument(
        "--models",
        type=parse_models,
        default=list(MODELS.values()),
        metavar="A,B",
        help="ONNX files, or names from the set (default: all of it)",
    )
    models = parser.parse_args(argv).models
    try:
        simplifiers = load_simplifiers()
    except BenchError as error:
        sys.exit(f"error: {error}")
    rows, failures = [], []
    for number, model in enumerate(models, 1):
        print(f"[{number}/{len(models)}] {model.name}", file=sys.stderr)
        try:
            found = measure(model, simplifiers)
        except (BenchError, tinsmith.Error) as error:
            failures.append(f"{model.name}: {error}")
            continue
        counts = [found.original, *found.peers.values(), found.ours]
        rows.append([found.model, found.opset, *counts, f"{found.error:.1e}"])
        if found.failure:
            failures.append(f"{model.name}: {found.failure}")
    columns = ["opset", "original", *simplifiers, "Tinsmith", "error"]
    reports.show_table(["model", *(f">{column}" for column in columns)], rows)
    return report_failures(failures)


if __name__ == "__main__":
    sys.exit(main())
