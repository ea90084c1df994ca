"""ONNX Runtime's quantizers, as the peer of ours. What they write is cached."""

import contextlib
import hashlib
import io
import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from tinsmith._samples import Feed

from bench import cache
from bench.errors import BenchError

# Per-channel QDQ needs it.
OLDEST_OPSET = 13

Feeds = Callable[[], Iterable[Feed]]


def cached(model: Path, suffix: str, inputs: Sequence[Path] = ()) -> Path:
    """A place for something that is computed from a model, which changes with any of the files."""
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in (model, *inputs)]
    key = hashlib.sha256(repr([onnxruntime.__version__, files]).encode()).hexdigest()[:12]
    folder = cache.cache_folder() / "quantized"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{model.stem}-{key}-{suffix}"


def is_transformer(model: Path) -> bool:
    """Whether it has attention: a softmax and more matmuls than convolutions."""
    ops = Counter(node.op_type for node in onnx.load(model, load_external_data=False).graph.node)
    return ops["Softmax"] > 0 and ops["MatMul"] > ops["Conv"]


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._all = list(feeds)
        self._rest = iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._rest = iter(self._all[start_index:end_index])

    def get_next(self) -> Feed | None:
        return next(self._rest, None)


@contextlib.contextmanager
def _writing(output: Path) -> Iterator[Path]:
    """Gives a scratch file that becomes `output`, and silences the quantizers meanwhile."""
    logging.disable(logging.ERROR)
    try:
        with (
            tempfile.TemporaryDirectory(dir=output.parent) as folder,
            contextlib.redirect_stdout(io.StringIO()),
        ):
            yield Path(folder, output.name)
            Path(folder, output.name).replace(output)
    except Exception as error:  # They raise whatever their internals do.
        raise BenchError(f"ONNX Runtime cannot quantize the model: {error}") from error
    finally:
        logging.disable(logging.NOTSET)


def _prepare(model: Path, output: Path) -> None:
    """The preprocessing that ONNX Runtime's manual asks for."""
    proto = onnx.load(model)
    if max(one.version for one in proto.opset_import if not one.domain) < OLDEST_OPSET:
        proto = onnx.version_converter.convert_version(proto, OLDEST_OPSET)
    # Given a ModelProto, it would refer to a data file that it has already removed.
    onnx.save(proto, source := output.with_name("source.onnx"))
    quantization.quant_pre_process(source, output, skip_symbolic_shape=True)


def static(model: Path, output: Path, feeds: Feeds, form: str = "QDQ", **options: Any) -> Path:
    """uint8 activations and int8 weights per channel, which suit x86 best."""
    if not output.exists():
        with _writing(output) as scratch:
            _prepare(model, prepared := scratch.with_name("prepared.onnx"))
            quantization.quantize_static(
                prepared,
                scratch,
                _Reader(feeds()),
                quant_format=quantization.QuantFormat[form],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                **options,
            )
    return output


def dynamic(model: Path, output: Path, *, fuse: bool = False) -> Path:
    """With `fuse`, after the optimiser for transformers, so that attention is quantized whole."""
    if not output.exists():
        with _writing(output) as scratch:
            prepared = scratch.with_name("prepared.onnx")
            if fuse:
                fused = optimizer.optimize_model(str(model), "bert", opt_level=0)
                fused.save_model_to_file(str(prepared))
            else:
                _prepare(model, prepared)
            quantization.quantize_dynamic(
                prepared,
                scratch,
                ["MatMul", "Attention"],
                per_channel=True,
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )
    return output


def candidates_for_speed(model: Path, feeds: Feeds) -> dict[str, Path]:
    """The ways of quantizing among which the fastest is, by name."""
    if not is_transformer(model):
        forms = {"QDQ": static(model, cached(model, "QDQ.onnx"), feeds)}
        # Its quantizer to this form fails on some models, the ResNets among them.
        with contextlib.suppress(BenchError):
            forms["QOperator"] = static(model, cached(model, "QOperator.onnx"), feeds, "QOperator")
        return forms
    return {
        "dynamic": dynamic(model, cached(model, "dynamic.onnx")),
        "fused, dynamic": dynamic(model, cached(model, "fused.onnx"), fuse=True),
        "QDQ matmuls": static(
            model, cached(model, "matmuls.onnx"), feeds, op_types_to_quantize=["MatMul", "Conv"]
        ),
    }
