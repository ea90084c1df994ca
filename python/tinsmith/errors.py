"""The errors that Tinsmith raises."""

from collections.abc import Sequence


class Error(Exception):
    """The base of all of them. The message names the file or node, the cause and the remedy."""


class TerminatedError(Error):
    """A run was stopped by the flag `terminate` of its options."""


class ErasedError(Error):
    """An op or a value was used after its op had been erased."""


class InputsNeededError(Error):
    """A model can be imported once the `values`, `shapes` or `ranks` of these inputs are given."""

    def __init__(
        self,
        message: str,
        values: Sequence[str] = (),
        shapes: Sequence[str] = (),
        ranks: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.values, self.shapes, self.ranks = list(values), list(shapes), list(ranks)


class ConstantsNeededError(InputsNeededError):
    """A shape in the model depends on the values of `inputs`; pass those as `constants`."""

    @property
    def inputs(self) -> list[str]:
        return self.values


class UnmatchedPatternWarning(UserWarning):
    """A pattern was run and changed nothing."""
