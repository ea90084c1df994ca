"""The profile that `enable_profiling` asks for, in Chrome's trace format."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count

from tinsmith import _core
from tinsmith.inference.options import CPU_PROVIDER
from tinsmith.runtime.session import ArtifactSession

# As in ONNX Runtime, later events are dropped.
_MOST_EVENTS = 1_000_000


class Trace:
    def __init__(self, prefix: str, started: float) -> None:
        self.start_ns = time.time_ns()
        self._started = started
        now = datetime.now()
        self._stem = os.path.abspath(f"{prefix}_{now:%Y-%m-%d_%H-%M-%S}_{now.microsecond // 1000}")
        self._events: list[dict[str, object]] = []
        self._turn = threading.RLock()
        self._process = os.getpid()

    def add(self, name: str, start: float, seconds: float, kind: str, **details: object) -> None:
        """`start` is a time of `time.perf_counter`."""
        if len(self._events) < _MOST_EVENTS:
            times = dict(ts=round((start - self._started) * 1e6), dur=round(seconds * 1e6))
            thread = dict(pid=os.getpid(), tid=threading.get_native_id())
            self._events.append(dict(cat=kind, name=name, ph="X", args=details, **times, **thread))

    @contextmanager
    def recording(self, session: ArtifactSession) -> Iterator[None]:
        """For one run. The runtime gives each kernel's total, and those are laid end to end."""
        if os.getpid() != self._process:
            yield
            return
        with self._turn, session.profile() as kernels:
            start = time.perf_counter()
            yield
            self.add("model_run", start, time.perf_counter() - start, "Session")
        for kernel in (kernel for kernel in kernels if kernel["calls"]):
            self.add(
                f"{(kernel['nodes'] or [kernel['name']])[0]}_kernel_time",
                start,
                kernel["seconds"],
                "Node",
                op_name=kernel["name"],
                provider=CPU_PROVIDER,
                nodes=kernel["nodes"],
                calls=kernel["calls"],
                operations=kernel["operations"],
            )
            start += kernel["seconds"]

    def save(self) -> str:
        """The file's path. The child of a fork leaves the profile to its parent."""
        if os.getpid() != self._process:
            return ""
        names = (f"{self._stem}{f'_{number}' * (number > 0)}.json" for number in count())
        path = next(name for name in names if not os.path.exists(name))
        lines = ",\n".join(map(json.dumps, self._events))
        _core.write_file(os.fsencode(path), f"[\n{lines}\n]\n")
        return path
