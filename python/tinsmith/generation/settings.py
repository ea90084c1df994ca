"""What the small files beside a language model say of it."""

import json
from pathlib import Path
from typing import Any

from tinsmith.errors import Error

#: All that are read.
FILES = (
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "genai_config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "context_length", "max_seq_len", "n_ctx")
# transformers writes about 1e30 for a tokenizer without a limit.
_LONGEST_CONTEXT = 2**31 - 1
# What transformers takes if a model that samples leaves it out.
_USUAL_TOP_K = 50


class Settings:
    def __init__(self, folder: Path, tokenizer_folder: Path | None = None) -> None:
        """A model's file that its own folder lacks may be with the tokenizer."""
        self._folder = tokenizer_folder or folder

        def own(name: str) -> dict[str, Any]:
            return _read(folder / name) or _read(self._folder / name)

        config, genai = own("config.json"), own("genai_config.json")
        self._model = _table(genai, "model") | config | _table(config, "text_config")
        self._generation = _table(genai, "search") | own("generation_config.json")
        self._tokenizer = _read(self._folder / "special_tokens_map.json") | _read(
            self._folder / "tokenizer_config.json"
        )

    @property
    def is_encoder_decoder(self) -> bool:
        return bool(self._model.get("is_encoder_decoder"))

    @property
    def context(self) -> int | None:
        """How many tokens the model can attend to, if that is stated."""
        stated = [*map(self._model.get, _CONTEXT_KEYS), self._tokenizer.get("model_max_length")]
        return next((x for x in stated if isinstance(x, int) and 0 < x <= _LONGEST_CONTEXT), None)

    def token_ids(self, key: str) -> list[int]:
        """Such as "eos_token_id", which may be one id or several."""
        value = self._generation.get(key, self._model.get(key))
        return [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, int)]

    @property
    def sampling(self) -> dict[str, Any]:
        """The model's own choices, as keywords of `Generator.stream`."""
        own = {"temperature": 1.0, "top_k": _USUAL_TOP_K} | self._generation
        names = ["repetition_penalty"]
        names += ["temperature", "top_k", "top_p"] if own.get("do_sample") else []
        return {name: own[name] for name in names if name in own}

    @property
    def special_tokens(self) -> dict[str, str]:
        """By names such as "bos_token"."""
        texts = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in self._tokenizer.items()
            if name.endswith("_token")
        }
        return {name: text for name, text in texts.items() if isinstance(text, str)}

    @property
    def chat_template(self) -> str | None:
        path = self._folder / "chat_template.jinja"
        if path.is_file():
            return path.read_text("utf-8", "replace")
        template = (_read(self._folder / "chat_template.json") | self._tokenizer).get(
            "chat_template"
        )
        if isinstance(template, list):
            named = [x for x in template if isinstance(x, dict) and x.get("name") == "default"]
            template = named[0].get("template") if named else None
        return template if isinstance(template, str) else None


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise Error(f"{path}: cannot read it as JSON: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path}: expected a JSON object")
    return {key: value for key, value in content.items() if value is not None}


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}
