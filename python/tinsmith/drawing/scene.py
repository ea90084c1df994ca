"""What a page shows: sheets of boxes and edges, and the details of each box. All of it is text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tinsmith._core import Value
from tinsmith.errors import Error
from tinsmith.info import KernelTime

# A forest's attributes have millions of numbers.
_MOST_ITEMS = 16
_MOST_CHARACTERS = 400


class Row(NamedTuple):
    """A line of details. Its key may lead somewhere."""

    key: str
    value: str = ""
    link: Box | Sheet | None = None


@dataclass(eq=False)
class Box:
    kind: Literal["port", "node", "kernel"]
    title: str
    name: str = ""
    #: The type of its result.
    type: str = ""
    #: The ONNX nodes that it stands for.
    nodes: list[str] = field(default_factory=list)
    #: What a group holds: each op, and its node.
    members: list[tuple[str, str]] = field(default_factory=list)
    device: str = ""
    #: Of the kernel, or of the slowest kernel that has the node.
    time: KernelTime | None = None
    #: Why it does not run on the target.
    problem: str = ""
    #: Whether no kernel is left of it.
    is_free: bool = False
    #: The kernels that a node is in.
    kernels: list[Box] = field(default_factory=list)
    bodies: list[Sheet] = field(default_factory=list)
    details: dict[str, list[Row]] = field(default_factory=dict)

    def add(self, heading: str, *rows: Row) -> None:
        if rows:
            self.details.setdefault(heading, []).extend(rows)

    @property
    def label(self) -> str:
        return self.name or self.title


@dataclass(eq=False)
class Sheet:
    """A graph, a branch, a loop's body or a function. Each box comes after those that it reads."""

    title: str
    boxes: list[Box] = field(default_factory=list)
    #: By their ends, with the tensors that they carry.
    edges: dict[tuple[Box, Box], str] = field(default_factory=dict)
    #: Whether the edges only give an order.
    is_sequence: bool = False

    def connect(self, source: Box, user: Box, name: str, kind: str) -> None:
        """`name` is the tensor's, if it has one, and `kind` its type."""
        user.add("Reads", Row(name or source.label, kind, source))
        if (source, user) not in self.edges:
            source.add("Read by", Row(user.label, user.title if user.name else "", user))
        self.edges.setdefault((source, user), f"{name} {kind}".strip())


def sheets_under(roots: Iterable[Sheet]) -> Iterator[Sheet]:
    """Each once, and after a sheet that leads to it."""
    waiting, seen = list(roots), set()
    for sheet in waiting:
        if sheet not in seen:
            seen.add(sheet)
            yield sheet
            waiting += [body for box in sheet.boxes for body in box.bodies]


def boxes_under(roots: Iterable[Sheet]) -> list[Box]:
    return [box for sheet in sheets_under(roots) for box in sheet.boxes]


@dataclass(frozen=True)
class Scene:
    title: str
    #: The first is shown when the page opens.
    views: list[Sheet]
    #: The page's summary, by heading.
    summary: dict[str, list[Row]]


class Profile(NamedTuple):
    facts: Mapping[str, str]
    #: In the order of an artifact's kernels.
    kernels: Sequence[KernelTime]


def type_text(dtype: object, shape: Iterable[int | str]) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def type_of(value: Value) -> str:
    """Empty where it is not known."""
    try:
        return type_text(value.dtype.name, value.shape)
    except Error:
        return ""


def value_text(value: object) -> str:
    if isinstance(value, tuple):
        more = f", ... ({len(value)} in all)" if len(value) > _MOST_ITEMS else ""
        return f"[{', '.join(map(value_text, value[:_MOST_ITEMS]))}{more}]"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
