"""Compiles ONNX models ahead of time to native code, and runs them.

artifact = tinsmith.compile("model.onnx")
outputs = tinsmith.Session(artifact).run(None, {"x": x})
"""

from tinsmith import _core, drivers
from tinsmith._core import Op, Value
from tinsmith._programs import runtime_prefix
from tinsmith.compiler.compilation import compile, emit_spirv
from tinsmith.compiler.support import check_support
from tinsmith.data.pictures import Pictures
from tinsmith.errors import (
    ConstantsNeededError,
    ErasedError,
    Error,
    InputsNeededError,
    TerminatedError,
    UnmatchedPatternWarning,
)
from tinsmith.generation.generator import Conversation, GenerationStats, Generator
from tinsmith.graph.builder import Builder
from tinsmith.graph.module import Module, SavedOnnx, load, parse
from tinsmith.graph.optimizer import optimize
from tinsmith.graph.passes import Pass
from tinsmith.graph.rewrites import module_pass, pattern
from tinsmith.inference.binding import IOBinding
from tinsmith.inference.interface import ModelMetadata, NodeArg
from tinsmith.inference.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from tinsmith.inference.session import InferenceSession, Session
from tinsmith.inference.values import OrtValue
from tinsmith.quantization.measurements import PartError, QuantizedLayer
from tinsmith.quantization.quantizer import Quantization
from tinsmith.runtime.artifact import Artifact
from tinsmith.runtime.session import devices
from tinsmith.verification.verifier import Verification, verify

__version__ = _core.version

__all__ = [
    "Artifact",
    "Builder",
    "ConstantsNeededError",
    "Conversation",
    "ErasedError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GenerationStats",
    "Generator",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputsNeededError",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "Op",
    "OrtValue",
    "PartError",
    "Pass",
    "Pictures",
    "Quantization",
    "QuantizedLayer",
    "RunOptions",
    "SavedOnnx",
    "Session",
    "SessionOptions",
    "TerminatedError",
    "UnmatchedPatternWarning",
    "Value",
    "Verification",
    "check_support",
    "compile",
    "devices",
    "disable_telemetry_events",
    "drivers",
    "emit_spirv",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "module_pass",
    "optimize",
    "parse",
    "pattern",
    "runtime_prefix",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "verify",
]
