"""The benchmark set: where each model comes from and the sizes at which it runs."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# Values for a model's symbolic dimensions, by name.
Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Published:
    """An ONNX file on the Hugging Face Hub, used as it is."""

    repository: str
    filename: str


@dataclass(frozen=True)
class Exported:
    """A PyTorch model; `library` names a loader in export.py."""

    library: str
    name: str
    batch: int = 1


@dataclass(frozen=True)
class Model:
    name: str
    source: Published | Exported | Path
    timed_at: Sizes = field(default_factory=dict)
    # Checked besides the timed sizes; if there are none, twice the timed sizes are.
    checked_at: tuple[Sizes, ...] = ()

    def cases(self, timed: Sizes) -> list[Sizes]:
        """The sizes to check at. `timed` has every symbolic dimension."""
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


def parse_models(text: str) -> list[Model]:
    """Reads the value of --models."""
    models = []
    for name in text.split(","):
        if name in MODELS:
            models.append(MODELS[name])
        elif Path(name).is_file():
            models.append(Model(Path(name).stem, Path(name).absolute()))
        else:
            raise argparse.ArgumentTypeError(
                f"{name!r} is neither a file nor one of {', '.join(MODELS)}"
            )
    return models
