"""Random race-free kernels full of atomics do what their source does in a Python loop."""

import random

import numpy as np
import pytest
from determinism.reference import launch_in_python, spread
from determinism.schedules import NATIVE, check

from support.exact import exact_sum
from support.oracle import load

CELLS = 8
SOURCE = """
@wp.kernel
def generated(
    x: wp.array[int],
    y: wp.array[float],
    own: wp.array3d[int],
    a: wp.array2d[int],
    b: wp.array2d[int],
    sums: wp.array2d[float],
):
    i, j = wp.tid()
    u = x[i] + j
    v = x[j]
"""


class ExactCells:
    """`+=` is exact, and any other atomic rounds the cell first."""

    class Cell(list):
        def __iadd__(self, term):
            self.append(term)
            return self

        def copy(self):
            return exact_sum(self, np.float32)

    def __init__(self, start):
        self.shape = start.shape
        self.cells = {index: self.Cell([value]) for index, value in np.ndenumerate(start)}

    def __getitem__(self, index):
        return self.cells[index]

    def __setitem__(self, index, value):
        self.cells[index] = value if isinstance(value, self.Cell) else self.Cell([value])

    def numpy(self):
        return np.array([cell.copy() for cell in self.cells.values()]).reshape(self.shape)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        # Most kernels keep to a few habits, or nearly all would have to run in order.
        rows = ["0", "i", "j", "x[i] & 1"]
        self.rows = {name: self.random.sample(rows, self.pick([1, 1, 2])) for name in "abs"}
        self.kinds = ["add", "sub"] + self.pick([[], [], ["min", "max", "xor", "exch"]])
        self.statements = ["reserve", "reserve", "update", "sum", "sum", "assign"]
        self.statements += self.random.sample(["chain", "reload", "clamp", "leave", "leave"], 1)

    def integer(self, depth=1):
        if depth == 0 or self.random.random() < 0.4:
            return self.pick(["i", "j", "u", "v", "x[i]", "x[0]", "1", "3"])
        return f"({self.integer(depth - 1)} {self.pick('+-^')} {self.integer(depth - 1)})"

    def cell(self, array):
        column = self.pick(["0", "1", f"{self.integer()} & {CELLS - 1}"])
        return f"{self.pick(self.rows[array[0]])}, {column}"

    def atomic(self):
        array = self.pick("ab")
        return f"wp.atomic_{self.pick(self.kinds)}({array}, {self.cell(array)}, {self.integer()})"

    def simple(self):
        own, term = f"own[i, j, {self.pick(range(4))}]", f"y[{self.integer()} & 63]"
        return {
            "reserve": f"{own} = {own} * 3 + {self.atomic()}",
            "update": self.atomic(),
            "sum": f"sums[{self.cell('sums')}] += {term}",
            "assign": f"{self.pick('uv')} = {self.integer(2)} & 255",
            "chain": f"u = {self.atomic()} & 255",
            "reload": f"v = {own} & 255",
            "clamp": f"wp.atomic_max(sums, {self.cell('sums')}, {term})",
            "leave": f"if {self.integer()} & 3 == 1: return",
        }[self.pick(self.statements)]

    def block(self, depth, length):
        for _ in range(length):
            shape = self.pick(["simple", "simple", "if", "if", "for"]) if depth < 3 else "simple"
            if shape == "simple":
                yield self.simple()
                continue
            body = list(self.block(depth + 1, self.pick([1, 1, 2])))
            if shape == "if":
                yield f"if {self.integer()} & {self.pick([1, 3, 15])} {self.pick(['==', '!='])} 1:"
            else:
                yield f"for k{depth} in range({self.integer()} & 3):"
                leave = f"if (k{depth} + v) & 3 == 2: {self.pick(['break', 'continue'])}"
                body.insert(self.pick(range(2)) * len(body), self.pick([leave, "v = v ^ 5"]))
            yield from (f"    {line}" for line in body)

    def source(self):
        return SOURCE + "".join(f"    {line}\n" for line in self.block(1, self.pick([2, 3, 4])))


def check_seed(folder, seed, ways=NATIVE, shapes=((61, 67), (1300, 3))):
    source, rng = Writer(seed).source(), np.random.default_rng(seed)
    print(source)
    kernel, shape = load(folder, source).generated, shapes[seed % len(shapes)]
    rows = max(shape)
    inputs = [rng.integers(256, size=rows, dtype=np.int32), spread(rng, np.float32, 64, 10)]
    integers = [
        np.zeros((*shape, 4), np.int32),
        *rng.integers(99, size=(2, rows, CELLS), dtype="i"),
    ]
    sums = np.ones((rows, CELLS), np.float32)

    expected, exact = [each.copy() for each in integers], ExactCells(sums)
    launch_in_python(kernel, shape, [*inputs, *expected, exact])
    check(kernel, shape, [*inputs, *integers, sums], *expected, exact.numpy(), ways=ways)


@pytest.mark.parametrize("seed", range(8))
def test_random_atomics(tmp_path, seed):
    check_seed(tmp_path, seed)
