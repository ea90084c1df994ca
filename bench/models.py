"""The benchmark sets: where each model comes from and the sizes at which it runs."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tinsmith import _samples
from tinsmith._arrays import Array
from tinsmith._samples import Feed, Signature, Sizes

from bench import accuracy, feeds, networks
from bench.layers import Network, Tensor


@dataclass(frozen=True)
class Published:
    """An ONNX file on the Hugging Face Hub, used as it is."""

    repository: str
    filename: str


@dataclass(frozen=True)
class Packaged:
    """An ONNX file inside its maker's wheel."""

    requirement: str
    member: str


@dataclass(frozen=True)
class ExportedTask:
    """A PyTorch model; `name` is a function of the script."""

    name: str
    script: str = "export_tasks.py"


@dataclass(frozen=True)
class Exported:
    """A PyTorch model; `library` names a loader in export.py."""

    library: str
    name: str
    batch: int = 1


@dataclass(frozen=True)
class Built:
    """A function of networks.py."""

    build: Callable[[Network], Tensor]


@dataclass(frozen=True)
class Model:
    name: str
    source: Published | Packaged | Exported | ExportedTask | Built | Path
    timed_at: Sizes = field(default_factory=dict)
    # Checked besides the timed sizes; if there are none, twice the timed sizes are.
    checked_at: tuple[Sizes, ...] = ()
    # Makes the inputs, from sizes with names of its own, where the signature is not enough.
    inputs: Callable[[Sizes], Feed] | None = None
    # Puts outputs whose order depends on rounding into one that does not.
    arrange: Callable[[Sequence[Array]], Sequence[Array]] = list

    def feed(self, signature: Signature, sizes: Sizes) -> Feed:
        return self.inputs(sizes) if self.inputs else _samples.generate(signature, sizes)

    def cases(self, signature: Signature) -> list[Sizes]:
        """The sizes to check at."""
        timed = self.timed_at if self.inputs else _samples.choose_sizes(signature, self.timed_at)
        cases = list(self.checked_at) or [{name: 2 * size for name, size in timed.items()}]
        return cases if timed in cases else [*cases, timed]


_SET = (
    Model("resnet18", Exported("timm", "timm/resnet18.a1_in1k")),
    Model("resnet50", Exported("timm", "timm/resnet50.a1_in1k")),
    Model("vit-b16", Exported("transformers", "google/vit-base-patch16-224")),
    Model(
        "minilm",
        Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        timed_at={"batch_size": 1, "sequence_length": 128},
        checked_at=tuple(
            {"batch_size": batch, "sequence_length": length}
            for batch in (1, 3)
            for length in (7, 128, 200)
        ),
    ),
    Model("mobilenet-v2", Exported("torchvision", "mobilenet_v2")),
    Model("mobilenet-v3-large", Exported("torchvision", "mobilenet_v3_large")),
    Model("efficientnet-b0", Exported("torchvision", "efficientnet_b0")),
    Model("squeezenet1.1", Exported("torchvision", "squeezenet1_1")),
    Model("shufflenet-v2", Exported("torchvision", "shufflenet_v2_x1_0")),
)
MODELS = {model.name: model for model in _SET}


def _sized(
    name: str,
    source: Published | Packaged | ExportedTask,
    inputs: Callable[[Sizes], Feed],
    **sizes: tuple[int, ...],
) -> Model:
    """It is timed at the first of each size, and checked at all."""
    cases = [dict(zip(sizes, values, strict=True)) for values in zip(*sizes.values(), strict=True)]
    return Model(name, source, cases[0], tuple(cases), inputs)


def _whisper(part: str) -> Published:
    return Published("Xenova/whisper-tiny", f"onnx/{part}.onnx")


def _silero(suffix: str) -> Packaged:
    return Packaged("silero-vad==6.3", f"silero_vad/data/silero_vad{suffix}.onnx")


def _rapidocr(name: str, file: str, **sizes: tuple[int, ...]) -> Model:
    source = Packaged("rapidocr==3.10.0", f"rapidocr/models/{file}.onnx")
    return _sized(name, source, feeds.text_images, **sizes)


_PIPER = Published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
_MAGIKA = Packaged("magika==1.0.3", "magika/models/standard_v3_3/model.onnx")
_SECOND_SET = (
    _sized("whisper-encoder", _whisper("encoder_model"), feeds.whisper_encoder, batch=(1, 2)),
    _sized(
        "whisper-decoder",
        _whisper("decoder_model_merged"),
        feeds.whisper_decoder,
        batch=(1, 2, 1),
        length=(1, 1, 4),
        past=(32, 5, 0),
    ),
    _sized(
        "distilgpt2",
        ExportedTask("distilgpt2"),
        feeds.distilgpt2,
        batch=(1, 2, 1),
        length=(1, 7, 16),
        past=(64, 3, 0),
    ),
    _sized(
        "detr",
        ExportedTask("detr"),
        feeds.photos,
        batch=(1, 2),
        height=(480, 250),
        width=(640, 333),
    ),
    replace(
        _sized(
            "ssdlite",
            ExportedTask("ssdlite"),
            feeds.photos,
            batch=(1, 1),
            height=(480, 250),
            width=(640, 333),
        ),
        arrange=accuracy.by_label_and_place,
    ),
    _sized("piper", _PIPER, feeds.piper, phonemes=(62, 28)),
    _sized("silero", _silero(""), feeds.silero, batch=(1, 3), rate=(16000, 8000)),
    _sized("silero-16k", _silero("_16k_op15"), feeds.silero, batch=(1, 3), rate=(16000, 16000)),
    _sized("silero-sequence", _silero("_16k_sequence"), feeds.silero_sequence, chunks=(100, 7)),
    _sized("magika", _MAGIKA, feeds.magika, batch=(1, 5)),
    _rapidocr("ocr-detect", "PP-OCRv6_det_small", batch=(1, 2), height=(480, 96), width=(640, 224)),
    _rapidocr(
        "ocr-orient",
        "ch_ppocr_mobile_v2.0_cls_mobile",
        batch=(1, 6),
        height=(48, 48),
        width=(192, 100),
    ),
    _rapidocr("ocr-read", "PP-OCRv6_rec_small", batch=(1, 3), height=(48, 48), width=(320, 530)),
)
_THIRD_SET = tuple(
    Model(build.__name__.replace("_", "-"), Built(build))
    for build in (
        networks.unet_2d,
        networks.unet_3d,
        networks.diffusion,
        networks.style_transfer,
        networks.speech_encoder,
        networks.vocoder,
        networks.resnext,
        networks.regnet,
        networks.lstm_tagger,
        networks.gru_denoiser,
    )
)
# With their trained weights, which are hard to quantize.
MOBILE_SET = tuple(
    Model(name, Exported("timm", f"timm/{name}"))
    for name in (
        "mobilenetv2_100.ra_in1k",
        "mobilenetv3_small_100.lamb_in1k",
        "mobilenetv3_large_100.ra_in1k",
        "efficientnet_b0.ra_in1k",
    )
)
EDGE_SET = tuple(
    Model(name.replace("_", "-"), ExportedTask(name, "export_edge.py"))
    for name in ("yolo", "lstm_keywords", "deeplab", "unet", "small_vit")
)
SENTIMENT = Model("sentiment", ExportedTask("sentiment", "export_edge.py"))
PIPER, SILERO = (
    Model(name, source) for name, source in (("piper", _PIPER), ("silero", _silero("")))
)
_ALL = (*_SET, *_SECOND_SET, *_THIRD_SET, *MOBILE_SET, *EDGE_SET)
_NAMED = {
    **{model.name: (model,) for model in _ALL},
    "first": _SET,
    "second": _SECOND_SET,
    "third": _THIRD_SET,
}


def at_batch(model: Model, batch: int) -> Model:
    if isinstance(model.source, Exported) and batch != 1:
        return Model(f"{model.name}-batch{batch}", replace(model.source, batch=batch))
    return model


def parse_models(text: str) -> list[Model]:
    """Reads the value of --models."""
    models: list[Model] = []
    for name in text.split(","):
        if name in _NAMED:
            models += _NAMED[name]
        elif Path(name).is_file():
            models.append(Model(Path(name).stem, Path(name).absolute()))
        else:
            raise argparse.ArgumentTypeError(
                f"{name!r} is neither a file nor one of {', '.join(_NAMED)}"
            )
    return models
