"""Reads a tokenizer.json with the library `tokenizers`, which is imported when it is first used."""

import importlib
from pathlib import Path
from typing import Any

from tinsmith.errors import Error


def load_tokenizer(path: Path) -> Any:
    """It neither truncates nor pads, whatever its file says."""
    try:
        library: Any = importlib.import_module("tokenizers")
    except ModuleNotFoundError:
        raise Error(
            "reading text needs the package tokenizers; run: pip install tokenizers"
        ) from None
    try:
        tokenizer = library.Tokenizer.from_str(path.read_text("utf-8"))
        # optimum needs a release before 1.0, whose tokenizers are not compiled.
        if hasattr(tokenizer, "compile"):
            tokenizer.truncation = tokenizer.padding = None
            return tokenizer.compile()
        tokenizer.no_truncation()
        tokenizer.no_padding()
    # Before 1.0, the library raises plain Exceptions.
    except Exception as error:
        raise Error(f"{path}: cannot read the tokenizer: {error}") from None
    return tokenizer
