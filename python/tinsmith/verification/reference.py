"""The engines that say what a model should give. Neither shares code with Tinsmith."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tinsmith.errors import Error
from tinsmith.verification.onnx_pieces import OnnxGraph
from tinsmith.verification.unsigned_products import has_products, with_unsigned_products

ONNX_RUNTIME = f"ONNX Runtime {onnxruntime.__version__}"
EVALUATOR = f"ONNX {onnx.__version__}'s reference evaluator"
_INT8_LEVEL = 4


def run_in(engine: str, model: onnx.ModelProto | str, feeds: Mapping[str, Any]) -> list[Any]:
    try:
        return (_in_onnxruntime if engine == ONNX_RUNTIME else _in_evaluator)(model, feeds)
    # Their exceptions share no other base.
    except Exception as error:
        raise Error(f"{engine} cannot run it: {str(error).strip()[:500]}") from None


def run_whole(graph: OnnxGraph, feeds: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """The first engine that can run the model, and its outputs."""
    complaints = []
    for engine in (ONNX_RUNTIME, EVALUATOR):
        try:
            return engine, run_in(engine, graph.whole(), feeds)
        except Error as error:
            complaints.append(f"\n  {error}")
    raise Error(f"{graph.name}: there is no reference to compare with{''.join(complaints)}")


def with_int8_activations(graph: OnnxGraph, feeds: Mapping[str, Any]) -> list[Any] | None:
    """The outputs where ONNX Runtime rounds activations as the model allows, if it allows that."""
    model = graph.whole()
    if not any(_int8_levels(_without_weights(model).graph)):
        return None
    return _in_onnxruntime(model, feeds, rounds_activations=True)


def _int8_levels(graph: onnx.GraphProto) -> Iterator[onnx.AttributeProto]:
    """The attributes that let a MatMulNBits round its activations to int8."""
    for node in graph.node:
        for attribute in node.attribute:
            is_level = (node.op_type, attribute.name) == ("MatMulNBits", "accuracy_level")
            if is_level and attribute.i == _INT8_LEVEL:
                yield attribute
            yield from _int8_levels(attribute.g)


def _without_weights(model: onnx.ModelProto | str) -> onnx.ModelProto:
    return onnx.load(model, load_external_data=False) if isinstance(model, str) else model


def second_opinions(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> Iterator[list[Any]]:
    """The evaluator's outputs, and then those in f64, since both engines lose digits in f32."""
    with suppress(Error):
        yield run_in(EVALUATOR, model, feeds)
    wide = onnx.ModelProto()
    wide.CopyFrom(model)
    for weight in wide.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(weight).astype(np.float64)
            weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    with suppress(Error):
        wide_feeds = {name: _recast(x, np.float32, np.float64) for name, x in feeds.items()}
        yield [_recast(x, np.float64, np.float32) for x in run_in(EVALUATOR, wide, wide_feeds)]


def _recast(x: Any, old: type, new: type) -> Any:
    return x.astype(new) if isinstance(x, np.ndarray) and x.dtype == old else x


def _in_onnxruntime(
    model: onnx.ModelProto | str, feeds: Mapping[str, Any], rounds_activations: bool = False
) -> list[Any]:
    options = onnxruntime.SessionOptions()
    # Some of its rewrites change results.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source: str | bytes
    proto = original = _without_weights(model)
    if not rounds_activations and any(_int8_levels(proto.graph)):
        # Two engines that round differently would each be judged by the other's error.
        proto = copy.deepcopy(proto)
        for level in _int8_levels(proto.graph):
            level.i = 0
    if has_products(proto.graph):
        proto = with_unsigned_products(proto)
    if proto is not original:
        source = proto.SerializeToString()
        if isinstance(model, str):
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(Path(model).parent)
            )
    else:
        source = model if isinstance(model, str) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return list(session.run(None, dict(feeds)))


def _in_evaluator(model: onnx.ModelProto | str, feeds: Mapping[str, Any]) -> list[Any]:
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(model).run(None, dict(feeds))
    return [np.asarray(x) if isinstance(x, np.generic) else x for x in results]
