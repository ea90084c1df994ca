"""The inputs that a sample may leave out: states, and a decoder's mask and positions."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from tinsmith._arrays import Array
from tinsmith.data.decoders import DecoderInputs, Signature


class Defaults:
    def __init__(self, signature: Signature, states: Iterable[str]) -> None:
        """`states` name inputs, with * for any text."""
        names = [one["name"] for one in signature]
        patterns = [state.replace("[", "[[]").replace("?", "[?]") for state in states]
        kept = [name for name in names if any(fnmatchcase(name, x) for x in patterns)]
        self.decoder = DecoderInputs(signature, kept)
        needed = {self.decoder.tokens, *self.decoder.others}
        if self.decoder.tokens is None:
            needed = set(names) - set(self.decoder.pasts)
        #: The inputs that every sample must have.
        self.needed = [name for name in names if name in needed] or names
        self._batched = {one["name"]: one["shape"][:1] for one in signature}

    def beside(self, given: Mapping[str, Array]) -> dict[str, Array]:
        """Values for all inputs that are not needed. States are as at the start of a text."""
        decoder = self.decoder
        if decoder.tokens is None:
            return decoder.empty_pasts(self._batch_of(given))
        ids = given[decoder.tokens]
        batch, fresh = (1, 1, *ids.shape)[-2:]
        lengths = [
            given[name].shape[axis]
            for name in decoder.pasts
            if name in given and not decoder.is_cross(name)
            if (axis := decoder.length_axis(name)) is not None and axis < given[name].ndim
        ]
        past = max(lengths, default=0)
        return decoder.empty_pasts(batch) | decoder.beside_tokens(batch, fresh, past)

    def _batch_of(self, given: Mapping[str, Array]) -> int:
        named = (x for name, x in given.items() if "batch" in str(self._batched[name]).lower())
        return next((len(array) for array in named if array.ndim), 1)
