"""`verify` makes a model's integer products unsigned, so that its reference cannot saturate."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from kernel_models import in_onnxruntime
from numpy.testing import assert_array_equal
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from small_models import model_of
from tinsmith.verification import reference
from tinsmith.verification.unsigned_products import with_unsigned_products

RNG = np.random.default_rng(0)
WEIGHTS = dict(
    w=RNG.integers(100, 128, (16, 4)).astype(np.int8),
    k=RNG.integers(100, 128, (4, 2, 1)).astype(np.int8),
    unit=np.float32(1),
    coarse=np.float32(4096),
    u=np.uint8(3),
    s=np.int8(-3),
)
SCALED = "x, unit, {0}, {1}, unit, s, coarse, {0}"
PRODUCTS = {
    "without zero points": ("uint8", "int32[1, 2, 4]", "MatMulInteger(x, w)"),
    "signed input": ("int8", "int32[1, 2, 4]", "MatMulInteger(x, w, s)"),
    "signed result": ("int8", "int8[1, 2, 4]", f"QLinearMatMul({SCALED.format('s', 'w')})"),
    "convolution": ("uint8", "uint8[1, 4, 16]", f"QLinearConv({SCALED.format('u', 'k')})"),
}


def product(name):
    dtype, result, call = PRODUCTS[name]
    model = model_of(f"g ({dtype}[1, 2, 16] x) => ({result} y) {{ y = {call} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), key) for key, x in WEIGHTS.items()
    )
    highest = np.iinfo(dtype).max
    return model, {"x": RNG.integers(highest - 20, highest, (1, 2, 16)).astype(dtype)}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_become_unsigned_and_keep_their_results(name):
    model, feeds = product(name)
    rewritten = onnx.shape_inference.infer_shapes(with_unsigned_products(model))
    signed = {x.name for x in rewritten.graph.value_info if x.type.tensor_type.elem_type == 3}
    [node] = (x for x in rewritten.graph.node if x.op_type == model.graph.node[0].op_type)
    assert not {*node.input} & {*signed, "w", "k", "s"}
    [expected] = ReferenceEvaluator(model).run(None, feeds)
    assert_array_equal(in_onnxruntime(rewritten, feeds)[0], expected, strict=True)


def test_weights_in_another_file_are_found(tmp_path):
    model, feeds = product("without zero points")
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=64)
    [result] = reference.run_in(reference.ONNX_RUNTIME, str(path), feeds)
    assert_array_equal(result, feeds["x"].astype(int) @ WEIGHTS["w"])


def test_the_reference_is_exact_without_vnni(tmp_path):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-x86_64 is needed to run as a processor without VNNI")
    model, feeds = product("without zero points")
    (tmp_path / "m.onnx").write_bytes(with_unsigned_products(model).SerializeToString())
    np.save(tmp_path / "x.npy", feeds["x"])
    script = (
        "import numpy, onnxruntime as ort; session = ort.InferenceSession('m.onnx');"
        "numpy.save('y', session.run(None, {'x': numpy.load('x.npy')})[0])"
    )
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), feeds["x"].astype(int) @ WEIGHTS["w"])
