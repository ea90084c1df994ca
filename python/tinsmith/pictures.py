"""Pictures as calibration data."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tinsmith._arrays import Array
from tinsmith.errors import Error

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)


@dataclass(frozen=True)
class Pictures:
    """A folder of pictures, and how the model wants them.

    Each is scaled until it covers `resize`, by default `size`, and its centre is cut to `size`, by
    default the model's own. A size is one side, or the height and the width. A channel then becomes
    `(value - mean) / std`, where white has the value `white`; `mean` and `std` are in the model's
    `channel_order`. A model that takes uint8 gets the pixels as they are.
    """

    folder: str | os.PathLike[str]
    _: KW_ONLY
    size: int | Sequence[int] | None = None
    resize: int | Sequence[int] | None = None
    mean: float | Sequence[float] = 0
    std: float | Sequence[float] = 1
    white: float = 1
    channel_order: str = "rgb"

    def reader(self, shape: Sequence[int | str], dtype: np.dtype[Any]) -> PictureReader:
        """For an input of this shape, with the channels first or last."""
        return PictureReader(self, shape, dtype)


class PictureReader:
    def __init__(self, options: Pictures, shape: Sequence[int | str], dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._white = options.white
        self._is_bgr = options.channel_order.lower() == "bgr"
        if options.channel_order.lower() not in ("rgb", "bgr"):
            raise Error(f"the channel order is rgb or bgr, not {options.channel_order!r}")
        if len(shape) not in (3, 4) or not (dtype.kind == "f" or dtype == np.uint8):
            raise Error(
                f"{options.folder}: holds pictures, but the model takes {dtype} {list(shape)}; "
                "give it .npy or .npz files"
            )
        self._channels_last = shape[-1] in (1, 3) and shape[-3] not in (1, 3)
        *sides, channels = shape[-3:] if self._channels_last else (*shape[-2:], shape[-3])
        self._channels = 1 if channels == 1 else 3
        fixed = [side for side in sides if isinstance(side, int)]
        if options.size is None and len(fixed) < 2:
            raise Error("the model takes pictures of any size; choose one with --size")
        self._size = _sides("size", fixed if options.size is None else options.size)
        self._cover = self._size if options.resize is None else _sides("resize", options.resize)
        if any(cover < side for cover, side in zip(self._cover, self._size, strict=True)):
            raise Error(f"pictures cannot be resized to {self._cover} and cut to {self._size}")
        self._mean = self._by_channel("mean", options.mean)
        self._std = self._by_channel("std", options.std)
        if not (self._std > 0).all() or not 0 < self._white < math.inf:
            raise Error("the std and the value of white must be positive")
        if (self._mean > self._white).any():
            raise Error(
                f"the mean {_spell(self._mean)} is above white, which is {self._white:g}; "
                "for values from 0 to 255, add --white 255"
            )
        if dtype.kind != "f" and (self._mean.any() or (self._std != 1).any()):
            raise Error("the model takes uint8 pixels, so leave out the mean and the std")

    def _by_channel(self, name: str, values: float | Sequence[float]) -> Array:
        array = np.array(values, np.float32).ravel()
        if array.size not in (1, self._channels) or not np.isfinite(array).all():
            raise Error(f"the {name} must be one number, or one for each of the model's channels")
        return array

    def __str__(self) -> str:
        order = "grey" if self._channels == 1 else "BGR" if self._is_bgr else "RGB"
        form = f"{self._size[0]}x{self._size[1]} {order}"
        if self._dtype.kind != "f":
            return form
        return f"{form}, 0 to {self._white:g}, mean {_spell(self._mean)}, std {_spell(self._std)}"

    def read(self, path: Path) -> Array:
        try:
            with Image.open(path) as file:
                picture = _with_bytes(ImageOps.exif_transpose(file))
                picture = self._crop(picture.convert("L" if self._channels == 1 else "RGB"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise Error(f"{path}: cannot read the picture ({error}); remove or mend it") from None
        pixels = np.atleast_3d(np.asarray(picture))[..., :: -1 if self._is_bgr else 1]
        if self._dtype.kind == "f":
            pixels = (pixels * np.float32(self._white / 255) - self._mean) / self._std
        return (pixels if self._channels_last else pixels.transpose(2, 0, 1)).astype(self._dtype)

    def _crop(self, picture: Image.Image) -> Image.Image:
        height, width = self._size
        zoom = max(self._cover[0] / picture.height, self._cover[1] / picture.width)
        across, down = min(width / zoom, picture.width), min(height / zoom, picture.height)
        left, top = (picture.width - across) / 2, (picture.height - down) / 2
        box = (left, top, left + across, top + down)
        return picture.resize((width, height), Image.Resampling.BILINEAR, box)


def _with_bytes(picture: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit grey instead of scaling it, and warn of a palette with alpha."""
    if picture.mode.startswith("I"):
        return Image.fromarray(np.rint(np.asarray(picture) / 257).clip(0, 255).astype(np.uint8))
    if picture.mode == "F":
        raise ValueError("its values are floats, which have no fixed white")
    return picture.convert("RGBA") if picture.mode == "P" else picture


def _sides(name: str, size: int | Sequence[int]) -> tuple[int, int]:
    sides = np.array(size).ravel()
    if (
        sides.size not in (1, 2)
        or sides.dtype.kind != "i"
        or sides.min() < 1
        or sides.max() > 2**14
    ):
        raise Error(f"the {name} is one side, or a height and a width, up to 16384; not {size!r}")
    return int(sides[0]), int(sides[-1])


def _spell(values: Array) -> str:
    return ",".join(f"{value:g}" for value in values)
