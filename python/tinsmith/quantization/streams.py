"""The states of a streaming model, as the float model gives them, for samples without any."""

import re
from collections.abc import Mapping

from tinsmith._arrays import Array
from tinsmith._core import Graph


class Stream:
    """Samples follow each other in time. Each is run once, when it is first met."""

    def __init__(self, graph: Graph, pairs: Mapping[str, object]) -> None:
        """`pairs` are as for `compile`. States that grow are left to start anew."""
        outputs = [name for name, _ in graph.outputs()] if pairs else []
        self._feeders: dict[str, int] = {}
        for name, value in graph.inputs():
            for taken, given in pairs.items():
                match = re.fullmatch(re.escape(taken).replace(r"\*", "(.*)"), name)
                feeder = match and str(given).replace("*", "".join(match.groups()[:1]))
                if feeder in outputs and all(isinstance(x, int) for x in value.shape):
                    self._feeders[name] = outputs.index(feeder)
        # The quantizer changes the graph that it is given.
        self._graph = graph.clone() if self._feeders else graph
        self._before: dict[str, dict[str, Array]] = {}
        self._latest: dict[str, Array] = {}

    def complete(
        self, sample: str, given: dict[str, Array], defaults: dict[str, Array]
    ) -> dict[str, Array]:
        if self._feeders.keys() <= given.keys():
            return defaults | given
        if sample not in self._before:
            self._before[sample] = self._latest
            results = self._graph.interpret({**defaults, **self._latest, **given})
            self._latest = {name: results[output] for name, output in self._feeders.items()}
        return defaults | self._before[sample] | given
