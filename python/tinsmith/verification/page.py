"""The report of a verification."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from tinsmith import _page
from tinsmith.verification.difference import Difference

# A node's name, its operator, and how one of its results compares.
Layer = tuple[str, str, Difference]
# The plots run from this error to 1, on a logarithmic scale.
_SMALLEST = 1e-8


def render(
    model: str, facts: Mapping[str, str], outputs: Sequence[Difference], layers: Sequence[Layer]
) -> str:
    body = "<h2>Outputs</h2>\n" + _table("output", [(x.name, "", x) for x in outputs])
    if not layers:
        body += "<p>The target cannot return the model's inner tensors, so no layer is listed.</p>"
        return _page.render(f"Verification of {model}", facts, body)
    columns = "".join(
        f'<a href="#layer{number}" class="{_style(found)}" style="height:{_share(found):.1%}" '
        f'title="{escape(name)}: {found.error:.1e}"></a>'
        for number, (name, _, found) in enumerate(layers, 1)
    )
    body += (
        "\n<h2>Error by layer</h2>\n<p>The relative L2 error of each layer's result, on a "
        "logarithmic scale. Orange ones are past the tolerance. All are outputs of this run, so it "
        "fuses less than the real one, and may not show the same fault.</p>\n"
        f'<small>1</small><div class="columns">{columns}</div><small>{_SMALLEST:g}</small>\n'
    )
    return _page.render(f"Verification of {model}", facts, body + _table("layer", layers))


def _style(found: Difference) -> str:
    return "" if found.matches else "marked"


def _share(found: Difference) -> float:
    return 1 - math.log(min(max(found.error, _SMALLEST), 1)) / math.log(_SMALLEST)


def _table(kind: str, rows: Sequence[Layer]) -> str:
    lines = [
        f'<tr id="{kind}{number}" class="{_style(found)}"><td class="number">{number}'
        f'<td class="name">{escape(name)}<td>{escape(operator)}'
        f'<td class="number">{found.error:.1e}'
        f'<td><div class="plot">{_page.bar("chosen", 0, _share(found))}</div>'
        f'<td class="number">{found.largest:.1e}'
        f'<td class="state">{escape(found.remark) or ("" if found.matches else "differs")}'
        for number, (name, operator, found) in enumerate(rows, 1)
    ]
    heads = f'<th><th>{kind}<th><th colspan="2">error<th class="number">largest<th>'
    return f'<div class="scroll"><table>\n<tr>{heads}\n' + "\n".join(lines) + "\n</table></div>"
