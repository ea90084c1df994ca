"""Compiles ONNX models ahead of time to native code, and runs them.

artifact = tinsmith.compile("model.onnx")
outputs = tinsmith.Session(artifact).run(None, {"x": x})
"""

from tinsmith import _core, drivers
from tinsmith._core import Op, Value
from tinsmith._programs import runtime_prefix
from tinsmith.builder import Builder
from tinsmith.compiler import compile, emit_spirv
from tinsmith.errors import ConstantsNeededError, ErasedError, Error
from tinsmith.module import Module, SavedOnnx, load, parse
from tinsmith.optimizer import optimize
from tinsmith.passes import Pass, module_pass
from tinsmith.patterns import pattern
from tinsmith.pictures import Pictures
from tinsmith.quantization import PartError, Quantization, QuantizedLayer
from tinsmith.runtime import Artifact, Session, devices
from tinsmith.support import check_support
from tinsmith.verification import Verification, verify

__version__ = _core.version

__all__ = [
    "Artifact",
    "Builder",
    "ConstantsNeededError",
    "ErasedError",
    "Error",
    "Module",
    "Op",
    "PartError",
    "Pass",
    "Pictures",
    "Quantization",
    "QuantizedLayer",
    "SavedOnnx",
    "Session",
    "Value",
    "Verification",
    "check_support",
    "compile",
    "devices",
    "drivers",
    "emit_spirv",
    "load",
    "module_pass",
    "optimize",
    "parse",
    "pattern",
    "runtime_prefix",
    "verify",
]
