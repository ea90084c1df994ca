"""A whole random graph, from a seed."""

from typing import Any

import numpy as np

from bench.differential import arithmetic, hazards, idioms, layers, movement
from bench.differential.graph import Graph, Rejected, Tensor, names_read
from bench.differential.subgraphs import enclosed

STEPS = [*arithmetic.STEPS, *movement.STEPS, *layers.STEPS, *idioms.STEPS, *hazards.STEPS]
_MOST_ATTEMPTS = 200


def _first_shape(g: Graph) -> list[int | str]:
    def extent(*usual: int, least: int = 1) -> int | str:
        return g.free(g.pick(*usual), least) if g.chance(0.6) else g.pick(*usual)

    batch, channels = extent(1, 1, 1, 2, 3, least=g.pick(1, 1, 1, 0)), g.pick(*layers.CHANNELS[:13])
    sides = (1, 2, 4, 5, 6, 7, 8, 8, 12, 14, 15)
    shape = g.pick(
        *[[batch, channels, extent(*sides), extent(*sides)]] * 5,
        *[[batch, extent(*sides, 33), channels]] * 2,
        [batch, channels, extent(*sides, 40)],
        [extent(*sides, least=g.pick(0, 1)), channels],
        [batch, extent(*sides, least=0), channels],
        [extent(1, 2, 3, 4) for _ in range(g.pick(0, 1, 5, 5))],
    )
    if shape and not g.is_static and g.chance(0.04):
        shape[g.random.randrange(len(shape))] = 0
    return shape


def random_graph(seed: int, is_static: bool = False, is_smooth: bool = False) -> Graph:
    g = Graph(seed, is_static, is_smooth)
    ends: list[Tensor] = [g.input(_first_shape(g))]
    g.tensors.append(ends[0])
    wanted = g.random.randint(4, 30)
    for _ in range(_MOST_ATTEMPTS):
        sources = [x for x in ends if x.dtype == np.float32 and x in g.tensors]
        lists: list[list[Any]] = [g.nodes, g.inputs, g.tensors]
        lengths = list(map(len, lists))
        step, x = g.pick(*STEPS), sources[-1] if g.chance(0.8) else g.pick(*sources)
        try:
            ends.append(enclosed(g, x, step) if g.chance(0.05) else step(g, x))
        except Rejected:
            for some, length in zip(lists, lengths, strict=True):
                del some[length:]
        if len(g.nodes) >= wanted:
            break
    read = set(names_read(g.nodes))
    last = [x for x in ends[1:] if x.name not in read]
    g.outputs = list(dict.fromkeys([*last, *(x for x in g.tensors[1:] if g.chance(0.07))]))
    return g
