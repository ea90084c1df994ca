"""What a user sees while a model is downloaded, exported or compiled."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress
from rich.console import Console


@dataclass(frozen=True)
class Progress:
    is_shown: bool

    def say(self, text: str) -> None:
        if self.is_shown:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def step(self, text: str) -> Iterator[None]:
        """On a terminal it is a line with a running clock, which goes away."""
        console = Console(stderr=True)
        if not (self.is_shown and console.is_terminal):
            self.say(text)
            yield
            return
        title = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn(), title, progress.TimeElapsedColumn()
        with progress.Progress(*columns, console=console, transient=True) as line:
            line.add_task(text, total=None)
            yield
