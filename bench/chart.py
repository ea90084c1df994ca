"""Draws each engine's speed, as a multiple of ONNX Runtime's, in an SVG file."""

from collections.abc import Iterator, Sequence
from html import escape

from bench.peers import ONNX_RUNTIME
from bench.results import TINSMITH, Result

COLOURS = ("#0b6bcb", "#8c959f", "#d4a72c", "#57ab5a")
LEFT, TOP, WIDTH, BAR, GAP = 150, 56, 520, 11, 12


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def _shapes(speeds: dict[str, dict[str, float]], engines: Sequence[str]) -> Iterator[str]:
    scale = WIDTH / max(speed for row in speeds.values() for speed in row.values())
    for place, (engine, colour) in enumerate(zip(engines, COLOURS, strict=False)):
        yield _bar(LEFT + 130 * place, 32, BAR, colour) + _text(LEFT + 130 * place + 16, 41, engine)
        for number, row in enumerate(speeds.values()):
            y = TOP + number * (BAR * len(engines) + GAP) + BAR * place
            if speed := row.get(engine):
                yield _bar(LEFT, y, speed * scale, colour)
                yield _text(LEFT + speed * scale + 4, y + BAR - 2, f"{speed:.2f}")
    for number, model in enumerate(speeds):
        yield _text(LEFT - 8, TOP + number * (BAR * len(engines) + GAP) + BAR, model, "end")


def draw(results: Sequence[Result], peers: Sequence[str]) -> str:
    """At the lowest number of threads."""
    timings = {result.model: result.timings[0] for result in results if result.timings}
    speeds = {
        model: {name: x.ratio(ONNX_RUNTIME.name) / x.ratio(name) for name in x.milliseconds}
        for model, x in timings.items()
    }
    engines, threads = [TINSMITH, *peers], next(iter(timings.values())).threads
    height = TOP + len(speeds) * (BAR * len(engines) + GAP)
    size = f'width="{LEFT + WIDTH + 44}" height="{height}"'
    title = f"Speed as a multiple of {ONNX_RUNTIME.name}'s; threads: {threads}"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
            'font-family="sans-serif" font-size="11">',
            f'<rect {size} fill="white"/>{_text(LEFT, 18, title)}',
            *_shapes(speeds, engines),
            "</svg>\n",
        ]
    )
