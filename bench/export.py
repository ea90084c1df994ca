"""Exports one image classifier from PyTorch. Runs in the export environment, on its own."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

IMAGE_SHAPE = (3, 224, 224)
OPSET = 17


def from_timm(name: str) -> Any:
    import timm

    return timm.create_model(f"hf_hub:{name}", pretrained=True)


def from_transformers(name: str) -> Any:
    import transformers

    return transformers.AutoModelForImageClassification.from_pretrained(name)


def from_torchvision(name: str) -> Any:
    """The architecture with seeded weights that behave like trained ones."""
    import torchvision

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The fitted statistics' rounding depends on it.
    model = torchvision.models.get_model(name, weights=None)
    # As initialised, biases are all zero and scales all one: the exporter would merge them,
    # and a compiler that dropped one would go unnoticed.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    fit_batch_norms(model)
    return model


def fit_batch_norms(model: Any) -> None:
    """Without real statistics the signal dies out, and the output ignores the input."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        model(torch.randn(8, *IMAGE_SHAPE))


LOADERS = {"timm": from_timm, "transformers": from_transformers, "torchvision": from_torchvision}


def half_precision_error(model: Any, images: Any) -> float:
    def logits(dtype: Any) -> Any:
        with torch.no_grad():
            result = model.to(dtype)(images.to(dtype))
        return getattr(result, "logits", result).double()

    exact = logits(torch.float32)
    return float((logits(torch.float16) - exact).norm() / exact.norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LOADERS)
    parser.add_argument("name")
    parser.add_argument("--batch", type=int, default=1)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--output", type=Path)
    task.add_argument("--half-error", type=Path, help="print the error in f16 on this .npy file")
    args = parser.parse_args()
    model = LOADERS[args.library](args.name).eval()
    if args.half_error:
        print(half_precision_error(model, torch.from_numpy(np.load(args.half_error))))
        return
    torch.onnx.export(
        model,
        (torch.zeros(args.batch, *IMAGE_SHAPE),),
        args.output,
        input_names=["input"],
        output_names=["logits"],
        opset_version=OPSET,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
