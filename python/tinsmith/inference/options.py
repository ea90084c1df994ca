"""The options of a session and of a run, as ONNX Runtime names them."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn, TypeAlias

from tinsmith._arrays import Array, dense
from tinsmith.errors import Error

CPU_PROVIDER = "CPUExecutionProvider"
# ONNX Runtime's CPU build lists it too, though it runs no node.
_IDLE_PROVIDER = "AzureExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
NO_FALLBACK = "session.disable_cpu_ep_fallback"
#: The entries that would change results or write files, each with the values that ask for neither.
LACKING = {
    "ep.context_enable": ("0",),
    "mlas.enable_gemm_fastmath_arm64_bfloat16": ("0",),
    "mlas.use_lut_gemm": ("0",),
    "optimization.enable_cast_chain_elimination": ("0",),
    "optimization.enable_gelu_approximation": ("0",),
    "session.enable_quant_qdq_cleanup": ("0",),
    "session.load_model_format": ("ONNX", ""),
    "session.qdq_matmulnbits_accuracy_level": ("0", "1"),
    "session.save_model_format": ("ONNX", ""),
    "session.set_denormal_as_zero": ("0",),
}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """A session reads them when it is made."""

    #: 0 takes every processor that the process may use.
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    #: Where to write the model as `tinsmith.optimize` gives it.
    optimized_model_filepath: str = ""

    # These steer ONNX Runtime's interpreter and its log, and change nothing here.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    #: Those of the initializers that the model must have.
    _external: set[str] = field(default_factory=set, init=False, repr=False)
    _data_files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _providers: list[str] = field(default_factory=list, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = str(value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Compiles for this size of the inputs' dimensions that have this name."""
        self._sizes_by_name[name] = _size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The same for a denotation, such as "DATA_BATCH"."""
        self._sizes_by_denotation[denotation.lower()] = _size(denotation, size)

    def add_initializer(self, name: str, value: object) -> None:
        """Replaces the model's initializer of this name, if it has one."""
        self._initializers[name] = dense(value, f"initializer {name!r}", None)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object]) -> None:
        """Gives the values of initializers that the model keeps in data files."""
        if len(names) != len(values):
            raise Error(f"there are {len(names)} names of initializers, but {len(values)} values")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
        self._external.update(names)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of the model's data files."""
        if not len(names) == len(buffers) == len(lengths):
            raise Error("each data file needs a name, a buffer and a length")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._data_files[name] = memoryview(buffer).tobytes()[:length]

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        self._providers.append(name)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Error(
            f"{path}: Tinsmith cannot load ONNX Runtime's libraries of custom ops; "
            "give `custom_ops` to `compile` and to `Session` instead"
        )


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    #: Stops the runs that have these options, also those that have begun.
    terminate: bool = False

    # These change nothing here.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config[key] = str(value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse_adapters()


def refuse_adapters() -> NoReturn:
    raise Error("Tinsmith has no LoRA adapters; feed the adapter's parameters as inputs instead")


def _entry(config: Mapping[str, str], key: str) -> str:
    if key not in config:
        # As ONNX Runtime does, since a program can learn it in no other way.
        raise RuntimeError(f"the options have no entry {key!r}")
    return config[key]


def _size(name: str, size: int) -> int:
    if not (hasattr(size, "__index__") and 0 <= operator.index(size) < 2**63):
        raise Error(f"the dimension {name!r} cannot have the size {size!r}")
    return operator.index(size)


def check_config(config: Mapping[str, str]) -> None:
    for key, harmless in LACKING.items():
        if config.get(key, harmless[0]) not in harmless:
            raise Error(f"Tinsmith lacks the session option {key}={config[key]}; leave it out")


def check_providers(
    providers: Providers | None, provider_options: ProviderOptions | None, options: SessionOptions
) -> None:
    """Those that are not available give way to the CPU, as in ONNX Runtime."""
    if isinstance(providers, str) or not isinstance(providers, Sequence | None):
        raise Error(f"providers must be a list such as [{CPU_PROVIDER!r}], not {providers!r}")
    names = [x[0] if isinstance(x, tuple) and len(x) == 2 else x for x in providers or ()]
    if not all(isinstance(name, str) for name in names):
        raise Error(f"a provider is a name, or a name and a dict, but these are {providers!r}")
    if providers is not None and provider_options is not None:
        is_list = isinstance(provider_options, Sequence) and len(provider_options) == len(names)
        if not (is_list and all(isinstance(x, Mapping) for x in provider_options)):
            raise Error("provider_options must be a list with a dict for each of the providers")
    wanted = names or options._providers
    if missing := [str(name) for name in wanted if name not in (CPU_PROVIDER, _IDLE_PROVIDER)]:
        complaint = f"Tinsmith has no {' or '.join(missing)}"
        if options._config.get(NO_FALLBACK) == "1":
            raise Error(f"{complaint}, and {NO_FALLBACK} rules out the CPU")
        warnings.warn(f"{complaint}, so the session uses {CPU_PROVIDER}", stacklevel=3)


def get_available_providers() -> list[str]:
    """A session's values are always in the CPU's memory, whatever its `target` is."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return get_available_providers()


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """There is no log, so it changes nothing."""


def set_default_logger_verbosity(level: int) -> None:
    """There is no log, so it changes nothing."""


def disable_telemetry_events() -> None:
    """There are none."""
