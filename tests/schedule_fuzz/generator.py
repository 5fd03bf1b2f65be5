"""Writes kernels whose indices follow their threads and loops, as those of stencils and layers
do."""

import contextlib
import random
from typing import NamedTuple

import numpy as np

_EXTENTS = {1: [(1, 70)], 2: [(1, 7), (3, 37)], 3: [(1, 4), (1, 4), (3, 21)]}
_PLAIN = ["{r}", "{r}", "{r} + {d}", "{r} - {d}"]
_FOLDED = [
    "({r} + {d}) % {n}",
    "({r} - {d} + {n}) % {n}",
    "({r} + {n} - {d}) % {n}",
    "wp.max({r} - {d}, 0)",
    "wp.min({r} + {d}, {n} - 1)",
    "wp.clamp({r} - {d}, 0, {n} - 1)",
    "wp.abs({r} - {d})",
    "wp.where({r} >= {d}, {r} - {d}, {d} - {r})",
    "wp.where({r} + {d} < {n}, {r} + {d}, 0)",
    "wrapped({r} - {d}, {n})",
    "({r} + {d}) & 31",
    "{r} + shift",
    "{n} - 1 - ({r})",
]
_RARE = ["{d}", "shift", "-1", "({r}) // 2", "2 * ({r})", "({r}) % 3"]
_HELPERS = """
@wp.func
def wrapped(k: int, n: int):
    if k < 0:
        k += n
    return k

"""


class Case(NamedTuple):
    source: str
    extents: tuple[int, ...]
    arguments: list


class _Writer:
    def __init__(self, rng):
        self.rng, self.rank = rng, rng.choice([1, 1, 2, 2, 2, 3])
        self.real = rng.choice(["float", "float", "float", "wp.float64"])
        self.threads = list("ijk"[: self.rank])
        self.counters, self.numbers, self.lines, self.depth = [], [], [], 1
        self.ndims = {name: rng.randint(1, max(self.rank, 2)) for name in ("x", "y", "a", "b")}
        self.has_vectors = self.real == "float" and rng.random() < 0.25
        self.has_filter = rng.random() < 0.15  # Then `a` gets only its weights' sums.
        self.columns = rng.random() < 0.15

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def block(self, header, *counters):
        self.line(header)
        before = self.counters, self.numbers
        self.counters, self.numbers = [*self.counters, *counters], list(self.numbers)
        self.depth += 1
        yield
        self.depth -= 1
        self.counters, self.numbers = before

    def place(self, array):
        rng, ndim = self.rng, self.ndims[array]
        variables = self.threads[-ndim:]
        if self.counters and rng.random() < 0.5 or len(variables) < ndim:
            pool = [*self.threads, *self.counters]
            variables = rng.sample(pool, min(ndim, len(pool)))
        variables = ["0"] * (ndim - len(variables)) + variables
        indices = []
        for axis, r in enumerate(variables[::-1] if self.columns else variables):
            if self.counters and r in self.threads and rng.random() < 0.4:
                r = f"{r} {rng.choice('++-')} {rng.choice(self.counters)}"
            kinds = rng.choices([_PLAIN, _FOLDED, _RARE], [10, 8, 1])[0]
            n = f"{array}.shape[{axis}]"
            indices.append(rng.choice(kinds).format(r=r, n=n, d=rng.choice([1, 1, 2, 3])))
        return f"{array}[{', '.join(indices)}]"

    def window(self):
        return ", ".join([*["0"] * (self.ndims["x"] - 1), f"{self.threads[-1]} + tap"])

    def number(self, depth=0):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.35 and self.numbers:
            return rng.choice(self.numbers)
        if roll < 0.7 or depth > 1:
            return self.place(rng.choice("xy"))
        a, b = self.number(depth + 1), self.number(depth + 1)
        return rng.choice([f"{a} * {b}", f"({a} - {b})", f"wp.sin({a})", f"-{a}", f"{a} / {b}"])

    def condition(self):
        rng, variable = self.rng, self.rng.choice([*self.threads, *self.counters])
        tests = [f"{variable} > 0", f"{variable} != shift", f"{variable} + 1 < a.shape[0]"]
        return rng.choice([*tests, f"{self.number(2)} > 0.0", f"{variable} % 2 == 0"])

    def add(self):
        target = self.rng.choice("b" if self.has_filter else "aab")
        if target == "a" or not self.has_vectors:
            return self.line(f"{self.place(target)} {self.rng.choice('+-')}= {self.number()}")
        if self.rng.random() < 0.3:
            return self.line(f"{self.place(target)}[{self.rng.randrange(3)}] += {self.number()}")
        parts = ", ".join(self.number(2) for _ in range(3))
        self.line(f"{self.place(target)} += wp.vec3({parts})")

    def loop(self):
        rng, counter = self.rng, f"c{len(self.lines)}"
        total = f"s{len(self.lines)}"
        self.line(f"{total} = {self.real}(0.0)")
        trips = rng.choice(["few", "few", "many", "1, few + 1", "few - 1, -1, -1"])
        with self.block(f"for {counter} in range({'few' if self.counters else trips}):", counter):
            self.line(f"{total} += {self.number(1)}")
            self.statements(rng.randint(0, 2))
        self.numbers.append(total)

    def statements(self, count):
        rng, own = self.rng, f"own[{', '.join(self.threads)}]"
        for kind in rng.choices(range(6), [8, 3, 2, 3, 1, 0.4], k=count):
            if kind == 1:
                self.line(f"t{len(self.lines)} = {self.number()}")
                self.numbers.append(f"t{len(self.lines) - 1}")
            elif kind == 2 and self.depth < 4:
                for header in (f"if {self.condition()}:", "else:")[: rng.randint(1, 2)]:
                    with self.block(header):
                        self.statements(rng.randint(0, 1))
                        self.add()
            elif kind == 3 and len(self.counters) < 2:
                self.loop()
            elif kind == 4:
                self.line(f"t{len(self.lines)} = {own}")
                self.numbers.append(f"t{len(self.lines) - 1}")
                self.line(f"{own} = {self.number()}")
            elif kind == 5:
                with self.block(f"if {self.condition()}:"):
                    self.line("continue" if self.counters else "return")
            else:
                self.add()

    def source(self):
        self.line(f"{', '.join(self.threads)} = wp.tid()")
        self.statements(self.rng.randint(1, 5))
        if self.has_filter:
            with self.block("for tap in range(few):", "tap"):
                taps = self.rng.choices(["tap", "1", "tap + shift", "i"], k=self.ndims["a"] - 1)
                self.line(f"a[{', '.join([*taps, 'tap'])}] += {self.number()} * x[{self.window()}]")
        self.add()
        types = {**dict.fromkeys([*self.ndims, "own"], self.real)}
        types["b"] = "wp.vec3" if self.has_vectors else self.real
        ndims = {**self.ndims, "own": self.rank}
        params = [f"{x}: wp.array(dtype={types[x]}, ndim={ndims[x]})" for x in types]
        header = f"def kernel(few: int, many: int, shift: int, {', '.join(params)}):"
        return "\n".join([_HELPERS, "@wp.kernel", header, *self.lines, ""])


def _numbers(rng, shape, dtype):
    """Sums that are easy, that tie, that span too many binades, or that are not finite."""
    values, kind = rng.normal(size=shape), rng.integers(6)
    if kind == 1:
        values = np.round(values * 2) / 2
    elif kind == 2:
        values *= 2.0 ** rng.integers(-40, 40, shape)
    elif kind == 3:
        values = np.sign(values) * 2.0 ** rng.choice([0, -24, -25, -53, -54, -60], shape)
    elif kind == 4:
        odd = [0.0, -0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-44, np.finfo(dtype).max]
        values = np.where(rng.random(shape) < 0.2, rng.choice(odd, shape), values)
    return values.astype(dtype)


def generate(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    writer = _Writer(rng)
    source, dtype = writer.source(), np.float32 if writer.real == "float" else np.float64
    extents = tuple(rng.randint(*bounds) for bounds in _EXTENTS[writer.rank])
    many = rng.randint(4, 11)
    # With little room to spare, some indices are out of range.
    room = max(*extents, many, 32 * ("& 31" in source)) + rng.choice([0, 3, *[3 + many] * 6])
    room *= 2 if "2 * (" in source else 1
    arrays = []
    for name, ndim in writer.ndims.items():
        shape = tuple(room + rng.randrange(2) for _ in range(ndim))
        array = _numbers(
            numbers, (*shape, 3) if name == "b" and writer.has_vectors else shape, dtype
        )
        arrays.append(
            np.asfortranarray(array) if array.ndim == ndim and rng.random() < 0.1 else array
        )
    scalars = [rng.choice([0, 1, 2, 3, 3, 3]), many, rng.randint(-3, 3)]
    return Case(source, extents, [*scalars, *arrays, _numbers(numbers, extents, dtype)])
