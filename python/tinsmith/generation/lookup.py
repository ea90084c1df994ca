"""Drafts for speculative decoding, from what followed the latest tokens earlier in the text."""

from collections.abc import Sequence

# The lengths of the endings that are looked for. One token alone is too seldom followed alike.
_LENGTHS = (4, 3, 2)


class PromptLookup:
    """A wrong draft costs time, so drafts grow while they are right, and else shrink."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._allowed = min(2, most)
        #: For each run of tokens, where the text went on after its latest occurrence.
        self._continuations: dict[tuple[int, ...], int] = {}
        self._indexed = 0

    def draft(self, tokens: Sequence[int], room: int) -> list[int]:
        """`tokens` only grow from call to call."""
        count = min(self._allowed, room)
        if count <= 0:
            return []
        for end in range(self._indexed, len(tokens)):
            for length in _LENGTHS:
                if length <= end:
                    self._continuations[tuple(tokens[end - length : end])] = end
        self._indexed = len(tokens)
        for length in _LENGTHS:
            if start := self._continuations.get(tuple(tokens[-length:])):
                # A match near the end is a text that repeats, and would go on repeating.
                return [tokens[start + i % (len(tokens) - start)] for i in range(count)]
        return []

    def note(self, drafted: int, accepted: int) -> None:
        if drafted:
            wanted = 2 * self._allowed if accepted == drafted else accepted + 1
            self._allowed = min(wanted, self._most)
