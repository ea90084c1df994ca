"""Writes the manual's page of options, and their types for Python, from the compiler's schema."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from tinsmith import _core
from tinsmith.compiler.options import OPTIONS, Option

from tools.reference import ROOT, table

INTRODUCTION = """\
# Options

<!-- `./dev docs` writes this page from the options that the back ends declare. -->

`tinsmith compile`, `tinsmith verify` and `convert-opt` take these flags, and `tinsmith.compile`,
`tinsmith.verify` and `tinsmith.emit_spirv` take the keywords. In Python, a flag that may be
repeated is a list, and one of the form `NAME=VALUE` is a dict.

```sh
tinsmith compile model.onnx --target vulkan --precision f16 --keep-f32 logits --no-portable
```

```python
tinsmith.compile("model.onnx", "vulkan", precision="f16", keep_f32=["logits"], portable=False)
```

A target refuses an option that it lacks, unless the option has its default value or is marked
*ignored elsewhere*. An NPU without `,cpu` gets no native code, so the options for processors and
kernels do nothing there."""

TARGETS = """\
A back end answers to one or more names for `--target`. It has its own [phases](commands.md#phases),
and decomposes the [composite ops](ops.md#composite-ops) that it does not keep whole."""

PYTHON_TYPES = {
    "flag": "bool",
    "text": "str | None",
    "path": "str | os.PathLike[str] | None",
    "list": "str | Sequence[str]",
    "repeated": "Sequence[str]",
    "pairs": "Mapping[str, object] | None",
}

KEYWORDS = '''\
"""The back ends' options for type checkers. `./dev docs` writes this file from their schema."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict


class CompileOptions(TypedDict, total=False):'''


def _flag(option: Option) -> str:
    if option.kind == "flag":
        return f"`--{option.name}`" + (f", `--no-{option.name}`" if option.default else "")
    value = "|".join(option.choices) or option.value_name
    return f"`--{option.name} {value}{',...' * (option.kind == 'list')}`"


def _row(option: Option) -> list[str]:
    notes = ["May be repeated."] * (option.kind in ("repeated", "pairs"))
    notes += ["Ignored elsewhere."] * option.is_ignored_elsewhere
    notes += ["`verify` switches it off."] * option.is_off_when_verifying
    default = ("on" if option.default else "off") if option.kind == "flag" else option.default
    return [_flag(option), f"`{option.keyword}`", default, " ".join([option.help, *notes])]


def _backend_row(targets: list[str]) -> list[str]:
    backend = _core.Backend(targets[0])
    columns = targets, backend.phases, backend.kept_composites
    return [", ".join(f"`{name}`" for name in names) for names in columns]


def options_page() -> Iterator[str]:
    yield INTRODUCTION
    backends = _core.describe_backends()
    groups: dict[str, list[Option]] = {}
    for option in OPTIONS.values():
        is_common = len(option.backends) == len(backends)
        owners = "every target" if is_common else " and ".join(option.backends)
        groups.setdefault(owners, []).append(option)
    for owners, options in groups.items():
        yield f"## For {owners}"
        yield table(["flag", "keyword", "default", "meaning"], map(_row, options))
    yield from ("## Back ends", TARGETS)
    yield table(["targets", "phases", "keeps whole"], map(_backend_row, backends.values()))


def keywords_file() -> Iterator[str]:
    yield KEYWORDS
    for option in OPTIONS.values():
        yield textwrap.fill(option.help, 100, initial_indent="    #: ", subsequent_indent="    #: ")
        word = "str | " if option.shorthand else ""
        yield f"    {option.keyword}: {word}{PYTHON_TYPES[option.kind]}"


def files() -> dict[Path, str]:
    return {
        ROOT / "docs/options.md": "\n\n".join(options_page()) + "\n",
        ROOT / "python/tinsmith/compiler/keywords.py": "\n".join(keywords_file()) + "\n",
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
        print(f"Wrote {path.relative_to(ROOT)}")
