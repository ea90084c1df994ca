"""Exports the kinds of model that people put on NPUs. Runs in the export environment, on its own.

But for the sentiment model, the weights are seeded, and fitted to behave like trained ones.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

SIDE = 160
CLASSES, BINS, MOST_DETECTIONS = 8, 16, 20
LEAST_SCORE, MOST_OVERLAP = 0.25, 0.45
TOKENS = 32


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, gate: Any = nn.SiLU) -> Any:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), gate())


class Stage(nn.Module):  # type: ignore[misc]
    """Half of the channels pass a residual block, and all that came about is merged."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.split, self.merge = _layer(inputs, outputs, 1), _layer(3 * half, outputs, 1)
        self.block = nn.Sequential(_layer(half, half), _layer(half, half))

    def forward(self, x: Any) -> Any:
        kept, passed = self.split(x).chunk(2, 1)
        return self.merge(torch.cat([kept, passed, passed + self.block(passed)], 1))


class Detector(nn.Module):  # type: ignore[misc]
    """In the manner of YOLOv8: no anchors, and each side of a box is the mean of a distribution."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _layer(3, 16, stride=2),
            _layer(16, 32, stride=2),
            _layer(32, 64, stride=2),
            Stage(64, 64),
        )
        self.coarse = nn.Sequential(_layer(64, 128, stride=2), Stage(128, 128))
        self.pooled, self.neck = _layer(3 * 128, 128, 1), Stage(64 + 128, 64)
        self.sides, self.scores = (
            nn.ModuleList(nn.Sequential(_layer(x, 64), nn.Conv2d(64, count, 1)) for x in (64, 128))
            for count in (4 * BINS, CLASSES)
        )
        for head in self.scores:
            head[-1].weight.data *= 4
            head[-1].bias.data -= 5.5

    def candidates(self, image: Any) -> Any:
        fine = self.fine(image)
        pools = [self.coarse(fine)]
        for _ in range(2):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        fine = self.neck(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), fine], 1))
        sides, scores = (
            torch.cat(
                [head(x).flatten(2) for head, x in zip(heads, (fine, coarse), strict=True)], 2
            )
            for heads in (self.sides, self.scores)
        )
        cells = [torch.arange(SIDE // stride) + 0.5 for stride in (8, 16)]
        centres = torch.cat([torch.cartesian_prod(x, x) for x in cells]).T
        strides = torch.cat([torch.full([len(x) ** 2], SIDE / len(x)) for x in cells])
        shares = sides[0].unflatten(0, (4, BINS)).softmax(1)
        before, after = (shares * torch.arange(BINS)[:, None]).sum(1).chunk(2)
        return (torch.cat([centres - before, centres + after]) * strides).T, scores[0].sigmoid().T

    def forward(self, image: Any) -> Any:
        boxes, scores = self.candidates(image)
        best, labels = scores.max(1)
        is_found = best > LEAST_SCORE
        boxes, best, labels = boxes[is_found], best[is_found], labels[is_found]
        taken = torchvision.ops.nms(boxes, best, MOST_OVERLAP)[:MOST_DETECTIONS]
        return boxes[taken], best[taken], labels[taken]


class KeywordSpotter(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.words = nn.LSTM(10, 64, batch_first=True), nn.Linear(64, 12)

    def forward(self, frames: Any) -> Any:
        return self.words(self.cell(frames)[0][:, -1])


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> Any:
            return nn.Sequential(*(_layer(x, outputs, gate=nn.ReLU) for x in (inputs, outputs)))

        self.down = nn.ModuleList(block(*pair) for pair in ((3, 16), (16, 32), (32, 64)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * x, x, 2, 2) for x in (32, 16))
        self.merge = nn.ModuleList(block(2 * x, x) for x in (32, 16))
        self.classes = nn.Conv2d(16, 3, 1)

    def forward(self, image: Any) -> Any:
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.classes(x)


class Field(nn.Module):  # type: ignore[misc]
    """One entry of a model's dictionary of results."""

    def __init__(self, model: Any, key: str) -> None:
        super().__init__()
        self.model, self.key = model, key

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs)[self.key]


def _pictures(count: int) -> Any:
    """With structure at several scales, as photos have."""
    coarse = [torch.randn(count, 3, side, side) for side in (2, 5, 20, 80)]
    return sum(nn.functional.interpolate(x, SIDE, mode="bilinear") for x in coarse) * 0.7


def _fit_batch_norms(model: Any, run: Callable[[Any], Any]) -> None:
    model.eval()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            # With these, errors grow from layer to layer no faster than in a trained network.
            layer.weight.data, layer.bias.data = 0.5 + 0.3 * torch.rand(2, layer.num_features)
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        run(_pictures(16))


def _export(model: Any, inputs: dict[str, Any], outputs: list[str], path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=17,
        dynamo=False,
    )


def _export_for_pictures(model: Any, outputs: list[str], path: Path) -> None:
    _fit_batch_norms(model, getattr(model, "candidates", model))
    _export(model, {"image": _pictures(1)}, outputs, path)


def yolo(path: Path) -> None:
    _export_for_pictures(Detector(), ["boxes", "scores", "labels"], path)


def lstm_keywords(path: Path) -> None:
    _export(KeywordSpotter(), {"frames": torch.randn(1, 49, 10)}, ["words"], path)


def deeplab(path: Path) -> None:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    _export_for_pictures(Field(model, "out"), ["classes"], path)


def unet(path: Path) -> None:
    _export_for_pictures(UNet(), ["classes"], path)


def small_vit(path: Path) -> None:
    import timm

    model = timm.create_model("vit_tiny_patch16_224", img_size=SIDE, depth=6, num_classes=100)
    _export_for_pictures(model, ["logits"], path)


def sentiment(path: Path) -> None:
    import transformers

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    ids, mask = torch.ones(2, 1, TOKENS, dtype=torch.int64)
    mask[:, -1] = 0  # Else the trace leaves the mask out.
    _export(Field(model, "logits"), {"input_ids": ids, "attention_mask": mask}, ["logits"], path)


EXPORTS = {x.__name__: x for x in (yolo, lstm_keywords, deeplab, unet, small_vit, sentiment)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=EXPORTS)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The fitted statistics' rounding depends on it.
    EXPORTS[args.name](args.output)


if __name__ == "__main__":
    main()
