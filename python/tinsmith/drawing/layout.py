"""Places a sheet's boxes and edges, with Graphviz's dot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tinsmith.drawing.scene import Box, Sheet

Edge = tuple[Box, Box]
Point = tuple[int, int]

# An edge that passes more rows is not routed. A mask that every layer reads would else run beside
# the whole graph once for each layer, and dot's time grows with the rows that edges pass.
_MOST_ROWS_PASSED = 70
_POINTS_PER_INCH = 72
_SETTINGS = (
    'ranksep=0.36; nodesep=0.3; nslimit=4; mclimit=0.5; node [shape=box, fixedsize=true, label=""];'
)


class Layout(NamedTuple):
    """In pixels from the top left."""

    size: Point
    centres: dict[Box, Point]
    #: The control points of each routed edge's Bézier curves.
    routes: dict[Edge, list[Point]]


def lay_out(sheet: Sheet, sizes: Mapping[Box, Point]) -> Layout:
    # It loads large libraries, which no other command needs.
    import pygraphviz

    number = {box: position for position, box in enumerate(sheet.boxes)}
    rows = _rows(sheet)
    lines = [
        f"{number[box]} [width={width / _POINTS_PER_INCH}, height={height / _POINTS_PER_INCH}];"
        for box, (width, height) in ((box, sizes[box]) for box in sheet.boxes)
    ]
    lines += [
        f"{number[source]} -> {number[user]};"
        for source, user in sheet.edges
        if rows[user] - rows[source] <= _MOST_ROWS_PASSED
    ]
    source = "\n".join(["digraph {", _SETTINGS, "edge [arrowhead=none];", *lines, "}"])
    plain = pygraphviz.AGraph(string=source).draw(format="plain", prog="dot")
    return _read(plain.decode().replace("\\\n", ""), sheet.boxes)


def _rows(sheet: Sheet) -> dict[Box, int]:
    """About where dot will put each box: just above its first user."""
    users = defaultdict(list)
    for source, user in sheet.edges:
        users[source].append(user)
    rows = dict.fromkeys(sheet.boxes, 0)
    for box in sheet.boxes:
        for user in users[box]:
            rows[user] = max(rows[user], rows[box] + 1)
    for box in reversed(sheet.boxes):
        rows[box] = min((rows[user] - 1 for user in users[box]), default=rows[box])
    return rows


def _read(plain: str, boxes: Sequence[Box]) -> Layout:
    """Graphviz's format `plain` has inches, from the bottom left."""
    header, *records = map(str.split, plain.splitlines())
    width, height = (round(float(text) * _POINTS_PER_INCH) for text in header[2:4])

    def point(x: str, y: str) -> Point:
        return round(float(x) * _POINTS_PER_INCH), height - round(float(y) * _POINTS_PER_INCH)

    layout = Layout((width, height), {}, {})
    for kind, *fields in records:
        if kind == "node":
            layout.centres[boxes[int(fields[0])]] = point(*fields[1:3])
        elif kind == "edge":
            source, user, count = map(int, fields[:3])
            numbers = fields[3 : 3 + 2 * count]
            layout.routes[boxes[source], boxes[user]] = list(
                map(point, numbers[::2], numbers[1::2])
            )
    return layout
