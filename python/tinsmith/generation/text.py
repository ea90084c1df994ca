"""From text to tokens, and from a stream of tokens back to whole characters."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tinsmith.data.tokens import load_tokenizer
from tinsmith.errors import Error

# What a tokenizer decodes the bytes of an unfinished character to.
_REPLACEMENT = "\ufffd"
# The longest character has four bytes, and so at most as many tokens.
_TOKENS_OF_A_CHARACTER = 4


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        path = folder / "tokenizer.json"
        if not path.is_file():
            raise Error(
                f"{folder}: there is no tokenizer.json; name the model's folder or its name on the "
                "Hub with --tokenizer"
            )
        self._tokenizer = load_tokenizer(path)

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Error("the prompt is not valid Unicode; give it in UTF-8") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """Without the special tokens."""
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))

    def id_of(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def special_id_of(self, token: str) -> int | None:
        found = self.id_of(token)
        return found if found is not None and not self.decode([found]) else None

    def pieces(self, ids: Iterable[int], before: Sequence[int] = ()) -> Iterator[str]:
        """The text of `ids` as soon as its characters are whole.

        A token's text may depend on the one before, as its leading space does. So each is decoded
        behind some that have been shown already, at first the end of `before`.
        """
        window = self._whole_end(before)
        shown, count = self.decode(window), len(window)
        for token in ids:
            window.append(token)
            text = self.decode(window)
            if len(text) > len(shown) and not text.endswith(_REPLACEMENT):
                yield text[len(shown) :]
                del window[:count]
                shown, count = self.decode(window), len(window)
        if rest := self.decode(window)[len(shown) :]:
            yield rest

    def _whole_end(self, ids: Sequence[int]) -> list[int]:
        ends = (list(ids[-count:]) for count in range(1, _TOKENS_OF_A_CHARACTER + 1))
        return next((x for x in ends if self.decode(x)[:1] not in ("", _REPLACEMENT)), [])


class StopStrings:
    """Ends a stream of text before the first of some strings, which may span its pieces."""

    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = strings
        self.was_found = False

    def cut(self, pieces: Iterable[str]) -> Iterator[str]:
        held = ""
        for piece in pieces:
            held += piece
            if starts := [held.index(string) for string in self._strings if string in held]:
                held, self.was_found = held[: min(starts)], True
                break
            if safe := self._length_before_a_start(held):
                yield held[:safe]
                held = held[safe:]
        if held:
            yield held

    def _length_before_a_start(self, text: str) -> int:
        """Up to where the text might be the start of a stop string."""
        for at in range(len(text) if self._strings else 0):
            if any(string.startswith(text[at:]) for string in self._strings):
                return at
        return len(text)
