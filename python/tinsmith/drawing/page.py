"""Writes a scene as one page. Its script gets the scene as JSON, and shows all of it as text."""

import base64
import hashlib
import json
from html import escape
from importlib import resources
from typing import Any

from tinsmith.drawing.layout import Point, lay_out
from tinsmith.drawing.scene import Box, Row, Scene, Sheet, sheets_under

# In pixels, as page.css sets the text in a box.
_CHARACTER, _LINE, _PADDING = 6.7, 15, 8
_MOST_COLUMNS = 44
_MOST_MEMBERS = 8


def render(scene: Scene) -> bytes:
    files = resources.files("tinsmith.drawing")
    style, script, body = (
        files.joinpath(f"page.{x}").read_text("utf-8") for x in ("css", "js", "html")
    )
    # Without "<", no text can end the element or start a comment.
    data = json.dumps(_Encoder(scene).encode(), separators=(",", ":")).replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(scene.title)}</title>\n<style>{style}</style>\n{body}"
        f'<script type="application/json" id="scene">{data}</script>\n'
        f"<script>{script}</script>\n</html>\n"
    ).encode()


def _shortened(text: str, columns: int = _MOST_COLUMNS) -> str:
    """The end of a name says most."""
    return text if len(text) <= columns else "…" + text[1 - columns :]


def _start_of(text: str, columns: int = _MOST_COLUMNS) -> str:
    return text if len(text) <= columns else text[: columns - 1] + "…"


def _lines(box: Box) -> list[tuple[str, str, str]]:
    """What a box shows: each line's style, and the texts at its left and its right."""
    short_type = _start_of(box.type.replace("float", "f", 1).replace(", ", ","))
    if box.kind == "port":
        lines = [("title", _shortened(box.name, _MOST_COLUMNS - len(box.title)), box.title)]
    else:
        lines = [("title", _start_of(box.title), box.device)]
    if box.kind == "node" and box.name:
        lines.append(("name", _shortened(box.name), ""))
    members = box.members
    if len(members) > _MOST_MEMBERS:
        members = [
            *members[: _MOST_MEMBERS - 1],
            (f"and {len(members) - _MOST_MEMBERS + 1} more", ""),
        ]
    for op, node in members:
        name = _shortened(node, _MOST_COLUMNS - len(op) - 2)
        lines.append(("member", op or name, name if op else ""))
    time = f"{box.time['ms']:.3f} ms" if box.time and box.kind == "kernel" else ""
    if short_type or time:
        lines.append(("type", short_type, time))
    if box.bodies:
        lines.append(("open", "double-click to open", ""))
    return lines


def _size(lines: list[tuple[str, str, str]]) -> Point:
    columns = max(len(left) + len(right) + 2 * bool(right) for _, left, right in lines)
    return round(columns * _CHARACTER) + 2 * _PADDING + 4, len(lines) * _LINE + _PADDING


class _Encoder:
    """Boxes and sheets refer to each other by their positions in the page's two lists."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._sheets = {sheet: i for i, sheet in enumerate(sheets_under(scene.views))}
        boxes = (box for sheet in self._sheets for box in sheet.boxes)
        self._boxes = {box: i for i, box in enumerate(boxes)}

    def encode(self) -> dict[str, Any]:
        boxes: list[dict[str, Any]] = []
        sheets = [self._sheet(sheet, boxes) for sheet in self._sheets]
        return {
            "title": self._scene.title,
            "views": [self._sheets[view] for view in self._scene.views],
            "summary": self._sections(self._scene.summary),
            "line": _LINE,
            "padding": _PADDING,
            "sheets": sheets,
            "boxes": boxes,
        }

    def _sheet(self, sheet: Sheet, boxes: list[dict[str, Any]]) -> dict[str, Any]:
        lines = {box: _lines(box) for box in sheet.boxes}
        sizes = {box: _size(lines[box]) for box in sheet.boxes}
        layout = lay_out(sheet, sizes)
        for box in sheet.boxes:
            (x, y), (width, height) = layout.centres[box], sizes[box]
            place = {"x": x - width // 2, "y": y - height // 2, "width": width, "height": height}
            boxes.append(
                {"sheet": self._sheets[sheet], "lines": lines[box], **place, **self._box(box)}
            )
        edges = [
            [self._boxes[source], self._boxes[user], text, layout.routes.get((source, user))]
            for (source, user), text in sheet.edges.items()
        ]
        width, height = layout.size
        return {
            "title": sheet.title,
            "width": width,
            "height": height,
            "isSequence": sheet.is_sequence,
            "edges": edges,
        }

    def _box(self, box: Box) -> dict[str, Any]:
        fields = {
            "kind": box.kind,
            "title": box.title,
            "name": box.name,
            "type": box.type,
            "device": box.device,
            "share": box.time and box.time["share"],
            "problem": box.problem,
            "isFree": box.is_free and not box.problem,
            "kernels": [self._boxes[kernel] for kernel in box.kernels],
            "bodies": [self._sheets[body] for body in box.bodies],
            "details": self._sections(box.details),
        }
        return {key: value for key, value in fields.items() if value}

    def _sections(self, sections: dict[str, list[Row]]) -> list[Any]:
        return [[heading, list(map(self._row, rows))] for heading, rows in sections.items() if rows]

    def _row(self, row: Row) -> list[Any]:
        if isinstance(row.link, Box):
            return [row.key, row.value, {"box": self._boxes[row.link]}]
        if isinstance(row.link, Sheet):
            return [row.key, row.value, {"sheet": self._sheets[row.link]}]
        return [row.key, row.value]
