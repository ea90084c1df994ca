"""Samples of token ids from a text file."""

import math
from pathlib import Path

import numpy as np

from tinsmith._arrays import Array
from tinsmith.data.tokens import load_tokenizer
from tinsmith.errors import Error

SUFFIX = ".txt"
_TOKENIZER = "tokenizer.json"
# More tokens than these make the weights hardly any better.
_MOST_PASSAGES, _PASSAGE_TOKENS = 16, 256
# A token of English has about the first, and one of any text seldom more than the second.
_USUAL_TOKEN_CHARACTERS, _MOST_TOKEN_CHARACTERS = 4, 16


def find_tokenizer(model: Path, given: Path | None, text: Path) -> Path:
    """A repository on the Hub keeps it one folder above its ONNX files."""
    if given:
        places = [given / _TOKENIZER if given.is_dir() else given]
    elif model.is_file():
        folders = model.absolute().parents
        places = [
            folder / _TOKENIZER for folder in folders[: 2 if folders[0].name == "onnx" else 1]
        ]
    else:
        places = []
    for path in places:
        if path.is_file():
            return path
    if given:
        raise Error(f"{places[0]}: there is no such file")
    raise Error(
        f"{text}: a text needs a {_TOKENIZER} beside the model; or name one with --tokenizer"
    )


def read_passages(path: Path, tokenizer_path: Path, fixed_length: int | None) -> list[Array]:
    """From all over the file. Each has the special tokens that the tokenizer puts first."""
    try:
        text = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise Error(f"{path}: cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Error(f"{path}: is not text in UTF-8; convert it") from None
    if not text:
        raise Error(f"{path}: holds no text")
    tokenizer = load_tokenizer(tokenizer_path)
    length = fixed_length or _PASSAGE_TOKENS
    count = min(math.ceil(len(text) / (length * _USUAL_TOKEN_CHARACTERS)), _MOST_PASSAGES)
    passages = []
    for number in range(count):
        start = number * len(text) // count
        ids = np.array(tokenizer.encode(text[start : start + length * _MOST_TOKEN_CHARACTERS]).ids)
        if ids.size:
            passages.append(np.resize(ids, length) if fixed_length else ids[:length])
    return passages
