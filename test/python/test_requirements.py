"""The oldest versions that the package allows have what it uses."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def test_typer_takes_options_of_the_type_literal():
    [typer] = [x for x in map(Requirement, PROJECT["dependencies"]) if x.name == "typer"]
    assert "0.18.0" not in typer.specifier
