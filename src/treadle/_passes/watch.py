"""Makes a kernel report its races, given that its threads run one after another.

    store(%a, 0, %i, %x)     ->     %other = watch(%a, 0, %i, this access, %x != load(%a, 0, %i))
                                    if %other != 0: raise, with both threads and both lines
                                    store(%a, 0, %i, %x)

Accesses are known by address, so aliases and views need no analysis. The kernel must have no calls
that reach a watched array.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Failure, Update, escaped
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import I32, U64, scalar_type

# As in native/core/races.h.
_LOAD, _STORE, _ATOMIC, _LOCK = 1, 2, 3, 4
_PLACE_BITS, _LINE_BITS, _OUT_OF_MEMORY = 24, 18, 0xFF

_VERBS = {_LOAD: "reads", _STORE: "stores to", _ATOMIC: "updates", _LOCK: "updates"}
_NO_ROOM = Failure("MemoryError", "no room is left to check this launch for races")
_TOO_MANY = Failure("ValueError", "`config.check_races` takes launches of up to 2**32 threads")


class Naming(NamedTuple):
    """What messages call the kernel's IR parameters and its threads."""

    parameters: Sequence[str]
    rank: int
    first_thread: Sequence[int]


def watched(kernel: Function, accesses: Collection[Instr], naming: Naming) -> Function:
    return _Watch(kernel, accesses, naming).function(kernel)


def _touch(access: Instr) -> int:
    if access.op in ops.ATOMICS:
        return _LOCK if access.attr in (Update.CAS, Update.EXCHANGE) else _ATOMIC
    return _LOAD if access.op is ops.LOAD else _STORE


class _Watch(Rewriter):
    def __init__(self, kernel: Function, accesses: Collection[Instr], naming: Naming) -> None:
        super().__init__(builder_like(kernel))
        self._accesses, self._naming = accesses, naming
        self._names = dict(zip(kernel.body.params, naming.parameters, strict=True))
        self._files = sorted({x.span.file if x.span else "" for x in accesses})
        self._touches = sorted(set(map(_touch, accesses)))
        self._shift = min(ops.moved_type(x).size for x in accesses).bit_length() - 1
        builder, thread = self.builder, self._number(0)
        self._extents = [builder.convert(builder.extent(axis), U64) for axis in range(naming.rank)]
        for axis, extent in enumerate(self._extents):
            own = builder.convert(builder.tid(axis), U64)
            thread = builder.apply(op.ADD, builder.apply(op.MUL, thread, extent), own)
        if naming.rank > 1:
            builder.check(builder.apply(op.LT, thread, self._number(1 << 32)), _TOO_MANY)
        self._thread = builder.apply(op.SHL, thread, self._number(32))

    def _number(self, number: int) -> Value:
        return Const(U64, number)

    def _bits(self, word: Value, lowest: int, count: int) -> Value:
        lowered = self.builder.apply(op.SHR, word, self._number(lowest))
        return self.builder.apply(op.AND, lowered, self._number((1 << count) - 1))

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr in self._accesses:
            self._watch(instr, args)
        return super().instruction(instr, args)

    def _watch(self, instr: Instr, args: list[Value]) -> None:
        builder, type, span = self.builder, ops.moved_type(instr), instr.span
        start = ops.place_length(instr)
        place, values = args[:start], args[start:]
        where = self._files.index(span.file) << _LINE_BITS | span.line if span else 0
        access = self._number(_touch(instr) << _PLACE_BITS | where & (1 << _PLACE_BITS) - 1)
        changes = self._differ(place, values) if instr.op is ops.STORE else FALSE
        operands = [*place, builder.apply(op.OR, self._thread, access), changes]
        size = type.size * ops.moved_count(instr)
        (other,) = builder.emit(ops.WATCH, operands, [U64], (size, self._shift))
        with builder.only_if(builder.apply(op.NE, other, self._number(0))):
            self._report(instr, other)

    def _differ(self, place: Sequence[Value], values: Sequence[Value]) -> Value:
        """Whether a store would change the cell's bits. All NaNs count as equal."""
        builder, type = self.builder, values[0].type
        bits = scalar_type("u", type.bits) if type.is_float else type
        differ: Value = FALSE
        for pair in zip(builder.emit(ops.LOAD, place, [type] * len(values)), values, strict=True):
            unequal = builder.apply(op.NE, *[builder.convert(x, bits, op.BITCAST) for x in pair])
            is_number = builder.apply(op.OR, *[builder.apply(op.EQ, x, x) for x in pair])
            differ = builder.apply(op.OR, differ, builder.apply(op.AND, unequal, is_number))
        return differ

    def _report(self, instr: Instr, other: Value) -> None:
        builder, own = self.builder, _touch(instr)
        kind = self._bits(other, _PLACE_BITS, 8)
        builder.check(builder.apply(op.NE, kind, self._number(_OUT_OF_MEMORY)), _NO_ROOM)
        name, indices = self._cell(instr)
        thread = self._coordinates(self._bits(other, 32, 32))
        values = [*indices, *thread, self._bits(other, 0, _LINE_BITS)]
        fields = [f"{{{k}}}" for k in range(len(values))]
        cell = f"`{escaped(name)}[{', '.join(fields[: len(indices)])}]`"
        listed = ", ".join(fields[len(indices) : -1])
        who = f"thread ({listed})" if len(thread) > 1 else f"thread {listed}"
        found = self._bits(other, _LINE_BITS, 32 - _LINE_BITS)
        for touch in self._touches:
            if _VERBS[touch] == _VERBS[own] and own != _STORE:
                continue
            what = "stores another value to it" if touch == own else f"{_VERBS[touch]} it"
            for number, file in enumerate(self._files):
                text = f"a race: it {_VERBS[own]} {cell}, and {who} {what} at {escaped(file)}:"
                this_case = self._number(touch << _PLACE_BITS - _LINE_BITS | number)
                failure = Failure("RuntimeError", text + fields[-1])
                builder.check(builder.apply(op.NE, found, this_case), failure, *values)

    def _cell(self, instr: Instr) -> tuple[str, list[Value]]:
        """The array's name and indices as the source has them, without the indices of a batch."""
        array, _, positions = ops.place_of(instr)
        name, indices = "an array", []
        for position in positions:
            if (index := position.source) and index.op is ops.INDEX:
                name = index.attr.name
                indices.append(index.args[-2] if index.attr.along else position)
            elif isinstance(position, Const):
                indices.append(position)
        return self._names.get(array, name), self.values(indices)

    def _coordinates(self, thread: Value) -> list[Value]:
        builder, coordinates = self.builder, []
        starts = [*[0] * self._naming.rank, *self._naming.first_thread]
        for extent, start in zip(self._extents[::-1], starts[::-1], strict=False):
            own = builder.convert(builder.apply(op.REM, thread, extent), I32)
            coordinates.append(builder.apply(op.ADD, own, Const(I32, start)))
            thread = builder.apply(op.DIV, thread, extent)
        return coordinates[::-1]
