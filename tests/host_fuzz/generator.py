"""Writes the program for a seed: chooses its features, its statements and their blocks."""

import random

from host_fuzz.features import (
    CONTROL_FLOW,
    DIFFERENTIABLE_ON_CPU_ONLY,
    FEATURES,
    NOT_CAPTURABLE,
    NOT_DIFFERENTIABLE,
)
from host_fuzz.programs import ROWS, SIZE, Program, Statement
from host_fuzz.statements import Statements, launch
from host_fuzz.views import Buffer, whole

_DEEPEST = 2
_ONLY_OUTERMOST = frozenset({"inner-graph", "inner-tape"})
_NEEDS = {
    "overlapping-copy": "copy",
    "transpose": "reshape",
    "overlapping-stores": "row-overlap",
    "row-overlap": "reshape",
    "scalar-arithmetic": "scalar",
    "scalar-in-struct": "scalar",
    "scalar-in-operator": "scalar",
    "grid": "vec3-view",
    "outside-grid": "vec3-view",
    "grid-in-block": "grid",
    "rebuild": "grid",
    "id-in-struct": "grid",
    "id-in-array": "grid",
}


class _Writer(Statements):
    def __init__(self, seed, allowed):
        buffers = [
            Buffer("k", "int"),
            Buffer("p.view(float).flatten()", "float", False, frozenset({"vec3-view"})),
            Buffer("table", "float", False, frozenset({"outside-array"})),
            Buffer("x", is_writable=False),
            Buffer("state"),
        ]
        super().__init__(seed, allowed, [b for b in buffers if b.features <= allowed])
        self.depth, self.graphs = 0, []

    def statement(self, write=None, feature=None):
        if not write:
            menu = [row for row in self._menu() if row[1] is None or row[1] in self.allowed]
            write, feature, _ = self.random.choices(menu, [row[2] for row in menu])[0]
        outer, self.used = self.used, {feature} - {None}
        statement = Statement(tuple(write()), frozenset(self.used))
        self.used = outer
        return statement

    def _menu(self):
        """Each way to write a statement, with its feature and its weight."""
        yield from [
            (self.temporary, None, 4),
            (self.elementwise, None, 5),
            (self.conversion, None, 2),
            (self.two_axes, "reshape", 1),
            (self.with_a_row, "row-overlap", 1.5),
            (self.vectors, "vec3-view", 1),
            (self.atomic, "atomic", 1.5),
            (self.struct_argument, "struct-argument", 1.5),
            (self.fill, "fill", 1.5),
            (self.assign, "assign", 1.5),
            (self.numpy_assign, "numpy-assign", 1.5),
            (self.numpy_argument, "numpy-argument", 1.5),
            (self.copy, "copy", 3),
            (self.as_integers, "int-view", 3),
            (self.as_uint64, "uint64-view", 2),
            (self.operator, "operator", 1.5),
            (self.sum, "sum", 1),
            (self.scan, "scan", 1),
            (self.sort, "sort", 0.7),
            (self.float_sort, "float-sort", 1),
            (self.new_grid, "grid-in-block" if self.depth else "grid", 1.5),
            (self.capture, "inner-graph", 3),
            (self.tape, "inner-tape", 3),
        ]
        if self.grids:
            yield self.query, None, 1.5
        if any(grid.feature == "grid" for grid in self.grids):
            yield self.rebuild, "rebuild", 6
        if self.graphs:
            yield self.replay, None, 2
        if self.depth < _DEEPEST:
            yield from [(self.branch, "branch", 2), (self.loop, "loop", 2)]

    def block(self, without=frozenset()):
        """What a block makes stays inside it, so it ends by mixing that into an outer array."""
        outer = self.allowed, self.buffers, self.grids
        self.allowed = self.allowed - _ONLY_OUTERMOST - without
        self.buffers, self.grids = list(self.buffers), list(self.grids)
        self.depth += 1
        body = [self.statement() for _ in range(self.random.randint(1, 3))]
        made = self.buffers[len(outer[1]) :]
        self.allowed, self.buffers, self.grids = outer
        self.depth -= 1
        return (*body, *(self._drain(each, self.target()) for each in made))

    def _drain(self, buffer, target):
        def write():
            source, out = self.use(whole(buffer)), self.use(whole(target))
            if buffer.kind == "float":
                return [launch("relax", SIZE, source, "0.7", out)]
            return [launch(f"from_{buffer.kind}", SIZE, source, out)]

        return self.statement(write)

    def _condition(self, stem, most):
        name, floats = self.fresh(stem), self.use(self.line(self.source(), most))
        return name, [f"{name} = wp.zeros(1, int)", launch("count_positive", 1, floats, name)]

    def branch(self):
        flag, parts = self._condition("flag", 1)
        arms = self.pick([["on_true"], ["on_false"], *[["on_true", "on_false"]] * 2])
        for arm in arms:
            parts += [f"def {flag}_{arm}():", self.block()]
        return [*parts, f"wp.capture_if({flag}, {', '.join(f'{a}={flag}_{a}' for a in arms)})"]

    def loop(self):
        trips, parts = self._condition("trips", 3)
        body = (*self.block(), launch("count_down", 1, trips))
        return [*parts, f"def {trips}_body():", body, f"wp.capture_while({trips}, {trips}_body)"]

    def capture(self):
        name, body = self.fresh("capture"), self.block(NOT_CAPTURABLE)
        self.graphs.append(name)
        return [f"with wp.ScopedCapture() as {name}:", body, f"wp.capture_launch({name}.graph)"]

    def replay(self):
        return [f"wp.capture_launch({self.pick(self.graphs)}.graph)"]

    def tape(self):
        tape, weights, loss = map(self.fresh, ("tape", "weights", "loss"))
        source, target = self.use(whole(self.source())), self.use(whole(self.target()))
        graphs, self.graphs = self.graphs, []  # An active tape refuses to replay one.
        body = self.block(NOT_DIFFERENTIABLE | DIFFERENTIABLE_ON_CPU_ONLY | CONTROL_FLOW)
        self.graphs = graphs
        self.buffers.append(Buffer(gradient := self.fresh("t")))
        return [
            f"{weights} = wp.zeros({SIZE}, requires_grad=True)",
            f"{loss} = wp.zeros(1, requires_grad=True)",
            launch("relax", SIZE, source, "1.1", weights),
            f"with wp.Tape() as {tape}:",
            (
                launch("relax", SIZE, weights, "0.7", target),
                *body,
                launch("energy", SIZE, target, loss),
            ),
            f"{tape}.backward({loss})",
            f"{gradient} = {weights}.grad",
        ]

    def _result(self, row, buffer):
        if buffer.kind != "float":
            return self._drain(buffer, Buffer(f"out[{row}]"))
        return self.statement(lambda: [f"wp.copy(out[{row}], {self.use(whole(buffer))})"])

    def body(self):
        given = len(self.buffers)
        body = [self.statement(self.temporary)]
        for _ in range(self.random.randint(4, 12)):
            if len(self.buffers) - given < ROWS:
                body.append(self.statement())
        # A few temporaries are no result, so that there is dead work to prune.
        kept = [buffer for buffer in self.buffers[given:] if self.random.random() < 0.9]
        return (*body, *(self._result(row, buffer) for row, buffer in enumerate(kept)))


def _with_needs(feature):
    return {feature, *(_with_needs(_NEEDS[feature]) if feature in _NEEDS else ())}


def generate(seed, without=frozenset()):
    """Each program draws on a part of the features, so that those meet each other often."""
    rng = random.Random(f"features {seed}")
    share = rng.choice([0.3, 0.5, 0.8])
    allowed = {name for name in FEATURES if rng.random() < share}
    allowed = {needed for name in allowed for needed in _with_needs(name)}
    for group, probability in (NOT_DIFFERENTIABLE, 0.5), (NOT_CAPTURABLE, 0.5), ({"x64"}, 0.6):
        if rng.random() < probability:
            allowed -= group
    allowed = {name for name in allowed if _with_needs(name).isdisjoint(without)}
    return Program(seed, _Writer(seed, frozenset(allowed)).body(), "x64" in allowed)
