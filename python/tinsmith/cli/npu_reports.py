"""What commands print about NPUs, and about what a target cannot run."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from tinsmith.cli import reports
from tinsmith.cli.reports import show_table
from tinsmith.compiler.support import Support
from tinsmith.info import ArtifactInfo, Finding, VelaReport

# How many findings follow a compilation.
_MOST_LISTED = 12


def _show_findings(heading: str, findings: Sequence[Finding], most: int | None = None) -> None:
    rows = [(one["op"], ", ".join(one["nodes"]), one["reason"]) for one in findings[:most]]
    show_table([heading, "nodes", "because"], rows)
    if len(rows) < len(findings):
        print(f"and {len(findings) - len(rows)} more, which `tinsmith inspect --target` lists")


def _show_vela(report: VelaReport) -> None:
    operators = f"{report['npu_operators']} on the NPU, {len(report['cpu_operators'])} on the CPU"
    if report["cpu_operators"]:
        counts = Counter(report["cpu_operators"]).most_common()
        operators += ": " + ", ".join(f"{count} {name}" for name, count in counts)
    system = f"{report['accelerator']}, {report['system_config']}, {report['memory_mode']}"
    show_table(
        ["", ""],
        [
            ("Vela", system),
            ("operators", operators),
            ("arena", decimal(report["arena_bytes"])),
            ("SRAM", decimal(report["sram_bytes"])),
            ("flash", decimal(report["flash_bytes"])),
            ("DRAM", decimal(report["dram_bytes"])),
            ("cycles", f"{report['cycles']:,}, or {1e3 * report['seconds']:.3f} ms (estimated)"),
        ],
    )
    print()


def _show_arena(info: ArtifactInfo) -> None:
    if size := info["npu"].get("tensor_arena_bytes"):
        print(f"TFLite Micro needs a tensor_arena of {size:,} bytes, aligned to 16.")


def show_compiled(path: Path, info: ArtifactInfo, seconds: float) -> None:
    if "npu" in info:
        reports.show_signature(input=info["inputs"], output=info["outputs"])
    for report in info.get("vela", ()):
        _show_vela(report)
    if "npu" not in info:
        subgraphs = sum(kernel["name"] == "subgraph" for kernel in info["kernels"])
        reports.show_compiled(path, info, seconds)
        print(f"Subgraphs for the NPU: {subgraphs}")
        return
    if leftovers := info["npu"]["leftovers"]:
        _show_findings("not for the NPU", leftovers, _MOST_LISTED)
        print()
    _show_arena(info)
    operators = sum(info["npu"]["operators"].values())
    size = decimal(info["file_bytes"])
    show_table([""], [[f"Wrote {path} in {seconds:.1f} s: {size}, operators: {operators}"]])


def show_artifact(info: ArtifactInfo) -> None:
    reports.show_signature(input=info["inputs"], output=info["outputs"])
    print(f"file  {decimal(info['file_bytes'])}, {info['npu']['format']}\n")
    _show_arena(info)
    show_table(["operator", ">count"], info["npu"]["operators"].items())


def show_support(support: Support) -> None:
    if support["needs"]:
        show_table([""], [[f"For {support['target']}, it needs {x}"] for x in support["needs"]])
        print()
    if support["findings"]:
        _show_findings(f"not on {support['target']}", support["findings"])
    else:
        print(f"No node was found that does not run on {support['target']}.")
