"""Finds the main loop in Mesa's assembly for AMD and Intel, and counts what it does."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from bench.gpu.compilers.drivers import Maker

# What can do a shader's products, the best first.
MULTIPLIERS = ("matrix", "dot", "float")
# The first pattern that an instruction matches gives its kind.
PATTERNS: dict[Maker, Sequence[tuple[str, str]]] = {
    "radeon": (
        ("matrix", r"^v_wmma"),
        ("dot", r"^v_dot4"),
        ("float", r"^v_(dual_|pk_)?(fma|fmac|mac|mad)_(mix_)?f(16|32)"),
        ("shared", r"^ds_"),
        ("load", r"^(buffer|global|scratch)_load"),
        ("wait", r"^s_wait.*(vmcnt|loadcnt)"),
        ("arithmetic", r"^v_|^\(invalid"),
    ),
    "intel": (
        ("shared", r"slm MsgDesc: \( *(load|store)|Surface = 254"),
        ("load", r"MsgDesc: .*(load|read)"),
        ("other", r"^(send|sync|nop|if|else|endif|while|break|halt)"),
        ("matrix", r"^dpas"),
        ("dot", r"^dp4a"),
        ("float", r"^mad\S* +\S+F "),
        ("arithmetic", r"^\w"),
    ),
}
LABEL = r"(?:BB|LABEL)\d+"


class Instruction(NamedTuple):
    kind: str
    name: str
    #: The latest loads that a wait lets go on.
    pending: int


@dataclass(frozen=True)
class MainLoop:
    #: The name of the instruction that multiplies, if any does.
    instruction: str | None
    mads: int
    arithmetic: int
    shared: int
    loads: int
    #: Whether it waits for a load with no product in between.
    stalls: bool

    @property
    def share_of_mads(self) -> float:
        return self.mads / max(self.mads + self.arithmetic + self.shared + self.loads, 1)


def _parse(text: str, maker: Maker) -> tuple[list[Instruction], list[slice]]:
    """The instructions, and the stretch of each jump back."""
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    loops = []
    # Intel describes a message on a line of its own, and puts a predicate first.
    for line in re.sub(r"\n +(?=\S.*MsgDesc)", " ", text).splitlines():
        code = re.sub(r"^\(.f\S+ ", "", line.strip())
        if re.match(f"{LABEL}:", code):
            labels[code.partition(":")[0]] = len(instructions)
        elif ";" in code:
            kind = next((x for x, form in PATTERNS[maker] if re.search(form, code)), "other")
            name = re.split(r"_e32|_e64|[\s(]", code)[0]
            pending = re.search(r"vmcnt\((\d+)\)", code)
            instructions.append(Instruction(kind, name, int(pending[1]) if pending else 0))
            target = re.match(rf"(?:s_c?branch|while).*?({LABEL})", code)
            if target and target[1] in labels:
                loops.append(slice(labels[target[1]], len(instructions)))
    return instructions, loops


def _stalls(loop: Sequence[Instruction], multiplier: str) -> bool:
    def until_product(part: Iterable[Instruction]) -> list[Instruction]:
        return list(takewhile(lambda x: x.kind != multiplier, part))

    loads = 0
    # From one turn's last product to the next turn's first.
    for instruction in until_product(reversed(loop))[::-1] + until_product(loop):
        loads += instruction.kind == "load"
        if instruction.kind == "wait" and instruction.pending < loads:
            return True
    return False


def main_loop(text: str, maker: Maker) -> MainLoop:
    """That with the most products. If no loop has any, the whole shader."""
    instructions, loops = _parse(text, maker)
    used = {x.kind for x in instructions}
    multiplier = next((kind for kind in MULTIPLIERS if kind in used), "float")

    def products(part: Sequence[Instruction]) -> Counter[str]:
        return Counter(x.name for x in part if x.kind == multiplier)

    loop = max((instructions[x] for x in loops), key=lambda x: products(x).total(), default=[])
    is_loop = bool(products(loop))
    body = loop if is_loop else instructions
    kinds = ["arithmetic" if x.kind in MULTIPLIERS else x.kind for x in body]
    names = products(body)
    return MainLoop(
        instruction=max(names, key=names.__getitem__, default=None),
        mads=names.total(),
        arithmetic=kinds.count("arithmetic") - names.total(),
        shared=kinds.count("shared"),
        loads=kinds.count("load"),
        stalls=is_loop and _stalls(body, multiplier),
    )
