"""Keeps the lengths of a decoder's generated tokens, cache and mask in step."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tinsmith._arrays import Array
from tinsmith.data.decoders import LOGIT_ROWS, DecoderInputs, Signature

# An input, and one of its axes.
_Place = tuple[str, int]
_Sizes = Mapping[str, int]
_ENCODED_LENGTH = 32


class Step(NamedTuple):
    """How many tokens a decoder's cache holds, and how many more it is given."""

    past: int
    fresh: int


class DecoderLengths:
    def __init__(self, signature: Signature, inputs: DecoderInputs, tokens: str) -> None:
        self._inputs = inputs
        self._shapes = shapes = {entry["name"]: entry["shape"] for entry in signature}
        self._fresh = tokens, min(len(shapes[tokens]) - 1, 1)
        growing = [(x, axis) for x in inputs.pasts if (axis := inputs.length_axis(x)) is not None]
        self._pasts = [place for place in growing if not inputs.is_cross(place[0])]
        self._masks = [(name, -1) for name in inputs.masks]
        self._encoded = [(x, 1) for x in inputs.others if inputs.is_cross(x) and len(shapes[x]) > 1]
        self._encoded += [place for place in growing if inputs.is_cross(place[0])]

    @classmethod
    def find(cls, signature: Signature, states: Iterable[str]) -> "DecoderLengths | None":
        """None unless the signature is that of a decoder with a cache."""
        inputs = DecoderInputs(signature, states)
        ranks = {entry["name"]: len(entry["shape"]) for entry in signature}
        # The embeddings or the queries may stand for the tokens.
        embedded = [x for x in inputs.others if ranks[x] >= 3 and not inputs.is_cross(x)]
        tokens = next((x for x in (inputs.tokens, *embedded) if x and ranks[x]), None)
        return cls(signature, inputs, tokens) if tokens and inputs.is_decoder else None

    def sizes(self, given: _Sizes, typical: _Sizes, usual: Step) -> dict[str, int]:
        """Of the dimensions that count tokens."""
        fresh, past, total = (
            self._known(x, given) for x in ([self._fresh], self._pasts, self._masks)
        )
        if past is None and total is not None:
            past = total - (fresh or 1)
        elif past is None:
            is_prompt = (fresh or 1) > 1
            past = 0 if is_prompt else self._known(self._pasts, typical) or usual.past
        if fresh is None and total is not None:
            fresh = total - past
        elif fresh is None:
            fresh = self._known([self._fresh], typical) or usual.fresh
        encoded = self._known(self._encoded, {**typical, **given}) or _ENCODED_LENGTH
        lengths = [
            (self._masks, past + fresh),
            (self._pasts, past),
            ([self._fresh], fresh),
            (self._encoded, encoded),
        ]
        return {
            dim: max(length, 0)
            for places, length in lengths
            for dim in self._dims(places)
            if isinstance(dim, str)
        }

    def beside_tokens(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        """The masks, positions and lengths that go with the shapes of `feed`."""
        tokens, axis = self._fresh
        batch, fresh = len(feed[tokens]) if axis else 1, feed[tokens].shape[axis]
        pasts = [feed[name].shape[axis] for name, axis in self._pasts]
        pasts += [max(feed[name].shape[-1] - fresh, 0) for name, _ in self._masks]
        rows = len(feed[LOGIT_ROWS]) if LOGIT_ROWS in feed else None
        made = self._inputs.beside_tokens(batch, fresh, pasts[0] if pasts else 0, rows)
        return {name: array for name, array in made.items() if array.shape == feed[name].shape}

    def _dims(self, places: Sequence[_Place]) -> list[int | str]:
        return [self._shapes[name][axis] for name, axis in places]

    def _known(self, places: Sequence[_Place], sizes: _Sizes) -> int | None:
        values = (sizes.get(dim) if isinstance(dim, str) else dim for dim in self._dims(places))
        return next((value for value in values if value is not None), None)
