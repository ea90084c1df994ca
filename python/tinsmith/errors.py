"""The errors that Tinsmith raises."""

from collections.abc import Sequence


class Error(Exception):
    """The base of all of them. The message names the file or node, the cause and the remedy."""


class ErasedError(Error):
    """An op or a value was used after its op had been erased."""


class ConstantsNeededError(Error):
    """A shape in the model depends on the values of `inputs`; pass those as `constants`."""

    def __init__(self, message: str, inputs: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.inputs = list(inputs)
