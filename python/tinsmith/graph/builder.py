"""Adding ops to a module."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinsmith import _core
from tinsmith._arrays import as_dtype, dense
from tinsmith._core import Op, Value
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shape, _opset

Operand = Value | ArrayLike | None
#: Of a tensor: a value that has it, or its shape and its dtype.
TensorType = Value | tuple[Shape, DTypeLike]
# No operator but Split and the control flow has more than a few.
_MOST_OUTPUTS = 2**16


class Builder:
    """Inserts ops in order: before an op, after one, or by default at the end of the graph.

    In messages and profiles the new ops stand for the ONNX nodes of that op, or for `node`.
    """

    def __init__(
        self, module: Module, *, before: Op | None = None, after: Op | None = None, node: str = ""
    ) -> None:
        if before and after:
            raise Error("a builder inserts before an op or after one, not both")
        self.module = module
        self._origin = self._anchor = before or after
        self._after = after is not None
        self._node = node

    def op(
        self,
        name: str,
        /,
        *operands: Value | ArrayLike,
        shape: Shape | None = None,
        dtype: DTypeLike | None = None,
        **attributes: object,
    ) -> Value:
        """Builds and verifies an op, such as `op("tin.softmax", x, axis=1)`; returns its result.

        An array among the operands becomes a constant, and so does a Python number or list, with
        the element type of the last Value. The operands of an elementwise op are broadcast.
        The result's `shape` is needed for reshape, broadcast, slice, pad, iota and extents, and its
        `dtype` for cast; otherwise they are inferred.
        """
        like = [operand.dtype for operand in operands if isinstance(operand, Value)]
        if name in ("tin.gather", "tin.gather_elements"):
            like = [np.dtype(np.int64)]
        values: list[Value] = []
        constants: list[Op] = []
        anchor = self._anchor
        try:
            for operand in operands:
                if not isinstance(operand, Value):
                    array = dense(operand, f"an operand of '{name}'", like[-1] if like else None)
                    constants.append(self._build("tin.constant", [], {"value": array}, None, None))
                values.append(operand if isinstance(operand, Value) else constants[-1].result)
            return self._build(name, values, attributes, shape, dtype).result
        except Error:
            for constant in constants:
                constant.erase()
            self._anchor = anchor
            raise

    @overload
    def onnx(
        self, op_type: str, /, *inputs: Operand, outputs: None = None, **attributes: Any
    ) -> Value: ...
    @overload
    def onnx(
        self,
        op_type: str,
        /,
        *inputs: Operand,
        outputs: int | Sequence[TensorType],
        **attributes: Any,
    ) -> list[Value]: ...
    def onnx(
        self,
        op_type: str,
        /,
        *inputs: Operand,
        outputs: int | Sequence[TensorType] | None = None,
        domain: str = "",
        opset: int | None = None,
        captures: Mapping[str, Value] | None = None,
        **attributes: Any,
    ) -> Value | list[Value]:
        """Builds what the importer makes of an ONNX node, such as `onnx("Selu", x, alpha=1.5)`.

        None leaves an input out, and an array becomes a constant. So does a Python number or list,
        with the type that the operator wants there. `opset` is by default the model's own if that
        has the operator, and else the newest. `captures` are what a subgraph reads from outside.

        It returns the first result, or with a number as `outputs` a list of so many. With a list of
        types there, the node is not imported and may be any: it becomes a `tin.opaque`.
        """
        if not isinstance(op_type, str) or not isinstance(domain, str):
            raise Error(
                'an operator and its domain are strings, such as "Gelu" and "com.microsoft"'
            )
        if not domain:
            domain, _, op_type = op_type.rpartition(".")
        count, types = _results_of(outputs)
        captures = dict(captures or {})
        if not all(isinstance(k, str) and isinstance(v, Value) for k, v in captures.items()):
            raise Error("`captures` is a dict from a tensor's name to a Value")
        given = list(map(_dtype_of, inputs))
        wanted = _core.onnx_input_types(self.module._graph, op_type, domain, _opset(opset), given)
        values: list[Value | None] = []
        constants: list[Op] = []
        anchor = self._anchor
        try:
            for operand, dtype in zip(inputs, wanted, strict=True):
                if operand is None or isinstance(operand, Value):
                    values.append(operand)
                    continue
                array = dense(operand, f"an input of '{op_type}'", dtype)
                if dtype is None and not hasattr(operand, "dtype") and array.dtype == np.float64:
                    array = array.astype(np.float32)
                constants.append(self._build("tin.constant", [], {"value": array}, None, None))
                values.append(constants[-1].result)
            results, last = _core.build_onnx(
                self.module._graph,
                op_type,
                domain,
                opset,
                values,
                captures,
                {name: value for name, value in attributes.items() if value is not None},
                count,
                types,
                self.module._is_for_export,
                self._anchor,
                self._after,
                self._origin,
                self._node,
            )
        except Error:
            for constant in constants:
                constant.erase()
            self._anchor = anchor
            raise
        if self._after:
            self._anchor = last
        return results[0] if outputs is None else results

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Builds a constant from a copy of `value`."""
        array = dense(value, "a constant", None)
        if dtype is not None:
            array = array.astype(as_dtype(dtype))
        return self._build("tin.constant", [], {"value": array}, None, None).result

    def require(self, relation: str, left: int | str, right: int | str, message: str) -> Op:
        """Builds a run-time check of two extents: "equal", "at_most" or "broadcasts_to"."""
        attributes = {"relation": relation, "sides": (left, right), "message": message}
        return self._build("tin.require", [], attributes, None, None)

    def _build(
        self,
        name: str,
        operands: list[Value],
        attributes: Mapping[str, object],
        shape: Shape | None,
        dtype: DTypeLike | None,
    ) -> Op:
        op = self.module._graph.build(
            name,
            operands,
            dict(attributes),
            shape,
            None if dtype is None else as_dtype(dtype),
            self._anchor,
            self._after,
            self._origin,
            self._node,
        )
        if self._after:
            self._anchor = op
        return op


def _dtype_of(operand: Operand) -> np.dtype[Any] | None:
    """Python's own numbers have none, and the result of an unknown node may have none."""
    try:
        return operand.dtype if isinstance(operand, Value | np.ndarray | np.generic) else None
    except Error:
        return None


def _results_of(
    outputs: int | Sequence[TensorType] | None,
) -> tuple[int, list[tuple[Shape, np.dtype[Any]]]]:
    """How many there are, and their types if those are given."""
    if outputs is None:
        return 1, []
    if isinstance(outputs, int) and 1 <= outputs <= _MOST_OUTPUTS:
        return outputs, []
    given = outputs if isinstance(outputs, list | tuple) else ()
    pairs = [(x.shape, x.dtype) if isinstance(x, Value) else x for x in given]
    if not pairs or not all(isinstance(x, tuple) and len(x) == 2 for x in pairs):
        raise Error(
            "`outputs` is a count, or for each result a Value of its type or (shape, dtype), "
            f"not {outputs!r}"
        )
    return len(pairs), [(shape, as_dtype(dtype)) for shape, dtype in pairs]
