"""The digits 0 to 9 drawn in text, 8 by 8 pixels each. They are not from the data set."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MODEL = Path(__file__).with_name("digits.onnx")
INK = {".": 0.0, "+": 0.5, "#": 1.0}

# Two rows of five.
SHEET = """\
...##... ...+#... ..###... ..###+.. ....#...
..####.. ...##... .+#+##.. .+#.+#.. ...#+...
.+#..#+. ..+##... ....+#.. ....##.. ..##....
.+#..#+. ..###... ....##.. ...##... ..#+.#+.
.+#..#+. ...##... ...##... ....##.. .##.+#+.
.+#..#+. ...##... ..+#+... .....#+. .######.
..####.. ...##... ..##+++. .+#.+#+. ....##..
...##... ...##+.. ..#####. ..####.. ....#+..

..#####. ...##... ..#####. ..+##+.. ..+##+..
.+#+.... ..##.... ..+++#+. ..#..#.. .+#.+#..
.+#..... ..#+.... ....+#.. ..#++#.. .+#.+#+.
.+####.. .+#..... ..+###+. ...##... ..####+.
....+#+. .+####.. ..+##+.. ..####.. .....#+.
.....#+. .+#+.+#. ...#+... .+#..#+. .....#+.
..#++#.. ..#+.+#. ..+#.... .+#..#+. ..+.+#+.
..###+.. ...###+. ..#+.... ..####.. ..###+.."""


def images() -> NDArray[np.float32]:
    """The model's input: image i shows the digit i."""
    drawings = [
        drawing
        for band in SHEET.split("\n\n")
        for drawing in zip(*(line.split() for line in band.splitlines()), strict=True)
    ]
    pixels = [[[INK[mark] for mark in row] for row in drawing] for drawing in drawings]
    return np.array(pixels, np.float32)[:, None]
