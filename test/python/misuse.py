"""Calls the graph API at random, with sense and nonsense: `misuse.py FIRST_SEED END_SEED`."""

import contextlib
import random
import re
import sys
from pathlib import Path

import numpy as np
import tinsmith
from small_models import X, dense_layer

REFERENCE = (Path(__file__).parents[2] / "docs" / "ops.md").read_text()
# Each op's number of operands, and its attributes with their kinds.
OPS = {
    name: (operands.count("("), dict(re.findall(r"`(\w+)` \((.*?)\)", attributes)))
    for name, operands, attributes in re.findall(
        r"^\| `(tin.\w+)` \|.*\|(.*)\|(.*)\|$", REFERENCE, re.M
    )
}
SHAPED = {"tin.reshape", "tin.broadcast", "tin.slice", "tin.pad", "tin.iota", "tin.extents"}
INTEGERS = [0, 0, 1, 1, 1, 2, 2, 3, -1, 2**62, 2**63 - 1, -(2**63)]
NONSENSE = [None, True, "", "batch +", 1.5, 2**70, [[1]], {}, np.ones(2), float("nan")]
PASSES = ["cse", "canonicalize", "simplify", "decompose", "legalize", "layout", "fuse"]
FEEDS = {"x": X, "image": np.ones((1, 4, 4, 4), np.float32)}


class User:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.modules = [tinsmith.load(dense_layer())]
        self.module = self.modules[0]
        self.module.add_input("image", FEEDS["image"].shape)
        self.ops, self.values = [], []

    def look_around(self):
        """Handles are kept, so that stale ones and other modules' get used too."""
        self.ops = self.ops[-3:] + list(self.module.walk())
        self.values = self.values[-3:] + list(self.module.inputs.values()) * 2
        self.values += [value for op in self.module.walk() for value in op.results]
        self.random.shuffle(self.ops)
        self.random.shuffle(self.values)

    def argument(self, kind):
        if self.random.random() < 0.05:
            return self.pick(NONSENSE)
        if kind in ("integers", "extents"):
            choices = INTEGERS + ["batch", "2*batch - 1", "other"] * (kind == "extents")
            return [self.pick(choices) for _ in range(self.pick([0, 1, 2, 2, 2, 4]))]
        choices = {"integer": INTEGERS, "flag": [False, True], "float": [0.5], "array": [X, X[0]]}
        return self.pick(choices.get(kind) or re.findall(r"\w+", kind))

    def build(self):
        name = self.pick([name for name, (_, kinds) in OPS.items() if kinds] * 3 + list(OPS))
        count, kinds = OPS[name]
        first = self.pick(self.values)
        operands = [first, *(self.pick([first, first, 2, *self.values[:2]]) for _ in range(4))]
        keywords = {key: self.argument(kind) for key, kind in kinds.items()}
        if name in SHAPED or self.random.random() < 0.1:
            keywords["shape"] = self.argument("extents")
        if name == "tin.cast":
            keywords["dtype"] = self.pick(["bool", "int8", "int64", "float16"])
        place = self.pick([{}, {}, {"after": self.pick(self.ops)}, {"before": self.pick(self.ops)}])
        builder = tinsmith.Builder(self.module, **place)
        value = builder.op(name, *operands[: count - self.pick([0, 0, 0, 0, 1])], **keywords)
        self.module.add_output(str(self.random.random()), value)

    def edit(self, module=None):
        op, value, other = self.pick(self.ops), self.pick(self.values), self.pick(self.values)
        key, kind = self.pick([*OPS.get(op.name, (0, {}))[1].items(), ("my.note", "integer")])
        self.pick(
            [
                op.erase,
                lambda: op.replace(value),
                lambda: op.set_operand(self.pick([0, 0, 1, 7]), value),
                lambda: op.set_attribute(key, self.pick([None, *[self.argument(kind)] * 3])),
                lambda: value.replace_uses(other),
                lambda: self.pick(value.users or [op]).set_operand(0, other),
                self.module.remove_dead_ops,
            ]
        )()

    def edit_in_a_pass(self):
        self.module.run_passes([self.pick(PASSES[:2]), tinsmith.Pass("edit", self.edit)])

    def read(self):
        op, value = self.pick(self.ops), self.pick(self.values)
        return repr([op, value, value.uniform, value.constant, value.users, dict(op.attributes)])

    def use(self):
        self.pick(
            [
                lambda: self.module.run_passes(self.pick(PASSES)),
                lambda: self.module.interpret(FEEDS),
                lambda: tinsmith.parse(self.module.to_text(resumable=True)),
                lambda: self.modules.append(self.module.cut(outputs=["y"])),
                lambda: self.modules.append(self.module.clone()),
            ]
        )()

    def act(self, step):
        self.look_around()
        # Edits outside a pass come last, as they mostly leave IR that nothing else accepts.
        actions = [self.build] * 5 + [self.edit_in_a_pass, self.read, self.use]
        if step >= 60:
            actions += [self.edit] * 4
        if self.ops:
            self.pick(actions)()


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(seed, flush=True)
        user = User(seed)
        for step in range(80):
            with contextlib.suppress(tinsmith.Error):
                user.act(step)
