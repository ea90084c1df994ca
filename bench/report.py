"""Presents results as tables and as JSON."""

import json
import math
import os
import platform
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from bench.results import FASTEST, TINSMITH, Result, Timing

MEBIBYTE = 2**20


def describe_processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name = fields.get("model name", platform.machine())
    # Virtual machines often give only a brand name.
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return f"{name}, {len(os.sched_getaffinity(0))} logical CPUs"


def geometric_means(results: Sequence[Result], peer: str) -> dict[int, float]:
    """Of the ratios to one peer, by thread count, over the models that were timed."""
    ratios: dict[int, list[float]] = {}
    for result in results:
        for timing in result.timings:
            if timing.has(peer):
                ratios.setdefault(timing.threads, []).append(timing.ratio(peer))
    return {threads: statistics.geometric_mean(values) for threads, values in ratios.items()}


def _cells(timing: Timing, peers: Sequence[str]) -> Iterator[str]:
    yield f"{timing.floor_milliseconds:.3g}" if timing.floor_milliseconds else ""
    yield f"{timing.median(TINSMITH):.2f}"
    for peer in peers:
        yield f"{timing.median(peer):.2f}" if timing.has(peer) else ""
        yield f"{timing.ratio(peer):.2f}" if timing.has(peer) else ""
    ratios = timing.ratios(FASTEST)
    yield from (f"{timing.ratio(FASTEST):.2f}", f"{min(ratios):.2f}-{max(ratios):.2f}")


def speed_table(results: Sequence[Result], peers: Sequence[str], threads: int) -> Table:
    headers = [text for peer in peers for text in (f"{peer} ms", "ratio")]
    has_forms = any(timing.peer_form for result in results for timing in result.timings)
    headers += [f"to the {FASTEST}", "range", *["peer's form"] * has_forms]
    table = _table("error", "floor", f"{TINSMITH} ms", *headers)
    timed = 0
    for result in results:
        errors = [check.error for check in result.checks if check.threads == threads]
        cells = [f"{max(errors):.1e}" if errors else ""]
        timing = next((t for t in result.timings if t.threads == threads), None)
        timed += timing is not None
        cells += [*_cells(timing, peers), *[timing.peer_form] * has_forms] if timing else ["failed"]
        table.add_row(Text(result.model), *cells)
    if timed:
        means = [geometric_means(results, peer).get(threads) for peer in (*peers, FASTEST)]
        *each, fastest = (f"{mean:.2f}" if mean else "" for mean in means)
        cells = [text for mean in each for text in ("", mean)]
        table.add_row(f"geomean of {timed}", "", "", "", *cells, fastest, style="bold")
    return table


def footprint_table(results: Sequence[Result]) -> Table:
    table = _table("compile s", "peak RSS", "kernels", "copies", "arena", "fused live", "ONNX live")
    for result in results:
        if footprint := result.footprint:
            memory = (footprint.arena_bytes, footprint.fused_live_bytes, footprint.onnx_live_bytes)
            table.add_row(
                Text(result.model),
                f"{footprint.compile.seconds:.1f}",
                f"{footprint.compile.peak_rss_bytes / MEBIBYTE:.0f}",
                str(footprint.kernels),
                str(footprint.copies),
                *(f"{size / MEBIBYTE:.2f}" for size in memory),
            )
    return table


def to_json(results: Sequence[Result], peers: Sequence[str], setup: Mapping[str, str]) -> str:
    models = [asdict(result) for result in results]
    for model in models:
        for check in model["checks"]:
            # JSON has no infinity.
            check["error"] = check["error"] if math.isfinite(check["error"]) else None
    means = {peer: geometric_means(results, peer) for peer in (*peers, FASTEST)}
    return json.dumps({"setup": setup, "models": models, "geometric_means": means}, indent=2)


def _table(*numeric_headers: str) -> Table:
    table = Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
    table.add_column("model", no_wrap=True)
    for header in numeric_headers:
        table.add_column(header, justify="right")
    return table
