"""The statements that have no block. Each method gives the lines of one."""

import itertools
from typing import NamedTuple

import numpy as np

from host_fuzz.programs import SIZE
from host_fuzz.views import LENGTHS, Buffer, Views, whole


class Kind(NamedTuple):
    dtype: str
    feature: str | None
    value: str  # Of one element, given a small integer.


KINDS = {
    "float": Kind("float", None, "0.{}"),
    "int": Kind("int", None, "{}"),
    "double": Kind("wp.float64", "float64", "0.{}"),
    "long": Kind("wp.int64", "int64", "{} * 2**34 + 5"),
    "pair": Kind("wp.vec2ui", "uint64-view", "wp.vec2ui({}, 70000)"),
    "body": Kind("Body", "struct-array", "Body(0.{0}, {0}, -0.5)"),
}


class Grid(NamedTuple):
    name: str
    count: int  # Of its points.
    feature: str = "grid"


def launch(kernel, dim, *arguments):
    return f"wp.launch({kernel}, {dim}, [{', '.join(arguments)}])"


class Statements(Views):
    def __init__(self, seed, allowed, buffers):
        super().__init__(seed, allowed, buffers)
        self.grids = [Grid("fixed", 8, "outside-grid")] if "outside-grid" in allowed else []
        self._numbers = itertools.count()

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def constant(self):
        return self.pick(["0.3", "0.7", "-0.6", "1.1", "-0.9"])

    def scalar(self):
        return self.scalar_as("scalar")

    def scalar_as(self, feature):
        if not self.takes(feature, 0.6):
            return self.constant()
        self.used.add("scalar")
        if not self.takes("scalar-arithmetic", 0.7):
            return "dt"
        # The result of a `wp.float32` is a Python float, so each operation has `dt` on one side.
        text = self.pick(["dt / 3.0", "dt * 0.7", "0.1 + dt", "dt - 0.3", "0.3 / dt", "-dt"])
        for _ in range(self.pick([0, 0, 1, 2])):
            text = self.pick(["({}) * dt", "({}) / dt", "({}) + dt", "dt - ({})"]).format(text)
        return text

    def value(self, kind):
        return KINDS[kind].value.format(self.random.randint(1, 9))

    def data(self, kind, length):
        if kind in ("float", "double"):
            return f"ramp({length}, {self.constant()})"
        element = "Body(0.1 * i, i, 0.5)" if kind == "body" else KINDS[kind].value.format("i")
        return f"[{element} for i in range({length})]"

    def any_target(self):
        return self.pick(b for b in self.buffers if b.is_writable)

    def pair_of_lines(self):
        """Floats to read, and floats to write."""
        written = self.line(self.target(), self.pick(LENGTHS))
        return self.input_for(written), written

    def temporary(self):
        kinds = [k for k, kind in KINDS.items() if kind.feature in self.allowed]
        kind, name = self.pick(["float", "float", "int", *kinds]), self.fresh("t")
        dtype, feature, _ = KINDS[kind]
        self.used |= {feature} - {None}
        buffer, peers = Buffer(name, kind), [b for b in self.buffers if b.kind == kind]
        if kind == "float" and self.takes("empty", 0.3):
            a, b = (self.use(self.line(self.source(), SIZE)) for _ in range(2))
            lines = [f"{name} = wp.empty({SIZE}, float)"]
            lines.append(launch("mix", SIZE, a, b, self.scalar(), name))
        elif kind == "float" and self.takes("vec3-view", 0.2):
            lines = [f"{name} = wp.zeros({SIZE // 3}, wp.vec3)"]
            lines.append(launch("turn", SIZE // 3, self.use(self.points(self.source())), name))
            buffer = Buffer(f"{name}.view(float).flatten()", features=frozenset({"vec3-view"}))
        elif peers and self.takes("clone", 0.4):
            lines = [f"{name} = wp.clone({self.use(self.line(self.pick(peers), SIZE))})"]
        elif self.takes("full", 0.4):
            lines = [f"{name} = wp.full({SIZE}, {self.value(kind)}, dtype={dtype})"]
        elif self.takes("from-data"):
            lines = [f"{name} = wp.array({self.data(kind, SIZE)}, dtype={dtype})"]
        else:
            lines = [f"{name} = wp.zeros({SIZE}, {dtype})"]
        if kind != "float":
            lines.append(launch(f"to_{kind}", SIZE, self.use(whole(self.source())), name))
        self.buffers.append(buffer)
        return lines

    def elementwise(self):
        a, out = self.pair_of_lines()
        if self.random.random() < 0.7 and (a.buffer != out.buffer or self.takes("read-back", 1)):
            return [launch("relax", len(a.cells), self.use(a), self.scalar(), self.use(out))]
        inputs = self.use(a), self.use(self.input_for(out)), self.scalar()
        return [launch("mix", len(a.cells), *inputs, self.use(out))]

    def conversion(self):
        buffer, length = self.pick(b for b in self.buffers if b.kind != "float"), self.pick(LENGTHS)
        other = self.use(self.line(buffer, length))
        if self.random.random() < 0.5:
            floats = self.use(self.line(self.source(), length))
            return [launch(f"to_{buffer.kind}", length, floats, other)]
        floats = self.use(self.line(self.target(), length))
        return [launch(f"from_{buffer.kind}", length, other, floats)]

    def two_axes(self):
        rows, target = self.pick([3, 4, 6]), self.target()
        shape = self.random.randint(2, rows), self.random.randint(2, SIZE // rows)
        buffers = self.source(but=target), target
        views = [self.sliced(self.table(b, rows, SIZE // rows), *shape) for b in buffers]
        return [launch("shear", shape, *map(self.use, views))]

    def with_a_row(self):
        rows, name = self.pick([2, 3, 4]), self.fresh("rows")
        table = self.use(self.table(self.target(), rows, SIZE // rows))
        row = f"{name}[{self.pick(range(rows))}]"
        if self.takes("overlapping-stores", 0.3):
            kernel = "exchange"
        else:
            kernel = "from_row" if self.takes("read-back") else "to_row"
        return [f"{name} = {table}", launch(kernel, SIZE // rows, name, row)]

    def vectors(self):
        count, target = self.pick([8, 4, 3]), self.target()
        views = self.points(self.source(but=target), count), self.points(target, count)
        self.used.add("vec3-view")
        return [launch("turn", count, *map(self.use, views))]

    def atomic(self):
        length, target = self.pick(LENGTHS), self.target()
        views = self.line(self.source(but=target), length), self.line(self.source("int"), length)
        out = self.line(target, self.pick([1, 3, 8]))
        return [launch("scatter", length, *map(self.use, (*views, out)))]

    def struct_argument(self):
        out = self.line(self.target(), self.pick(LENGTHS))
        rest = self.line(self.source(but=out.buffer), self.pick(LENGTHS))
        stiffness = self.scalar_as("scalar-in-struct")
        fields = stiffness, str(self.pick(range(4))), self.use(rest), self.use(out)
        return [launch("pull", len(out.cells), f"Spring({', '.join(fields)})")]

    def fill(self):
        view = self.line(self.any_target(), self.pick([2, 4, 6]))
        call = self.pick(["zero_()", f"fill_({self.value(view.buffer.kind)})"])
        return [f"{self.use(view)}.{call}"]

    def assign(self):
        view = self.line(self.any_target(), self.pick([2, 4, 6]))
        return [f"{self.use(view)}.assign({self.data(view.buffer.kind, len(view.cells))})"]

    def _numpy(self, line_for):
        """The array is made in the statement, so it is the same however often a block runs."""
        name, length = self.fresh("host"), self.pick([4, 6, 8])
        lines = [f"{name} = np.array(ramp({length}, {self.constant()}), np.float32)"]
        for _ in range(2):
            target = self.use(self.line(self.target(), length))
            lines += [line_for(name, length, target), f"{name} *= -1.5"]
        return lines

    def numpy_assign(self):
        return self._numpy(lambda host, length, target: f"{target}.assign({host})")

    def numpy_argument(self):
        return self._numpy(lambda host, n, target: launch("relax", n, host, "0.7", target))

    def copy(self):
        target = self.any_target()
        others = [b for b in self.buffers if b.kind == target.kind and b != target]
        if self.takes("overlapping-copy", 0.4 if others else 1):
            source = target
        elif others:
            source = self.pick(others)
        else:
            target = self.target()
            source = self.source(but=target)
        views = [
            self.sliced(self.table(buffer, 4, 6), self.pick([3, 4]), self.pick([3, 6]))
            if self.may("reshape", 0.25)
            else self.line(buffer, self.pick(LENGTHS))
            for buffer in (target, source)
        ]
        count = self.random.randint(2, min(12, *(view.cells.size for view in views)))
        offsets = [self.random.randint(0, view.cells.size - count) for view in views]
        return [f"wp.copy({', '.join(map(str, [*map(self.use, views), *offsets, count]))})"]

    def as_integers(self):
        length, target = self.pick([4, 6, 12]), self.target()
        out = self.use(self.line(target, length))
        other = self.use(self.line(self.source(but=target), length))
        bits = np.float32(self.constant()).view(np.int32)
        forms = [
            launch("flip32", length, f"{out}.view(wp.uint32)"),
            launch("from_int", length, f"{other}.view(wp.int32)", out),
            launch("relax", length, other, "0.3", f"{out}.view(wp.int32).view(float)"),
            f"wp.copy({out}.view(wp.uint32), {other}.view(wp.uint32))",
            f"{out}.view(wp.int32).fill_({bits})",
        ]
        return [self.pick(forms)]

    def as_uint64(self):
        if any(b.kind == "pair" for b in self.buffers):
            view = self.line(self.target("pair"), self.pick(LENGTHS))
        else:
            suffix = f".view(wp.uint32).reshape(({SIZE // 2}, 2)).view(wp.vec2ui)"
            view = self.sliced(whole(self.target()).then(suffix, np.arange(SIZE // 2)), 6)
        return [launch("flip64", len(view.cells), f"{self.use(view)}.view(wp.uint64)")]

    def operator(self):
        if self.random.random() < 0.5:
            target, name, length = self.target(), self.fresh("part"), self.pick(LENGTHS)
            out, a = self.line(target, length), self.line(self.source(but=target), length)
            return [f"{name} = {self.use(out)}", f"{name} {self.pick('+-')}= {self.use(a)}"]
        a, b = (self.use(self.line(self.source(), SIZE)) for _ in range(2))
        if self.random.random() < 0.7:
            b = f"({b} * ({self.scalar_as('scalar-in-operator')}))"
        self.buffers.append(Buffer(name := self.fresh("t")))
        return [f"{name} = {a} {self.pick('+-*')} {b}"]

    def sum(self):
        target, length = self.target(), self.pick([4, 6, 12])
        count = self.pick([1, 1, 2])
        inputs = [self.use(self.line(self.source(but=target), length)) for _ in range(count)]
        function, out = ["array_sum", "array_inner"][count - 1], self.use(self.line(target, 1))
        return [f"wp.utils.{function}({', '.join(inputs)}, out={out})"]

    def scan(self):
        kind, length = self.pick(["float", "float", "int"]), self.pick([4, 6, 8])
        a = out = self.line(self.target(kind), length)
        if kind == "float" and self.random.random() < 0.7:
            a = self.line(self.source(but=out.buffer), length)
        return [f"wp.utils.array_scan({self.use(a)}, {self.use(out)}, {self.pick([True, False])})"]

    def _sort(self, kind):
        """The second half of each array is scratch, so nothing may read it afterwards."""
        keys, order, half = self.fresh("keys"), self.fresh("order"), SIZE // 2
        target = self.use(self.line(self.target(kind), half))
        return [
            f"{keys} = wp.zeros({SIZE}, {kind})",
            f"{order} = wp.array(list(range({SIZE})), dtype=int)",
            f"wp.copy({keys}, {target})",
            f"wp.utils.radix_sort_pairs({keys}, {order}, {half})",
            f"wp.copy({target}, {keys}, count={half})",
            launch("from_int", half, f"{order}[:{half}]", self.use(self.line(self.target(), half))),
        ]

    def sort(self):
        return self._sort("int")

    def float_sort(self):
        return self._sort("float")

    def _build(self, grid):
        points = self.use(self.points(self.source(), grid.count))
        radius = "dt" if self.takes("scalar", 0.3) else self.pick(["0.5", "0.75", "1.25"])
        return f"{grid.name}.build({points}, {radius})"

    def new_grid(self):
        self.grids.append(grid := Grid(self.fresh("grid"), self.pick([8, 8, 6])))
        return [f"{grid.name} = wp.HashGrid(4, 4, 4)", self._build(grid), *self.query(grid)]

    def rebuild(self):
        grid = self.pick(each for each in self.grids if each.feature == "grid")
        return [self._build(grid), *self.query(grid)]

    def query(self, grid=None):
        grid, target = grid or self.pick(self.grids), self.target()
        self.used.add(grid.feature)
        points, out = self.use(self.points(self.source(but=target))), self.use(self.line(target, 8))
        if self.takes("id-in-struct", 0.35):
            return [launch("query_struct", 8, f"Search({grid.name}.id, {points})", out)]
        if self.takes("id-in-array"):
            self.used.add((other := self.pick(self.grids)).feature)
            ids = f"wp.array([{grid.name}.id, {other.name}.id], dtype=wp.uint64)"
            return [launch("query_each", 8, ids, points, out)]
        return [launch("query", 8, f"{grid.name}.id", points, out)]
