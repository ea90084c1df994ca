"""Adding ops to a module."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinsmith._arrays import as_dtype, dense
from tinsmith._core import Op, Value
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shape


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
