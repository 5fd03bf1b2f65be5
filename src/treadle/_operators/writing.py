"""Writes a stage as a kernel, with one operation to a line.

u(I + 1) - u     ->     i0 = tid()
                        v0 = a0[i0 + 1]
                        v1 = a0[i0]
                        v2 = v0 - v1
                        out0[i0] = v2
"""

import itertools
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from treadle._fields import expressions as x
from treadle._fields.expressions import Expression, Shape
from treadle._fields.functions import FUNCTIONS
from treadle._fields.indices import Coordinate, Entry, Fold, Index, Point
from treadle._kernel import Kernel
from treadle._operators import spelling
from treadle._operators.planning import MOST_AXES, Box, Stage, Store, components_in
from treadle._types import ArrayType


class ArrayForm(NamedTuple):
    """An array that a launch takes or makes. An output with a `start` is filled with that first."""

    shape: Shape
    dtype: Any
    components: int
    start: Any = None

    @property
    def type(self) -> ArrayType:
        """One number alone is an array of one."""
        rank = len(self.shape) - self.components
        return ArrayType(spelling.kernel_type(self.dtype, self.shape[rank:]), max(rank, 1))

    @property
    def extents(self) -> Shape:
        return self.shape[: len(self.shape) - self.components] or (1,)


class StageLaunch(NamedTuple):
    """The kernel takes the arrays of `inputs`, then `numbers`, and then `outputs`."""

    kernel: Kernel
    extents: Shape
    inputs: dict[Expression, ArrayForm]
    numbers: list[Any]
    outputs: list[ArrayForm]


class StageWriter:
    def __init__(self, boxes: Mapping[Expression, Box]) -> None:
        """`boxes` has what earlier stages have stored."""
        self._boxes, self._lines, self._depth = boxes, list[str](), 1
        self._known: ChainMap[Hashable, str] = ChainMap()
        self._names = (f"v{k}" for k in itertools.count())
        self._inputs: dict[Expression, ArrayForm] = {}
        self._numbers: dict[tuple[Any, bytes], Any] = {}

    def written(self, name: str, stage: Stage) -> StageLaunch:
        if max(store.rank for store in stage.stores) > MOST_AXES:
            raise ValueError(
                f"`{name}`: a field in an operator has at most {MOST_AXES} dimensions. Map over "
                "the others with `fields.vmap`."
            )
        if isinstance(stage.owner, x.Scan):
            extents, outputs = self._scan(stage.owner, stage)
        elif isinstance(stage.owner, x.Reduced):
            extents, outputs = self._reduction(stage.owner, *stage.stores)
        else:
            extents, outputs = self._stores(stage.stores)
        types: list[tuple[str, Any]] = [
            (f"a{k}", a.type) for k, a in enumerate(self._inputs.values())
        ]
        types += [
            (f"c{k}", spelling.kernel_type(dtype)) for k, (dtype, _) in enumerate(self._numbers)
        ]
        types += [(f"out{k}", output.type) for k, output in enumerate(outputs)]
        stores_all = all(output.start is None for output in outputs)
        kernel = spelling.kernel_from(name, "".join(self._lines), tuple(types), stores_all)
        numbers = [number.item() for number in self._numbers.values()]
        return StageLaunch(kernel, extents or (1,), self._inputs, numbers, outputs)

    def _stores(self, stores: Sequence[Store]) -> tuple[Shape, list[ArrayForm]]:
        shifts = [store.shifts or (0,) * store.rank for store in stores]
        spans = [
            [(a, a + n) for a, n in zip(each, x.shape, strict=False)]
            for each, x in zip(shifts, stores, strict=True)
        ]
        extents = tuple(max(stop for _, stop in column) for column in zip(*spans, strict=True))
        threads = [Index(Coordinate(k), 0, 0, extent - 1) for k, extent in enumerate(extents)]
        self._start(range(len(extents)))
        guards = [self._inside(threads, span) for span in spans]
        # All are computed before any is stored, so that they can share what they load.
        plain = [store for store, guard in zip(stores, guards, strict=True) if not guard]
        self._share_branches(
            [(each.expression, point) for each in plain for point in each.points()]
        )
        values = list(map(self._elements, stores, guards))
        for k, (store, guard) in enumerate(zip(stores, guards, strict=True)):
            with self._block(guard and f"if {guard}:"):
                self._store(
                    k, store, [a + -b for a, b in zip(threads, shifts[k], strict=True)], values[k]
                )
        return extents, [ArrayForm(x.shape, x.expression.dtype, x.components) for x in stores]

    def _elements(self, store: Store, guard: str = "") -> list[str]:
        """Those of one thread, which are zeros unless the guard holds."""
        wanted = [(store.expression, point) for point in store.points()]
        zero = spelling.literal(np.zeros((), store.expression.dtype)[()])
        names = [self._assign(str(zero)) for _ in wanted] if guard else []
        with self._block(guard and f"if {guard}:"):
            self._share_branches(wanted)
            values = [self._value(*each) for each in wanted]
            for name, value in zip(names, values, strict=False):
                self._line(f"{name} = {value}")
        return names or values

    def _reduction(self, reduced: x.Reduced, store: Store) -> tuple[Shape, list[ArrayForm]]:
        self._start(range(store.rank))
        for point in store.points():
            value = self._value(store.expression, point)
            cell = self._subscript([point[k] + -store.box[k].start for k in reduced.kept])
            atomic = "add" if reduced.name == "sum" else reduced.name
            self._line(f"atomic_{atomic}(out0, {cell}, {value})")
        shape = tuple(store.shape[k] for k in reduced.kept)
        return store.shape[: store.rank], [ArrayForm(shape, reduced.dtype, 0, reduced.start)]

    def _scan(self, scan: x.Scan, stage: Stage) -> tuple[Shape, list[ArrayForm]]:
        k, stores = scan.axis, dict(zip(scan.steps, stage.stores, strict=True))
        shape, along = stage.stores[0].shape[: scan.ndim], stage.stores[0].box[k]
        self._start([axis for axis in range(scan.ndim) if axis != k])
        first, names = Index.fixed(along[0 if scan.forward else -1]), dict[x.State, list[str]]()
        for state, store in stores.items():
            starts = [(*point[:k], first, *point[k + 1 :]) for point in store.points()]
            names[state] = [self._assign(self._value(state.first, point)) for point in starts]
        steps = f"{len(along)}" if scan.forward else f"{len(along) - 1}, -1, -1"
        with self._block(f"for i{k} in range({steps}):"):
            for state, store in stores.items():
                for name, point in zip(names[state], store.points(), strict=True):
                    self._known[state, point] = self._assign(name)
            values = {state: self._elements(store) for state, store in stores.items()}
            for state in stores:
                for name, value in zip(names[state], values[state], strict=True):
                    self._line(f"{name} = {value}")
            threads = [Index(Coordinate(axis), 0, 0, n - 1) for axis, n in enumerate(shape)]
            for number, member in enumerate(stage.kept):
                self._store(number, stores[member.state], threads, values[member.state])
        kept = [stores[member.state] for member in stage.kept]
        outputs = [ArrayForm(each.shape, each.expression.dtype, each.components) for each in kept]
        return (*shape[:k], *shape[k + 1 :]), outputs

    def _start(self, axes: Sequence[int]) -> None:
        if axes:
            self._line(f"{', '.join(f'i{axis}' for axis in axes)} = tid()")

    def _store(self, k: int, store: Store, cell: Sequence[Index], values: Sequence[str]) -> None:
        value = f"out{k}_element({', '.join(values)})" if store.components else values[0]
        self._line(f"out{k}[{self._subscript(cell)}] = {value}")

    def _line(self, text: str) -> None:
        self._lines.append(f"{'    ' * self._depth}{text}\n")

    def _assign(self, text: str) -> str:
        self._line(f"{(name := next(self._names))} = {text}")
        return name

    @contextmanager
    def _block(self, heading: str) -> Iterator[None]:
        """With no heading, there is none."""
        before = self._depth, self._known
        if heading:
            self._line(heading)
            self._depth, self._known = self._depth + 1, self._known.new_child()
        yield
        self._depth, self._known = before

    def _value(self, expression: Expression, point: Point) -> str:
        key = expression, point = x.unmoved(expression, point)
        if key not in self._known:
            self._known[key] = self._computed(expression, point)
        return self._known[key]

    def _computed(self, expression: Expression, point: Point) -> str:
        if isinstance(expression, x.Given) or expression in self._boxes:
            return self._loaded(expression, point)
        if isinstance(expression, x.Constant):
            key = expression.dtype, expression.value.tobytes()
            if (text := spelling.literal(expression.value)) is None:
                self._numbers.setdefault(key, expression.value)
            return text or f"c{list(self._numbers).index(key)}"
        if isinstance(expression, x.Counting):
            return self._assign(f"int32({self._index(point[0])})")
        if isinstance(expression, x.State):
            raise TypeError("A scan's state can be used only in its own cell, and within its body.")
        reads = list(expression.reads(point))
        if isinstance(expression, x.Mapped):
            return self._assign(_applied(expression, [self._value(*read[:2]) for read in reads]))
        if reads[-1].arm is None:
            return self._value(*reads[-1][:2])
        self._branch([(expression, point)])
        return self._known[expression, point]

    def _share_branches(self, wanted: Sequence[tuple[Expression, Point]]) -> None:
        """Computes under one `if` those that start with the same test."""
        alike: dict[Hashable, list[tuple[Expression, Point]]] = {}
        for key in dict.fromkeys(x.unmoved(*each) for each in wanted):
            expression, point = key
            if isinstance(expression, x.Patched) and expression not in self._boxes:
                if key not in self._known and len(list(expression.reads(point))) == 2:
                    alike.setdefault(expression.test(point), []).append(key)
        for keys in alike.values():
            if keys := [key for key in keys if key not in self._known]:
                self._branch(keys)

    def _branch(self, keys: Sequence[tuple[Expression, Point]]) -> None:
        """They have one test, and their last two reads are its arms."""
        first, point = keys[0]
        if isinstance(first, x.Patched):
            condition = self._inside(point, first.box)
        else:
            condition = self._value(*next(first.reads(point))[:2])
        names = [next(self._names) for _ in keys]
        for heading, arm in (f"if {condition}:", -2), ("else:", -1):
            wanted = [list(expression.reads(point))[arm][:2] for expression, point in keys]
            with self._block(heading):
                self._share_branches(wanted)
                for name, each in zip(names, wanted, strict=True):
                    self._line(f"{name} = {self._value(*each)}")
        self._known.update(zip(keys, names, strict=True))

    def _loaded(self, expression: Expression, point: Point) -> str:
        box = self._boxes.get(expression) or tuple(map(range, expression.shape))
        if expression not in self._inputs:
            shape, known = tuple(map(len, box)), getattr(expression, "components", None)
            components = components_in(shape) if known is None else known
            self._inputs[expression] = ArrayForm(shape, expression.dtype, components)
        name = f"a{list(self._inputs).index(expression)}"
        at = [index + -span.start for index, span in zip(point, box, strict=True)]
        rank = len(at) - self._inputs[expression].components
        key = name, tuple(at[:rank])
        if key not in self._known:
            self._known[key] = self._assign(f"{name}[{self._subscript(at[:rank])}]")
        element = self._known[key]
        return self._assign(f"{element}[{self._subscript(at[rank:])}]") if at[rank:] else element

    def _inside(self, point: Sequence[Index], box: Sequence[tuple[int, int]]) -> str:
        """A condition, which is empty if it always holds."""
        tests = []
        for index, (first, stop) in zip(point, box, strict=True):
            for is_needed, comparison, bound in (
                (index.low < first, ">=", first),
                (index.high >= stop, "<", stop),
            ):
                if is_needed:
                    tests.append(f"{self._base(index.base)} {comparison} {bound - index.offset}")
        return " and ".join(tests)

    def _subscript(self, indices: Sequence[Index]) -> str:
        return ", ".join(map(self._index, indices)) or "0"

    def _index(self, index: Index) -> str:
        if index.base is None:
            return str(index.offset)
        return spelling.shifted(self._base(index.base), index.offset)

    def _base(self, base: Any) -> str:
        if isinstance(base, Coordinate):
            return f"i{base.axis}"
        key = (base, base.position.low < 0, base.position.high) if isinstance(base, Fold) else base
        if key not in self._known:
            if isinstance(base, Entry):
                text = f"checked_entry({self._value(base.table, base.point)}, {base.extent})"
            else:
                mode, position, extent = base
                text = spelling.fold(
                    mode, self._index(position), position.low, position.high, extent
                )
            self._known[key] = self._assign(text)
        return self._known[key]


def _applied(mapped: x.Mapped, operands: Sequence[str]) -> str:
    own = mapped.operands[-1].dtype
    if mapped.name == "astype":
        is_test = mapped.dtype == bool
        return (
            f"{operands[0]} != {own.name}(0)" if is_test else f"{mapped.dtype.name}({operands[0]})"
        )
    name = "logical_not" if (mapped.name, own) == ("invert", bool) else mapped.name
    return FUNCTIONS[name].text.format(*operands, type=own.name)
