"""The options of one request for text."""

import math
import operator
import reprlib
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, TypedDict

from tinsmith.errors import Error

#: Kernels take up to 8 rows at little more than the cost of one: a token and its draft.
MOST_DRAFT_TOKENS = 7


class GenerateOptions(TypedDict, total=False):
    """The keywords of `Generator.stream`, which docs/generate.md explains. None is the default."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    stop_tokens: Sequence[int] | None
    ignore_eos: bool
    draft_tokens: int | None
    template_variables: Mapping[str, Any] | None


@dataclass(frozen=True)
class Request:
    max_tokens: int = 512
    temperature: float = 0
    top_k: int = 0
    top_p: float = 1
    repetition_penalty: float = 1
    seed: int | None = None
    stop: Sequence[str] = ()
    stop_tokens: Sequence[int] = ()
    ignore_eos: bool = False
    draft_tokens: int = MOST_DRAFT_TOKENS
    template_variables: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, options: GenerateOptions, models_own: Mapping[str, Any]) -> "Request":
        for name in options.keys() - GenerateOptions.__annotations__.keys():
            raise TypeError(f"generating text takes no keyword argument {name!r}")
        given: dict[str, Any] = {name: x for name, x in options.items() if x is not None}
        if isinstance(given.get("stop"), str):
            given["stop"] = [given["stop"]]
        # They only mean something to a model that samples.
        implied = {"temperature": 1} if given.keys() & {"top_k", "top_p"} else {}
        return cls(**{**implied, **models_own, **given})

    def __post_init__(self) -> None:
        self._check("max_tokens", Integral, 0, math.inf, "a count")
        self._check("temperature", Real, 0, sys.float_info.max, "0 or more")
        self._check("top_k", Integral, 0, math.inf, "a count, or 0 for all")
        self._check("top_p", Real, 0, 1, "from 0 to 1")
        self._check("repetition_penalty", Real, 0.01, 100, "a factor such as 1.1")
        self._check(
            "draft_tokens", Integral, 0, MOST_DRAFT_TOKENS, f"from 0 to {MOST_DRAFT_TOKENS}"
        )
        if self.seed is not None:
            self._check("seed", Integral, 0, math.inf, "a whole number, 0 or more")
        if not (
            isinstance(self.stop, Collection) and all(isinstance(x, str) and x for x in self.stop)
        ):
            raise Error(f"stop must be strings that are not empty, not {self.stop!r}")
        token_ids(self.stop_tokens, "stop_tokens")

    def _check(self, name: str, kind: type, low: float, high: float, wanted: str) -> None:
        value: Any = getattr(self, name)
        if not isinstance(value, kind) or not low <= float(value) <= high:  # type: ignore[arg-type]
            raise Error(f"{name} must be {wanted}, not {value!r}")


def token_ids(values: Any, what: str) -> list[int]:
    try:
        ids = list(map(operator.index, values))
    except TypeError:
        raise Error(f"{what} must be a list of token ids, not {reprlib.repr(values)}") from None
    if min(ids, default=0) < 0:
        raise Error(f"{what} has the token id {min(ids)}, which is negative")
    return ids
