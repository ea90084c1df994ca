"""Runs in AArch64's Python, which has only NumPy and the peers.

The arguments are pairs of a model and its inputs. Each model's second run lies between two calls
of getppid, at which the plugin prints its count.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def _onnxruntime(model: str, feed: dict[str, Any]) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def _litert(model: str, feed: dict[str, Any]) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    for tensor, array in zip(interpreter.get_input_details(), feed.values(), strict=True):
        interpreter.set_tensor(tensor["index"], array.astype(tensor["dtype"]))
    return lambda: interpreter.invoke()


if __name__ == "__main__":
    for model, inputs in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        run = (_litert if model.endswith(".tflite") else _onnxruntime)(model, dict(np.load(inputs)))
        run()
        os.getppid()
        run()
        os.getppid()
