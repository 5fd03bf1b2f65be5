"""Where several threads may store to one cell, only the last in thread order counts.

Equal values may have different tangents, so a kernel that is free of races does not make a
derivative that is. Forward mode runs such stores in order. Reverse mode needs them independent:
one launch records the last thread to store to each cell, and in the next only that one does.

That will not do if a thread reads back what it has stored, since its own store then counts too.
Such threads are undone one at a time, from the last to the first. But slots are handed out from
the first to the last, so a kernel that takes them uses claims anyway, and raises if a thread reads
back a cell that another has claimed.
"""

import functools
import math
from collections.abc import Collection, Hashable, Sequence

from treadle._analysis.access.ownership import displacement, run_followed
from treadle._analysis.access.ranges import Ranges
from treadle._analysis.aliases import is_array
from treadle._analysis.program_order import in_order
from treadle._autodiff.activity import Activity
from treadle._autodiff.forward import refusal
from treadle._autodiff.guards import guard
from treadle._autodiff.shadowing import Shadowing
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Type, Value
from treadle._ir.ops import Place, Update
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32, I64

_NOBODY = Const(I64, 0)
_OVERWRITTEN = ops.Failure(
    "ValueError",
    "this cannot be differentiated in reverse mode: the kernel takes slots, and reads a cell to "
    "which another thread stores; keep the value in a variable, or read it in a later launch",
)


def is_store(instr: Instr) -> bool:
    return instr.op is ops.STORE or (instr.op is ops.FETCH and instr.attr is Update.EXCHANGE)


def contested(
    function: Function, activity: Activity, busy_axes: Collection[int], accesses: Sequence[Instr]
) -> list[Instr]:
    """The accesses that may reach a cell which another thread also reaches, through any of them.

    `busy_axes` are the launch's axes that have more than one thread.
    """
    params = function.body.params
    shared = {activity.aliases.of(param) for param in params if is_array(param)}
    by_array: dict[Hashable, list[Instr]] = {}
    for access in accesses:
        if (array := activity.aliases.of(access.args[0])) in shared:
            by_array.setdefault(array, []).append(access)

    ranges = functools.cache(lambda: Ranges(function))

    def are_apart(group: list[Instr]) -> bool:
        arrays = {access.args[0] for access in group}
        if len(arrays) > 1 or not arrays.issubset(params):
            return not busy_axes
        columns = list(zip(*[ops.place_of(access).indices for access in group], strict=True))
        shifts = [set(map(displacement, column)) for column in columns]
        axes = {shift[0] for each in shifts if len(each) == 1 for shift in each if shift}
        if set(busy_axes) <= axes:
            return True
        return set(busy_axes) <= axes.union(run_followed(column, ranges()) for column in columns)

    return [access for group in by_array.values() if not are_apart(group) for access in group]


def linear_stores(function: Function, activity: Activity) -> list[Instr]:
    return [x for x in function.body.walk() if is_store(x) and activity.moves(x)]


def read_back(function: Function, activity: Activity, stores: Collection[Instr]) -> set[Instr]:
    """The active loads that may follow one of the stores, to the same array."""
    of, stored, loads = activity.aliases.of, set[Hashable](), set[Instr]()
    for group in in_order(function.body):
        stored.update(of(instr.args[0]) for instr in group if instr in stores)
        loads.update(x for x in group if x.op is ops.LOAD and of(x.args[0]) in stored)
    return set(filter(activity.moves, loads))


def takes_slots(function: Function, activity: Activity) -> bool:
    """Whether it uses the result of an atomic that is not differentiated, as with a counter."""
    return any(x.op is ops.FETCH and not activity.moves(x) for x in function.body.walk())


def last_thread_first(transpose: Function, activity: Activity, busy: Sequence[int]) -> Function:
    """Has the threads that may share a cell take turns, in reverse order."""
    stores = contested(transpose, activity, busy, linear_stores(transpose, activity))
    stored = {activity.aliases.of(store.args[0]) for store in stores}
    accesses = [x for x in transpose.body.walk() if x.op in ops.ACCESSES]
    accesses = [x for x in accesses if activity.aliases.of(x.args[0]) in stored]
    axes = [axis for axis in busy if contested(transpose, activity, [axis], accesses)]

    class Mirror(Rewriter):
        def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
            builder, results = self.builder, super().instruction(instr, args)
            if instr.op is not ops.TID or instr.attr not in axes:
                return results
            extent = builder.extent(instr.attr)
            return [builder.apply(op.SUB, builder.apply(op.SUB, extent, Const(I32, 1)), *results)]

    return Mirror(builder_like(transpose)).function(in_thread_order(transpose, set(stores)))


def in_thread_order(function: Function, stores: Collection[Instr]) -> Function:
    """Turns these stores into exchanges, which always take effect in thread order."""

    class Exchanges(Rewriter):
        def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
            if instr.op is ops.STORE and instr in stores:
                types = [value.type for value in ops.values_of(instr)]
                self.builder.emit(ops.FETCH, args, types, Update.EXCHANGE)
                return []
            return super().instruction(instr, args)

    return Exchanges(builder_like(function)).function(function) if stores else function


class Claims:
    """Gives each array that has contested stores a second array, of its cells' last writers.

    That has an int64 for each element, or, if elements are stored in parts, for each `unit` bytes.
    Writers are numbered from 1 by their coordinates along `axes`, which must tell apart all threads
    that can share a cell. `loads` are the loads that read the stores back.
    """

    def __init__(
        self,
        function: Function,
        activity: Activity,
        stores: Sequence[Instr],
        loads: Collection[Instr],
        axes: range,
    ) -> None:
        self.function, self.aliases, self.axes = function, activity.aliases, axes
        self.stores, self.loads = set(stores), loads
        self.units: dict[Hashable, int] = {}
        for store in stores:
            array, is_whole = store.args[0], ops.writes_whole_element(store)
            size = array.type.element_size if is_whole else ops.moved_type(store).size
            key = self.aliases.of(array)
            self.units[key] = math.gcd(self.units.get(key, 0), size)
        params = function.body.params
        self.arrays = [k for k, param in enumerate(params) if self.covers(param)]
        for instr in function.body.walk():
            if instr.op is ops.WINDOW and self.covers(whole := instr.args[0]):
                self.units[self.aliases.of(whole)] = math.gcd(
                    self.unit(whole), whole.type.element_size
                )
            if instr.op is ops.ALLOCATE and self.covers(instr.results[0]):
                raise refusal(instr, "a store may go to this local array or to a shared one")

    def covers(self, value: Value) -> bool:
        return is_array(value) and self.aliases.of(value) in self.units

    def unit(self, array: Value) -> int:
        return self.units.get(self.aliases.of(array), array.type.element_size)

    def type_for(self, array: Value) -> Buffer:
        return Buffer(array.type.element_size // self.unit(array) * I64.size, array.type.ndim)

    def rewritten(self, claiming: bool) -> Function:
        """The function that makes the claims, or the one that obeys them. Either takes the
        arrays of writers last."""
        params = self.function.body.params
        own, writers = fresh(params), [Value(self.type_for(params[k])) for k in self.arrays]
        rewriter = _Stores(Builder([*own, *writers]), self, claiming)
        rewriter.shadows.update(zip([params[k] for k in self.arrays], writers, strict=True))
        return rewriter.function(self.function, own)


class _Stores(Shadowing):
    def __init__(self, builder: Builder, claims: Claims, claiming: bool) -> None:
        super().__init__(builder)
        self.claims, self.claiming = claims, claiming
        thread: Value = Const(I64, 0)
        for axis in claims.axes:
            extent = builder.extent(axis)
            thread = builder.apply(op.MUL, thread, builder.convert(extent, I64))
            thread = builder.apply(op.ADD, thread, builder.convert(builder.tid(axis), I64))
        self.thread = builder.apply(op.ADD, thread, Const(I64, 1))

    def has_shadow(self, value: Value) -> bool:
        return self.claims.covers(value)

    def shadow_type(self, value: Value) -> Type:
        return self.claims.type_for(value)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.SHAPE and self.claiming and instr.args[0] in self.shadows:
            return [self.builder.shape(self.shadows[instr.args[0]], instr.attr)]
        if instr in self.claims.loads and not self.claiming:
            loaded = enumerate(super().instruction(instr, args))
            return [self._guarded(instr, args, value, k * value.type.size) for k, value in loaded]
        if instr not in self.claims.stores:
            return super().instruction(instr, args)
        builder, type = self.builder, ops.moved_type(instr)
        unit, start = self.claims.unit(instr.args[0]), ops.place_length(instr)
        count = max(unit // type.size, 1)
        for k in range(start, len(args), count):
            offset = builder.apply(op.ADD, args[1], Const(I32, (k - start) * type.size))
            writer = self._writer(instr.args[0], offset, args[2:start])
            if self.claiming:
                builder.emit(ops.ACCUMULATE, [*writer.operands, self.thread], (), Update.MAX)
                continue
            with builder.only_if(builder.apply(op.EQ, *builder.load(writer, I64), self.thread)):
                builder.store(Place(args[0], offset, args[2:start]), args[k : k + count])
        return [Const(type, 0)] * len(instr.results)

    def _writer(self, array: Value, offset: Value, indices: Sequence[Value]) -> Place:
        units = self.builder.apply(op.DIV, offset, Const(I32, self.claims.unit(array)))
        scaled = self.builder.apply(op.MUL, units, Const(I32, I64.size))
        return Place(self.shadow(array), scaled, indices)

    def _guarded(self, load: Instr, args: list[Value], value: Value, past: int) -> Value:
        """`value` was loaded from `past` bytes after the load's place."""
        builder = self.builder
        offset = builder.apply(op.ADD, args[1], Const(I32, past))
        (writer,) = builder.load(self._writer(load.args[0], offset, args[2:]), I64)
        is_other = [builder.apply(op.NE, writer, each) for each in (_NOBODY, self.thread)]
        refusing = guard(value.type, _OVERWRITTEN, is_tangent=True)
        return builder.call(refusing, [value, builder.apply(op.AND, *is_other)])[0]
