"""The report of a quantization: one page, without scripts or other files."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinsmith.quantization import QuantizedLayer

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --faint: #667085; --paper: #fff;
        --line: #e4e7ec; --bar: #2f6fd0; --pale: #c3d6f3; --float: #c2570c; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ef; --faint: #98a2b3; --paper: #14181f; --line: #2b323d;
          --bar: #6aa1f4; --pale: #2b4368; --float: #f5a45d; } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1200px; margin: 2em auto; padding: 0 1.5em; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; } h2 { font-size: 1.15em; margin: 1.8em 0 .3em; }
p, dt, th, small { color: var(--faint); } p { margin: .3em 0 1em; max-width: 60em; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2em 1.5em; }
dd { margin: 0; overflow-wrap: anywhere; }
.columns { display: flex; align-items: flex-end; height: 140px;
           border: solid var(--line); border-width: 1px 0; }
.columns a { flex: 1; max-width: 60px; min-height: 1px; background: var(--bar);
             border-right: 1px solid var(--paper); }
.columns a.float, .float .chosen { background: var(--float); }
.float .precision { color: var(--float); }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { font-weight: 500; text-align: left; }
th, td { padding: .25em .6em; border-bottom: 1px solid var(--line); }
tr:target { background: var(--line); }
.name { overflow-wrap: anywhere; min-width: 12em; }
.number { text-align: right; white-space: nowrap; }
.plot { position: relative; width: 130px; height: 10px; }
.plot div { position: absolute; height: 100%; min-width: 1px; }
.seen { background: var(--pale); } .chosen { background: var(--bar); }
.plot .zero { left: 50%; top: -4px; height: 18px; background: var(--faint); }
"""


def render(model: str, facts: Mapping[str, str], layers: Sequence[QuantizedLayer]) -> str:
    title = escape(f"Quantization of {model}")
    listed = "".join(f"<dt>{escape(key)}<dd>{escape(value)}" for key, value in facts.items())
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n<dl>{listed}</dl>\n"
        f"{_overview(layers)}\n{_table(layers)}\n</html>\n"
    )


def _largest(values: Sequence[float | None]) -> float:
    return max((value for value in values if value and math.isfinite(value)), default=0.0)


def _share(value: float | None, largest: float) -> float:
    return min(1.0, (value or 0) / largest) if largest else 0.0


def _overview(layers: Sequence[QuantizedLayer]) -> str:
    largest = _largest([layer.error for layer in layers])
    if not largest:
        return "<p>The layers' errors were not measured.</p>"
    columns = "".join(
        f'<a href="#layer{number}" class="{layer.precision}" '
        f'title="{escape(layer.name)}: {_number(layer.error)}" '
        f'style="height:{_share(layer.error, largest):.1%}"></a>'
        for number, layer in enumerate(layers, 1)
    )
    return (
        "<h2>Error by layer</h2>\n<p>The relative L2 error of each layer's result when it alone is "
        "quantized, from the first layer to the last. Orange layers stay in float. "
        f'A column leads to its row.</p>\n<small>{largest:.4f}</small><div class="columns">'
        f"{columns}</div><small>0</small>"
    )


def _table(layers: Sequence[QuantizedLayer]) -> str:
    errors = {
        "own error": [layer.error for layer in layers],
        "error at the outputs": [layer.output_error for layer in layers],
    }
    errors = {title: values for title, values in errors.items() if _largest(values)}
    widest = _largest(
        [abs(end) for one in layers for end in (*(one.seen or ()), *(one.range or ()))]
    )
    headers = "".join(f'<th colspan="2">{title}' for title in errors)
    note = ""
    if widest:
        headers += '<th colspan="2">range of the input<th class="number">seen'
        note = (
            "<p>A dark bar is the range that eight bits cover, and a pale one what the samples "
            "reached beyond it. The scale is logarithmic on both sides of zero.</p>"
        )
    rows = []
    for index, layer in enumerate(layers):
        reason = f"<br><small>{escape(layer.reason)}</small>" if layer.reason else ""
        rows.append(
            f'<tr id="layer{index + 1}" class="{layer.precision}"><td class="number">{index + 1}'
            f'<td class="name">{escape(layer.name)}<td>{layer.kind}'
            f'<td class="precision">{layer.precision}{reason}'
            + "".join(_error_cells(values[index], _largest(values)) for values in errors.values())
            + (_range_cells(layer, widest) if widest else "")
        )
    return (
        f'<h2>Layers</h2>\n{note}<div class="scroll"><table>\n'
        f"<tr><th><th>layer<th>kind<th>precision{headers}\n" + "\n".join(rows) + "\n</table></div>"
    )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _error_cells(error: float | None, largest: float) -> str:
    bar = "" if error is None else _bar("chosen", 0, _share(error, largest))
    return f'<td class="number">{_number(error)}<td><div class="plot">{bar}</div>'


def _range_cells(layer: QuantizedLayer, widest: float) -> str:
    if layer.range is None or layer.seen is None:
        return "<td><td><td>"

    def place(value: float) -> float:
        return 0.5 + math.copysign(math.log1p(abs(value) / widest * 100), value) / math.log(101) / 2

    def spell(ends: tuple[float, float]) -> str:
        return f'<td class="number">{ends[0]:.3g} to {ends[1]:.3g}'

    bars = _bar("seen", *map(place, layer.seen)) + _bar("chosen", *map(place, layer.range))
    plot = f'<td><div class="plot">{bars}<div class="zero"></div></div>'
    return spell(layer.range) + plot + spell(layer.seen)


def _bar(kind: str, start: float, end: float) -> str:
    return f'<div class="{kind}" style="left:{start:.1%};width:{end - start:.1%}"></div>'
