"""`tinsmith serve-passes`, which runs the passes of convert-opt's plugins.

A message is a count of parts, and then each part as its size and its bytes; the numbers have eight
bytes. The first part of an answer is an error, or empty. The others are:

    at the start                                    the names of the passes
    "plan", STEP...                                 the ops that the patterns want, and their parts
    "run", POSITION, FOR_MODEL, FOR_EXPORT, NAME, MLIR   the MLIR after that step
"""

import os
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from io import BufferedRWPair
from pathlib import Path

from tinsmith.cli.pass_flags import run_plugins
from tinsmith.errors import Error
from tinsmith.graph.module import parse
from tinsmith.graph.schedule import Schedule

_SIZE = struct.Struct("=Q")


class _Server:
    def __init__(self, channel: BufferedRWPair) -> None:
        self._channel = channel
        self._steps: list[str] = []
        self._schedule = Schedule(())

    def serve(self, plugins: list[Path]) -> None:
        self._answer(lambda: [one.name for one in run_plugins(plugins)])
        verbs: dict[str, Callable[..., list[str]]] = {"plan": self._plan, "run": self._run}
        while request := self._receive():
            verb, *parts = request
            self._answer(partial(verbs[verb], *parts))

    def _plan(self, *steps: str) -> list[str]:
        self._steps = list(steps)
        schedule = Schedule(self._steps)
        return [" ".join(schedule.wanted_ops), " ".join(schedule.wanted_parts)]

    def _run(self, step: str, for_model: str, for_export: str, name: str, text: str) -> list[str]:
        position, whole = int(step), Schedule(self._steps, for_model=bool(for_model))
        own = [at for at, one in enumerate(whole.steps) if not isinstance(one, str)]
        if position == own[0]:
            self._schedule = whole
        module = parse(text, name)
        module._is_for_export = bool(for_export)
        self._schedule.run_step(position, module)
        for remark in module._graph.take_remarks():
            print(remark, file=sys.stderr)
        if position == own[-1]:
            self._schedule.report(name)
        return [module.to_text(resumable=True)]

    def _answer(self, compute: Callable[[], Sequence[str]]) -> None:
        try:
            parts = ["", *compute()]
        except Error as error:
            parts = [str(error)]
        except Exception:
            parts = [f"a pass failed:\n{traceback.format_exc().rstrip()}"]
        # What a pass has printed comes before what convert-opt prints next.
        sys.stdout.flush()
        self._channel.write(_SIZE.pack(len(parts)))
        for part in parts:
            data = part.encode(errors="backslashreplace")
            self._channel.write(_SIZE.pack(len(data)))
            self._channel.write(data)
        self._channel.flush()

    def _receive(self) -> list[str]:
        """Empty once convert-opt has ended."""
        return [
            self._channel.read(self._size()).decode(errors="backslashreplace")
            for _ in range(self._size())
        ]

    def _size(self) -> int:
        return int.from_bytes(self._channel.read(_SIZE.size), sys.byteorder)


def serve_passes(descriptor: int, plugins: list[Path]) -> None:
    """Run the passes of convert-opt's plugins."""
    os.set_inheritable(descriptor, False)
    with socket.socket(fileno=descriptor) as end, end.makefile("rwb") as channel:
        _Server(channel).serve(plugins)
