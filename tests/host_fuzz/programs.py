"""A program as a tree of statements, and its source."""

from typing import NamedTuple

SIZE = 24  # The elements of every array but `out`, counting a vec3 as three.
ROWS = 10  # Of `out`, which gets a row for each temporary.

_IMPORTS = ["import numpy as np", "import treadle as wp", "from host_fuzz.kernels import *"]
_OUTSIDE = {
    "outside-array": [f"table = wp.array(ramp({SIZE}, 0.8), dtype=float)"],
    "outside-grid": [
        "fixed = wp.HashGrid(4, 4, 4)",
        "fixed.build(wp.array(np.sin(np.arange(24.0)).reshape(8, 3), dtype=wp.vec3), 0.75)",
    ],
}
_SIGNATURE = (
    "def program(x: Floats, p: Points, dt: float, state: Floats, k: Ints, out: wp.array2d[float]):"
)


class Statement(NamedTuple):
    """Lines that stand or fall together, such as a loop and its countdown.

    A part is a line, or an indented block: a tuple of statements and lines.
    """

    parts: tuple
    features: frozenset


class Program(NamedTuple):
    seed: int
    body: tuple
    has_x64: bool

    @property
    def features(self):
        return _features(self.body) | ({"x64"} if self.has_x64 else set())

    @property
    def source(self):
        outside = [line for name in _OUTSIDE if name in self.features for line in _OUTSIDE[name]]
        return "\n".join([*_IMPORTS, "", *outside, _SIGNATURE, *_lines(self.body, "    "), ""])


def _features(node):
    if isinstance(node, Statement):
        return node.features | _features(node.parts)
    return frozenset() if isinstance(node, str) else frozenset().union(*map(_features, node))


def _lines(block, indent):
    for item in block or ["pass"]:
        for part in item.parts if isinstance(item, Statement) else [item]:
            if isinstance(part, str):
                yield indent + part
            else:
                yield from _lines(part, indent + "    ")


def edits(block, replacements):
    """The block with each statement replaced in turn, from the last, and at any depth."""
    for i, statement in reversed(list(enumerate(block))):
        if isinstance(statement, str):
            continue
        for new in replacements(statement):
            yield (*block[:i], *new, *block[i + 1 :])
        parts = statement.parts
        for j, part in enumerate(parts):
            for inner in () if isinstance(part, str) else edits(part, replacements):
                edited = statement._replace(parts=(*parts[:j], inner, *parts[j + 1 :]))
                yield (*block[:i], edited, *block[i + 1 :])
