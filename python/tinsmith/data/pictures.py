"""Pictures as calibration data."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tinsmith._arrays import Array
from tinsmith.data.picture_files import Decoder
from tinsmith.errors import Error

SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm"}
    | {".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
    # Pillow needs a plug-in for these, and an error is better than leaving them out.
    | {".dcm", ".exr", ".hdr", ".heic", ".heif", ".jxl"}
)


@dataclass(frozen=True)
class Pictures:
    """A folder of pictures, and how the model wants them.

    Each is scaled until it covers `resize`, by default `size`, and its centre is cut to `size`, by
    default the model's own. A size is one side, or the height and the width. A channel then becomes
    `(value - mean) / std`, where white has the value `white`; `mean` and `std` are in the model's
    `channel_order`. A model that takes uint8 gets the pixels as they are. `full_scale` is the
    stored value of white in files of more than 8 bits, such as 4095 for 12 bits in a 16-bit PNG.
    """

    folder: str | os.PathLike[str]
    _: KW_ONLY
    size: int | Sequence[int] | None = None
    resize: int | Sequence[int] | None = None
    mean: float | Sequence[float] = 0
    std: float | Sequence[float] = 1
    white: float = 1
    channel_order: str = "rgb"
    full_scale: float | None = None

    def reader(
        self, shape: Sequence[int | str], dtype: np.dtype[Any], files: Sequence[Path] = ()
    ) -> PictureReader:
        """For an input of this shape, with the channels first or last, and for these files."""
        return PictureReader(self, shape, dtype, files)


class PictureReader:
    def __init__(
        self,
        options: Pictures,
        shape: Sequence[int | str],
        dtype: np.dtype[Any],
        files: Sequence[Path],
    ) -> None:
        if options.full_scale is not None and not 0 < options.full_scale < math.inf:
            raise Error(f"the full scale must be positive, but is {options.full_scale}")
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
        self._decoder = Decoder(self._channels == 1, options.full_scale, files)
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
        """The file's first picture."""
        return next(self.read_all(path))

    def read_all(self, path: Path) -> Iterator[Array]:
        return map(self._convert, self._decoder.frames(path))

    def _convert(self, frame: Array) -> Array:
        pixels = self._resize(self._centre(frame))
        pixels = np.broadcast_to(pixels, (*self._size, self._channels))
        pixels = pixels[..., :: -1 if self._is_bgr else 1]
        if self._dtype.kind == "f":
            pixels = (pixels * np.float32(self._white / 255) - self._mean) / self._std
        else:
            pixels = np.rint(pixels).clip(0, 255)
        return (pixels if self._channels_last else pixels.transpose(2, 0, 1)).astype(self._dtype)

    def _centre(self, frame: Array) -> Array:
        """In whole pixels, which is how a tin_pixels is cropped."""
        sides = np.array(frame.shape[:2])
        kept = (
            np.rint(np.divide(self._size, np.max(self._cover / sides))).astype(int).clip(1, sides)
        )
        top, left = (sides - kept) // 2
        return frame[top : top + kept[0], left : left + kept[1]]

    def _resize(self, frame: Array) -> Array:
        """With the filter of tin_tensor_set_pixels, and like it in floats."""
        planes = [Image.fromarray(plane).convert("F") for plane in np.moveaxis(frame, 2, 0)]
        resized = (plane.resize(self._size[::-1], Image.Resampling.BILINEAR) for plane in planes)
        return np.dstack([np.asarray(plane) for plane in resized])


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
