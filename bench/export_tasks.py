"""Exports a decoder or a detector from PyTorch. Runs in the export environment, on its own."""

import argparse
from pathlib import Path
from typing import Any

import torch

# What is added to the logit of the class "background".
BACKGROUND_LEAD = 8


class Step(torch.nn.Module):  # type: ignore[misc]
    """A decoder that takes and gives its keys and values as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> Any:
        import transformers

        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def distilgpt2(output: Path) -> None:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    layers, heads, width = model.config.n_layer, model.config.n_head, model.config.n_embd
    caches = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    ids = torch.ones(2, 3, dtype=torch.int64)
    past = [torch.zeros(2, heads, 5, width // heads) for _ in caches]
    tokens = {0: "batch", 1: "length"}
    torch.onnx.export(
        Step(model).eval(),
        (ids, torch.ones(2, 8, dtype=torch.int64), ids.clone(), past),
        output,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{x}" for x in caches)],
        output_names=["logits", *(f"present.{x}" for x in caches)],
        dynamic_shapes=(
            tokens,
            {0: "batch", 1: "total"},
            tokens,
            [{0: "batch", 2: "past"} for _ in caches],
        ),
        dynamo=True,
        external_data=False,
    )


class Detections(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Any) -> Any:
        result = self.model(images)
        return result.logits, result.pred_boxes


def detr(output: Path) -> None:
    import transformers

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    _trace(Detections(model), (1, 3, 320, 416), ["logits", "boxes"], output)


def ssdlite(output: Path) -> None:
    """With seeded weights that behave like trained ones: few boxes pass the score's threshold."""
    import torchvision

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The fitted statistics' rounding depends on it.
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        model(torch.rand(8, 3, 320, 320))
        for head in model.head.classification_head.module_list:
            head[-1].bias.view(-1, 91)[:, 0] += BACKGROUND_LEAD
    _trace(model, (1, 3, 240, 320), ["boxes", "scores", "labels"], output, free_batch=False)


def _trace(
    model: Any, shape: tuple[int, ...], outputs: list[str], output: Path, free_batch: bool = True
) -> None:
    torch.onnx.export(
        model.eval(),
        (torch.rand(shape),),
        output,
        input_names=["images"],
        output_names=outputs,
        dynamic_axes={"images": {2: "height", 3: "width"} | ({0: "batch"} if free_batch else {})},
        opset_version=17,
        dynamo=False,
    )


EXPORTS = {export.__name__: export for export in (distilgpt2, detr, ssdlite)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=EXPORTS)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    EXPORTS[args.name](args.output)


if __name__ == "__main__":
    main()
