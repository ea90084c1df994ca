"""What the reports share. Each is one page, without scripts or other files."""

from collections.abc import Mapping
from html import escape

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --faint: #667085; --paper: #fff;
        --line: #e4e7ec; --bar: #2f6fd0; --pale: #c3d6f3; --marked: #c2570c; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ef; --faint: #98a2b3; --paper: #14181f; --line: #2b323d;
          --bar: #6aa1f4; --pale: #2b4368; --marked: #f5a45d; } }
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
.columns a.marked, .marked .chosen { background: var(--marked); }
.marked .state { color: var(--marked); }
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


def render(title: str, facts: Mapping[str, str], body: str) -> str:
    """Only `body` is markup."""
    title = escape(title)
    listed = "".join(f"<dt>{escape(key)}<dd>{escape(value)}" for key, value in facts.items())
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n<dl>{listed}</dl>\n"
        f"{body}\n</html>\n"
    )


def bar(kind: str, start: float, end: float) -> str:
    return f'<div class="{kind}" style="left:{start:.1%};width:{end - start:.1%}"></div>'
