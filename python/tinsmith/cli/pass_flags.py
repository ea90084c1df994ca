"""The options that name passes, and the scripts that define the user's own."""

import runpy
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from tinsmith.errors import Error
from tinsmith.graph.passes import Pass, registered
from tinsmith.graph.schedule import Schedule


def run_plugins(paths: Iterable[Path]) -> list[Pass]:
    """Gives the passes that they define. As under Python, each can import what lies beside it."""
    before = registered()
    for path in paths:
        sys.path.append(str(path.absolute().parent))
        try:
            runpy.run_path(str(path))
        except Exception as error:
            raise Error(f"{path}: the plugin failed: {type(error).__name__}: {error}") from None
    return [one for one in registered() if one not in before]


@dataclass(frozen=True)
class PassFlags:
    passes: Annotated[
        str, typer.Option(metavar="NAME,...", help="Passes to run before the built-in phases.")
    ] = ""
    plugin: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE.py", help="A script that defines passes of your own; may be repeated."
        ),
    ] = None

    def schedule(self) -> Schedule:
        """Runs the plugins, so that their passes are known."""
        defined = run_plugins(self.plugin or ())
        if defined and not self.passes:
            names = ",".join(one.name for one in defined)
            print(f"warning: no pass of the plugin runs without --passes {names}", file=sys.stderr)
        return Schedule(self.passes)
