"""Decodes picture files of any depth into planes whose white is 255."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL import TiffImagePlugin as Tiff

from tinsmith._arrays import Array
from tinsmith.errors import Error

_SUBFILE_TYPE, _IS_THUMBNAIL = 254, 1
_SIGNED, _WHITE_IS_ZERO = 2, 0
_WHITE_16 = 2**16 - 1


@dataclass(frozen=True)
class _Frame:
    #: `[height, width, 1 or 3]`
    values: Array
    #: The value of white that the file's type implies.
    white: float
    #: Of a type with more than 8 bits, which the data may not fill.
    is_deep: bool
    #: Pillow gives only the upper 8 bits of a colour.
    is_cut: bool = False

    def fills_its_type(self) -> bool:
        """Data that has two bits fewer stays below a quarter of white."""
        is_widened = self.white == _WHITE_16 and not self.is_cut and not (self.values % 257).any()
        return bool(self.values.max() > (0 if is_widened else self.white / 4))


class Decoder:
    """`others` come from the same source, so they show whether a dark picture is truly dark."""

    def __init__(self, is_grey: bool, full_scale: float | None, others: Sequence[Path]) -> None:
        self._is_grey = is_grey
        self._full_scale = full_scale
        self._others = others

    def frames(self, path: Path) -> Iterator[Array]:
        """Each is `[height, width, 1 or 3]`, turned as its camera says, and without alpha."""
        with _opened(path) as file:
            for picture in _pictures_in(file):
                frame = _decode(picture, self._is_grey)
                if frame.is_deep:
                    yield (frame.values * (255 / self._white_of(frame))).astype(np.float32)
                else:
                    yield frame.values

    def _white_of(self, frame: _Frame) -> float:
        low, high = float(frame.values.min()), float(frame.values.max())
        if not np.isfinite([low, high]).all():
            raise ValueError("it holds a NaN or an infinity")
        if self._full_scale is not None:
            if frame.is_cut and self._full_scale < frame.white:
                raise _UnknownWhiteError("only the upper 8 of its 16 bits a colour can be read")
            return self._full_scale
        is_black = low == high == 0
        is_known = is_black or frame.fills_its_type() or frame.white in self._filled_types
        if low < 0 or high > frame.white or not is_known:
            raise _UnknownWhiteError(
                f"its values run from {low:.10g} to {high:.10g}, but its type has white at "
                f"{frame.white:.10g}; give the value of white with --full-scale, such as 4095 for "
                "12 bits"
            )
        return frame.white

    @cached_property
    def _filled_types(self) -> set[float]:
        whites = set()
        for path in self._others:
            with _opened(path) as file:
                for picture in _pictures_in(file):
                    white = _deep_white(picture)
                    if white and white not in whites and _decode(picture).fills_its_type():
                        whites.add(white)
        return whites


class _UnknownWhiteError(Exception):
    pass


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as file:
            yield file
    except _UnknownWhiteError as error:
        raise Error(f"{path}: {error}, or give the samples as .npy files") from None
    except (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        raise Error(f"{path}: cannot read the picture ({error}); remove or mend it") from None


def _pictures_in(file: Image.Image) -> Iterator[Image.Image]:
    """The pages or frames. What follows the first in a camera's JPEG is a preview or a map."""
    pictures = [file] if file.format == "MPO" else ImageSequence.Iterator(file)
    for number, picture in enumerate(pictures):
        if number == 0 or not _tiff_tag(picture, _SUBFILE_TYPE, 0) & _IS_THUMBNAIL:
            yield picture


def _tiff_tag(picture: Image.Image, tag: int, otherwise: int) -> int:
    tags = picture.tag_v2 if isinstance(picture, Tiff.TiffImageFile) else {}
    return int(np.ravel(tags.get(tag, otherwise))[0])


def _deep_white(picture: Image.Image) -> float | None:
    """None for 8 bits. The picture must not be loaded yet, since that drops its decoder."""
    if picture.mode == "F":
        return 1
    if (bits := _tiff_tag(picture, Tiff.BITSPERSAMPLE, 0)) > 8:
        return float(2 ** (bits - (_tiff_tag(picture, Tiff.SAMPLEFORMAT, 1) == _SIGNED)) - 1)
    decoder = [tile[3] for tile in getattr(picture, "tile", [])]
    has_deep_colours = (picture.format == "PNG" and ";16" in str(decoder)) or (
        picture.format == "PPM" and decoder == [("RGB", _WHITE_16)]
    )
    return _WHITE_16 if has_deep_colours or picture.mode.startswith("I") else None


def _decode(picture: Image.Image, is_grey: bool = False) -> _Frame:
    white = _deep_white(picture)
    is_inverted = _tiff_tag(picture, Tiff.PHOTOMETRIC_INTERPRETATION, 1) == _WHITE_IS_ZERO
    picture = ImageOps.exif_transpose(picture)
    if white and picture.mode.startswith(("I", "F")):
        values = np.atleast_3d(np.asarray(picture))
        # Pillow takes 32 bits for signed, and inverts only 8.
        values = (values.view(np.uint32) if white == 2**32 - 1 else values).astype(np.float64)
        return _Frame(white - values if is_inverted else values, white, is_deep=True)
    # Pillow warns if a palette's alpha is dropped directly.
    picture = picture.convert("RGBA") if picture.mode == "P" else picture
    mode = "L" if is_grey or picture.mode == "L" else "RGB"
    values = np.atleast_3d(np.asarray(picture.convert(mode)))
    if white:
        return _Frame(values * (white / 255), white, is_deep=True, is_cut=True)
    return _Frame(values, 255, is_deep=False)
