"""The report of a quantization."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from tinsmith import _page
from tinsmith.quantization.measurements import QuantizedLayer


def render(model: str, facts: Mapping[str, str], layers: Sequence[QuantizedLayer]) -> str:
    return _page.render(f"Quantization of {model}", facts, f"{_overview(layers)}\n{_table(layers)}")


def _style(layer: QuantizedLayer) -> str:
    return "marked" if layer.precision in ("float", "int16", "int8") else ""


def _largest(values: Sequence[float | None]) -> float:
    return max((value for value in values if value and math.isfinite(value)), default=0.0)


def _share(value: float | None, largest: float) -> float:
    return min(1.0, (value or 0) / largest) if largest else 0.0


def _overview(layers: Sequence[QuantizedLayer]) -> str:
    largest = _largest([layer.error for layer in layers])
    if not largest:
        return "<p>The layers' errors were not measured.</p>"
    columns = "".join(
        f'<a href="#layer{number}" class="{_style(layer)}" '
        f'title="{escape(layer.name)}: {_number(layer.error)}" '
        f'style="height:{_share(layer.error, largest):.1%}"></a>'
        for number, layer in enumerate(layers, 1)
    )
    return (
        "<h2>Error by layer</h2>\n<p>The relative L2 error of each layer's result when it alone is "
        "quantized, from the first layer to the last. Orange layers are raised or float. "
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
            f'<tr id="layer{index + 1}" class="{_style(layer)}"><td class="number">{index + 1}'
            f'<td class="name">{escape(layer.name)}<td>{layer.kind}'
            f'<td class="state">{layer.precision}{reason}'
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
    bar = "" if error is None else _page.bar("chosen", 0, _share(error, largest))
    return f'<td class="number">{_number(error)}<td><div class="plot">{bar}</div>'


def _range_cells(layer: QuantizedLayer, widest: float) -> str:
    if layer.range is None or layer.seen is None:
        return "<td><td><td>"

    def place(value: float) -> float:
        return 0.5 + math.copysign(math.log1p(abs(value) / widest * 100), value) / math.log(101) / 2

    def spell(ends: tuple[float, float]) -> str:
        return f'<td class="number">{ends[0]:.3g} to {ends[1]:.3g}'

    bars = _page.bar("seen", *map(place, layer.seen)) + _page.bar(
        "chosen", *map(place, layer.range)
    )
    plot = f'<td><div class="plot">{bars}<div class="zero"></div></div>'
    return spell(layer.range) + plot + spell(layer.seen)
