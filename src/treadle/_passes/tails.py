"""Splits a kernel that must run in order into *heads*, which need not, and their *tails*.

    for j in range(n):                      for j in range(n):
        if is_near(i, j):             ->        if is_near(i, j):       i, j = records[tid]
            k = atomic_add(count, 0, 1)             defer(i, j)         k = atomic_add(count, 0, 1)
            pairs[k] = i, j                                             pairs[k] = i, j

Heads write nothing, so they can run early, on any core and in SIMD. The second kernel then has a
thread for each record, in the order of the threads that left them. This is decoupled software
pipelining with a parallel first stage (Raman et al. 2008).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treadle._analysis.tails import Tail, can_be_remade, operands_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32, U32, U64, Scalar, scalar_type
from treadle._passes.dead_code import without_dead_code

# A record starts with its thread's number, and then that of its tail.
_HEADER = 2


class Split(NamedTuple):
    heads: Function
    tails: Function  # It takes the records as one more array, and runs along the last axis.
    width: int  # The 32-bit words in a record.
    originals: dict[Instr, Instr]  # For each atomic of the tails.


def split(kernel: Function, tails: Sequence[Tail], rank: int) -> Split:
    """Moves the `tails`, which `_analysis/tails.py` has found, into a kernel of their own."""
    remade = can_be_remade(kernel)
    inputs = [_inputs(tail, remade) for tail in tails]
    width = _HEADER + max(sum(_length(x.type) for x in each) for each in inputs)
    heads = without_dead_code(_Heads(kernel, tails, inputs, rank).function(kernel))

    builder = Builder([*fresh(kernel.body.params), records := Value(Buffer(4 * width, 1))])
    originals: dict[Instr, Instr] = {}

    def words(start: int) -> Iterator[Value]:
        for k in range(start, width):
            yield from builder.load(Place(records, Const(I32, 4 * k), [builder.tid(rank - 1)]), U32)

    number = next(words(_HEADER - 1))
    for k, (tail, values) in enumerate(zip(tails, inputs, strict=True)):
        with builder.only_if(builder.apply(op.EQ, number, Const(U32, k))):
            writer, rest = _Tail(builder, originals), words(_HEADER)
            writer.copies.update(zip(kernel.body.params, builder.body.params, strict=False))
            writer.copies.update({x: _from_words(builder, x.type, rest) for x in values})
            writer.write(tail)
    return Split(heads, Function(kernel.name, builder.finish()), width, originals)


def _inputs(tail: Tail, remade: set[Value]) -> list[Value]:
    """The numbers that a tail needs from its head."""
    instrs = [x for x in Region.of(tail).walk() if x.op not in ops.OF_THE_LAUNCH]
    seen = {x for instr in instrs for x in instr.results}
    seen.update(x for instr in instrs for region in instr.regions for x in region.params)
    pending, found = [x for instr in instrs for x in operands_of(instr)], []
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value not in remade:
                found.append(value)
            elif value.source:
                pending += operands_of(value.source)
    return found


class _Heads(Rewriter):
    def __init__(
        self, kernel: Function, tails: Sequence[Tail], inputs: Sequence[list[Value]], rank: int
    ) -> None:
        super().__init__(builder_like(kernel))
        self._waiting = {instr for tail in tails for instr in tail}
        self._ends = {tail[-1]: (k, inputs[k]) for k, tail in enumerate(tails)}
        builder = self.builder
        self._thread: Value = Const(I32, 0)
        for axis in range(rank):
            extent = builder.extent(axis)
            before = builder.apply(op.MUL, self._thread, extent)
            self._thread = builder.apply(op.ADD, before, builder.tid(axis))

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr not in self._waiting:
            return super().instruction(instr, args)
        if instr in self._ends:
            number, inputs = self._ends[instr]
            values = [self._thread, Const(U32, number), *map(self._input, inputs)]
            self.builder.emit(ops.DEFER, [x for v in values for x in _as_words(self.builder, v)])
        return [Const(result.type, 0) for result in instr.results]

    def _input(self, value: Value) -> Value:
        if value.source and value.source.op in ops.OF_THE_LAUNCH:
            return super().instruction(value.source, [])[0]
        return self.value(value)


class _Tail(Rewriter):
    def __init__(self, builder: Builder, originals: dict[Instr, Instr]) -> None:
        super().__init__(builder)
        self._originals = originals

    def write(self, tail: Tail) -> None:
        region = Region.of(tail)
        own = set(region.walk())

        def remake(value: Value) -> None:
            if value not in self.copies and value.source and value.source not in own:
                for operand in operands_of(value.source):
                    remake(operand)
                self.splice(Region.of([value.source]))

        for instr in region.walk():
            for operand in operands_of(instr):
                remake(operand)
        self.splice(region)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op in ops.OF_THE_LAUNCH:
            return [self.copies.get(instr.results[0], Const(I32, 0))]
        results = super().instruction(instr, args)
        if instr.op in ops.ATOMICS:
            assert self.builder.latest
            self._originals[self.builder.latest] = instr
        return results


def _length(type: Scalar) -> int:
    return 2 if type.bits == 64 else 1


def _as_words(builder: Builder, value: Value) -> list[Value]:
    if value.type.is_float:
        value = builder.convert(value, scalar_type("u", value.type.bits), op.BITCAST)
    halves = [value]
    if _length(value.type) == 2:
        halves.append(builder.apply(op.SHR, value, Const(value.type, 32)))
    return [builder.convert(half, U32) for half in halves]


def _from_words(builder: Builder, type: Scalar, words: Iterator[Value]) -> Value:
    bits = next(words)
    if _length(type) == 2:
        high = builder.apply(op.SHL, builder.convert(next(words), U64), Const(U64, 32))
        bits = builder.apply(op.OR, builder.convert(bits, U64), high)
    if type.is_float:
        unsigned = builder.convert(bits, scalar_type("u", type.bits))
        return builder.convert(unsigned, type, op.BITCAST)
    return builder.convert(bits, type)
