"""Makes a kernel run one device's part of its launch, on windows of its arrays.

It still sees the whole launch's `tid` and the whole arrays' shapes, which come in one more
parameter. With a halo of one cell, and `%first` and `%n` loaded from there:

    %i = tid() 0                                 %i = add(tid() 0, %first)
    %k = index(rem(%i + 1, shape(%u)), …)   ->   %k = index(rem(%i + 1, %n), %n)
    load(%u, %k)                                 load(%u, index(tid() 0 + 2, shape(%u)))

Checks that cannot fail are dropped, so here nothing is left of the remainder.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from treadle._analysis.access.bounds import subscripts_of
from treadle._analysis.access.division import Division, Window, fixed_offset
from treadle._analysis.access.nest import argument_loads
from treadle._analysis.access.reach import Reach
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Effect, Function, Instr, Value, own_effect
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I32
from treadle._passes.dead_code import needed_by, reduced_to

# Only a fault in the analysis could fail this check.
_IN_WINDOW = ops.Subscript(0, "a device's window", along=ops.Axis("the place", 0))


class Column(NamedTuple):
    """One number that the kernel reads from its last parameter.

    It has a value for each block of devices along launch axis `axis`, or one for all if that is
    None.
    """

    axis: int | None
    values: tuple[int, ...]


def localised(reach: Reach, division: Division) -> tuple[Function, list[Column]]:
    rewriter = _Localise(reach, division)
    function = rewriter.kernel()
    effects = [
        instr
        for instr in function.body.walk()
        if own_effect(instr) >= Effect.RAISES and instr.op is not ops.ALLOCATE
        if instr.op is not ops.INDEX or instr.results[0] in rewriter.unproved
    ]
    return reduced_to(function, needed_by(function.body, effects), False), rewriter.columns


def _columns(reach: Reach, division: Division) -> dict[Hashable, Column]:
    """Every size and origin that the kernel may need.

    None is compiled in as a constant, so the same code serves every device and other sizes too.
    """
    columns: dict[Hashable, Column] = {}

    def describe(key: Hashable, axis: int, window: Window) -> None:
        rows = [(window.start(b), *window.needed[b], *window.own(b)) for b in window.blocks]
        names = "start", "first", "stop", "own first", "own stop"
        for name, values in zip(names, zip(*rows, strict=True), strict=True):
            columns[key, name] = Column(axis, values)
        columns[key, "extent"] = Column(None, (window.extent,))

    for axis, window in division.threads.items():
        describe(axis, axis, window)
    for position, (array, windows) in enumerate(zip(reach.arrays, division.cells, strict=True)):
        for k, window in windows.items():
            describe((position, k), array.following[k].axis, window)
        for k, extent in enumerate(() if array.is_touched else reach.sizes.shapes[position]):
            columns[(position, k), "extent"] = Column(None, (extent,))
    return columns


class _Localise(Rewriter):
    def __init__(self, reach: Reach, division: Division) -> None:
        columns, params = _columns(reach, division), reach.kernel.body.params
        table = Value(Buffer(I32.size * len(columns), 0))
        super().__init__(builder := Builder([*fresh(params), table]))
        self.columns, self.unproved = list(columns.values()), set[Value]()
        self._reach, self._division = reach, division
        self._positions = {param: position for position, param in enumerate(params)}
        self._numbers = {
            key: builder.load(ops.Place(table, Const(I32, I32.size * k), ()), I32)[0]
            for k, key in enumerate(columns)
        }
        self._offset = functools.cache(fixed_offset)
        # Coordinates that go on past the launch's ends, and the true ones.
        self._unwrapped = {
            axis: builder.apply(op.ADD, builder.tid(axis), self._numbers[axis, "start"])
            for axis in division.threads
        }
        self._coordinates = {
            axis: self._wrapped(value, axis) if division.threads[axis].wraps else value
            for axis, value in self._unwrapped.items()
        }

    def kernel(self) -> Function:
        builder, kernel = self.builder, self._reach.kernel
        arguments = builder.body.params[:-1]
        self.copies.update(zip(kernel.body.params, arguments, strict=True))
        condition: Value = TRUE
        for axis, window in self._division.threads.items():
            if any(stop - first < window.size for first, stop in window.needed):
                condition = builder.apply(op.AND, condition, self._is_among(axis, ""))
        if condition == TRUE:
            return self.function(kernel, arguments)
        # Later passes look for arguments' loads outside any branch.
        for load in argument_loads(kernel, ()):
            if not load.args[0].type.ndim:
                self.instruction(load, self.values(load.args))
        with builder.only_if(builder.usually(condition)):
            self.splice(kernel.body, arguments)
        return kernel.with_body(builder.finish())

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        kind, position = instr.op, self._positions.get(instr.args[0]) if args else None
        if kind is ops.TID and instr.attr in self._coordinates:
            return [self._coordinates[instr.attr]]
        if kind is ops.EXTENT and instr.attr in self._coordinates:
            return [self._numbers[instr.attr, "extent"]]
        if kind is ops.SHAPE and ((position, instr.attr), "extent") in self._numbers:
            return [self._numbers[(position, instr.attr), "extent"]]
        if position is not None and (kind is ops.VIEW or kind in ops.ACCESSES):
            return self._access(instr, args, position)
        if kind is ops.CHECK and instr in self._reach.safe:
            return []
        results = super().instruction(instr, args)
        if kind is ops.INDEX and instr not in self._reach.safe:
            self.unproved.add(results[0])
        return results

    def _access(self, instr: Instr, args: list[Value], position: int) -> Sequence[Value]:
        builder, array = self.builder, self._reach.arrays[position]
        start = 1 if instr.op is ops.VIEW else 2
        for k in self._division.cells[position]:
            if k < len(subscripts_of(instr)):
                args[start + k] = self._place(instr, position, k, args[0], args[start + k])
        is_owned: Value = TRUE
        for axis, window in self._division.threads.items():
            # Devices combine such an array, so each thread must count on just one of them.
            if (
                instr.op is ops.ACCUMULATE
                and array.along(axis) is None
                and window.size > window.tile
            ):
                is_owned = builder.apply(op.AND, is_owned, self._is_among(axis, "own "))
        if is_owned == TRUE:
            return super().instruction(instr, args)
        with builder.only_if(builder.usually(is_owned)):
            return super().instruction(instr, args)

    def _place(self, site: Instr, position: int, k: int, array: Value, index: Value) -> Value:
        """Where an index into the whole array is in the window."""
        builder, apply = self.builder, self.builder.apply
        following, key = self._reach.arrays[position].following[k], (position, k)
        threads, cells = self._division.threads[following.axis], self._division.cells[position][k]
        slope, offset, thread = following.slope, None, builder.tid(following.axis)
        if slope == int(slope):
            offset = self._offset(following.indices[site], int(slope), threads, cells)
        if offset is not None:
            place = apply(op.ADD, apply(op.MUL, thread, Const(I32, int(slope))), Const(I32, offset))
            source = subscripts_of(site)[k].source
            if place is thread and source and source.op is ops.TID and threads.size <= cells.size:
                return place  # A batch's index has no check, and is known by that.
        elif cells.wraps:
            first = self._numbers[key, "first"]
            margin = apply(op.SUB, first, self._numbers[key, "start"])
            place = apply(op.ADD, self._wrapped(apply(op.SUB, index, first), key), margin)
        else:
            place = apply(op.SUB, index, self._numbers[key, "start"])
        size = builder.shape(array, k)
        return builder.index(place, [size, place, size], _IN_WINDOW)

    def _wrapped(self, value: Value, key: Hashable) -> Value:
        """Wraps a coordinate into an axis. It must be less than one extent outside it."""
        builder, extent = self.builder, self._numbers[key, "extent"]
        up, down = (builder.apply(kind, value, extent) for kind in (op.ADD, op.SUB))
        turned = builder.select(builder.apply(op.LT, value, ZERO), up, down)
        return builder.select(
            builder.usually(builder.is_within(ZERO, value, extent)), value, turned
        )

    def _is_among(self, axis: int, prefix: str) -> Value:
        first, stop = (self._numbers[axis, prefix + name] for name in ("first", "stop"))
        return self.builder.is_within(first, self._unwrapped[axis], stop)
