"""A flag for each option of the back ends."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tinsmith.compiler.options import OPTIONS, Option


def parameter_name(option: Option) -> str:
    return option.name.replace("-", "_")


def _parameter(option: Option) -> inspect.Parameter:
    """It is None unless the flag is given."""
    flag, text, metavar = f"--{option.name}", option.help, option.value_name or None
    kind: Any = Path if option.kind == "path" else str
    if option.kind == "flag":
        kind = bool
        flag += f"/--no-{option.name}" if option.default else ""
    elif option.kind in ("repeated", "pairs"):
        kind = list[str]
        text += " May be repeated."
    elif option.kind == "list":
        metavar = f"{metavar},..."
    elif option.choices:
        kind, metavar = Literal[*option.choices], None
    if option.default:
        text += f"  [default: {option.name if option.kind == 'flag' else option.default}]"
    declaration = typer.Option(flag, help=text, metavar=metavar, show_default=False)
    return inspect.Parameter(
        parameter_name(option),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, declaration],
    )


def _value(option: Option, given: Any) -> object:
    if option.kind == "list":
        return given.split(",")
    if option.kind == "pairs":
        return dict(_pair(option, text) for text in given)
    return given


def _pair(option: Option, text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not (value or text == option.shorthand):
        raise typer.BadParameter(
            f"expected {option.value_name}, not {text!r}", param_hint=f"--{option.name}"
        )
    return name, value


class OptionFlags:
    """A group of flags for `with_flags`."""

    __signature__ = inspect.Signature(list(map(_parameter, OPTIONS.values())))

    def __init__(self, **flags: Any) -> None:
        #: Those that were given, as `tinsmith.compile` takes them.
        self.keywords: dict[str, Any] = {
            keyword: _value(option, given)
            for keyword, option in OPTIONS.items()
            if (given := flags.get(parameter_name(option))) is not None
        }


class VerifiedOptionFlags(OptionFlags):
    """Without those that `verify` sets by itself."""

    __signature__ = inspect.Signature(
        [_parameter(option) for option in OPTIONS.values() if not option.is_off_when_verifying]
    )
