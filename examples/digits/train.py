"""Trains digits.onnx, a small CNN, on scikit-learn's copy of the UCI handwritten digits."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

EPOCHS = 40
BATCH = 64
# The data set's pixels count the inked dots in a 4x4 block.
FULL_INK = 16


def make_model() -> Any:
    def block(inputs: int, outputs: int) -> list[Any]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *block(1, 16),
        *block(16, 32),
        nn.MaxPool2d(2),
        *block(32, 32),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(32 * 4 * 4, 10),
    )


def distort(images: Any) -> Any:
    """Shifts, scales and shears each image a little, as another writer might."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(images), 2, 3)
    grid = nn.functional.affine_grid(transforms, images.shape, align_corners=False)
    return nn.functional.grid_sample(images, grid, align_corners=False)


def train(model: Any, images: Any, labels: Any) -> None:
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(distort(images[batch])), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save-data", metavar="FILE.npz", help="write the two parts, and stop")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The order of sums, and so the weights, depend on it.
    digits = load_digits()
    images = (digits.images[:, None] / FULL_INK).astype("float32")
    split = train_test_split(
        images, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    if args.save_data:
        np.savez(args.save_data, train=split[0], test=split[1], test_labels=split[3])
        return
    train_images, test_images, train_labels, test_labels = map(torch.from_numpy, split)

    model = make_model()
    train(model, train_images, train_labels)
    correct = int((model(test_images).argmax(1) == test_labels).sum())
    print(f"Held-out accuracy: {correct} of {len(test_labels)}")

    torch.onnx.export(
        model.append(nn.Softmax(1)).eval(),
        (test_images[:1],),
        Path(__file__).with_name("digits.onnx"),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,  # Leaves the batch norms for the compiler to fold.
        dynamo=False,
    )


if __name__ == "__main__":
    main()
