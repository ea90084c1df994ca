"""The report on what real compilers make of the shaders, and what it finds of a convolution."""

import json
from pathlib import Path

import onnx
import pytest
from kernel_models import Graph

from bench.gpu.compilers.__main__ import main
from bench.gpu.compilers.assembly import MainLoop, main_loop

LOOP = """
BB0:
    v_fmac_f32_e32 v9, v1, v1 ; 0
BB1:
    buffer_load_dword v1, v0 ; 0
    s_waitcnt vmcnt({pending}) ; 0
    ds_read_b128 v[4:7], v2 ; 0
    v_fmac_f32_e32 v3, v4, v5 ; 0
    v_fmac_f32_e32 v8, v6, v7 ; 0
    v_add_nc_u32_e32 v0, 4, v0 ; 0
    s_cbranch_scc1 BB1 ; 0
"""


@pytest.mark.parametrize("pending", [0, 1])
def test_only_the_loop_is_counted(pending):
    expected = MainLoop("v_fmac_f32", mads=2, arithmetic=1, shared=1, loads=1, stalls=pending == 0)
    assert main_loop(LOOP.format(pending=pending), "radeon") == expected


def test_a_load_at_the_end_of_a_turn_stalls_the_next():
    load = "    buffer_load_dword v1, v0 ; 0\n"
    late = LOOP.format(pending=0).replace(load, "").replace("    s_cbranch", load + "    s_cbranch")
    assert main_loop(late, "radeon").stalls


@pytest.mark.skipif(
    not any(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json")),
    reason="it needs Mesa's driver for AMD, from mesa-vulkan-drivers",
)
def test_a_convolution_prefetches_and_fills_an_amd_gpu(tmp_path, capsys):
    graph = Graph(0)
    x = graph.op("Transpose", graph.input(graph.normal(1, 28, 28, 256)), perm=[0, 3, 1, 2])
    weights = graph.constant(graph.normal(256, 256, 3, 3))
    y = graph.op("Conv", x, weights, pads=[1] * 4, strides=[2, 2])
    onnx.save(graph.model(y), tmp_path / "layer.onnx")
    assert main([str(tmp_path / "layer.onnx"), "--gpu=rx6800", "--json"]) == 0
    totals = json.loads(capsys.readouterr().out)["rx6800"]["totals"]
    assert totals["% mads"] > 70
    assert totals["pipelines that spill"] == totals["% in loops that stall"] == 0
    assert totals["% in small dispatches"] == 0
