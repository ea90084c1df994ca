"""The libraries that only generation needs. Each is imported when it is first used."""

import importlib
from typing import Any

from tinsmith.errors import Error


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Error(
            f"generating text needs the package {error.name}; "
            "run: pip install tokenizers huggingface_hub jinja2"
        ) from None
