"""Turns a launch of blocks into one with a thread for each block, which does all its work.

For a launch of (n, 128) in blocks of 64, which becomes one of (n, 2):

    %row = tid() 0               ->       %row = tid() 0
    %column = tid() 1                     %column = 64 * tid() 1 + device() thread_in_block

`thread_loops.py` then turns `thread_in_block` into the counter of loops. The result has no
barriers, so it can be batched, differentiated and exported like any kernel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import I32, I64
from treadle._passes.dead_code import without_dead_code
from treadle._passes.thread_loops import with_thread_loops


class Folding(NamedTuple):
    """How blocks of `size` consecutive threads lie in a launch with `rank` axes."""

    size: int
    rank: int
    are_rows: bool = False  # Each row is a block, so the last axis goes.
    inner: tuple[int, ...] | None = None  # Where blocks span rows, all extents but the first.
    remainder: int = 0  # The threads of the last block, if it is not whole.

    @staticmethod
    def of(extents: Sequence[int], size: int) -> "tuple[Folding, tuple[int, ...]]":
        """Also gives the extents of the launch that has a thread for each block."""
        *outer, row = extents
        if row == size and outer:
            return Folding(size, len(extents), are_rows=True), tuple(outer)
        if row % size == 0:
            return Folding(size, len(extents)), (*outer, row // size)
        threads = math.prod(extents)
        folding = Folding(size, len(extents), inner=tuple(extents[1:]), remainder=threads % size)
        return folding, (-(-threads // size),)


def folded(kernel: Function, folding: Folding, last: Function | None = None) -> Function:
    """`last` is the kernel as it is compiled for a last block that is not whole."""
    whole = _folded(kernel, folding, folding.size)
    if last is None:
        return whole
    builder, arms = builder_like(whole), []
    count = builder.extent(0)
    is_last = builder.apply(op.EQ, builder.tid(0), builder.apply(op.SUB, count, Const(I32, 1)))
    for function in (_folded(last, folding, folding.remainder), whole):
        with builder.region() as arm:
            Rewriter(builder).splice(function.body, builder.body.params)
        arms.append(arm)
    builder.branch(is_last, *arms)
    return whole.with_body(builder.finish())


def _folded(kernel: Function, folding: Folding, threads: int) -> Function:
    builder = builder_like(kernel)
    (rank,) = builder.emit(ops.DEVICE, (), [I32], blocks.RANK)
    ranked = _Ranked(builder, rank, _coordinates(builder, folding, rank)).function(kernel)
    return without_dead_code(with_thread_loops(without_dead_code(ranked), threads))


def _coordinates(builder: Builder, folding: Folding, rank: Value) -> list[Value]:
    apply = builder.apply
    if folding.inner is None:
        *outer, block = map(builder.tid, range(folding.rank))
        first = ZERO if folding.are_rows else apply(op.MUL, block, Const(I32, folding.size))
        return [*outer, apply(op.ADD, first, rank)]
    first = apply(op.MUL, builder.convert(builder.tid(0), I64), Const(I64, folding.size))
    position, inner = apply(op.ADD, first, builder.convert(rank, I64)), []
    for extent in reversed(folding.inner):
        inner.append(apply(op.REM, position, Const(I64, extent)))
        position = apply(op.DIV, position, Const(I64, extent))
    return [builder.convert(x, I32) for x in (position, *reversed(inner))]


class _Ranked(Rewriter):
    """Replaces `tid`, and inlines the calls that use the block or that give arrays."""

    def __init__(self, builder: Builder, rank: Value, coordinates: Sequence[Value]) -> None:
        super().__init__(builder)
        self._rank, self._coordinates = rank, coordinates

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.TID:
            return [self._coordinates[instr.attr] if instr.attr < len(self._coordinates) else ZERO]
        if blocks.is_device(instr, blocks.RANK):
            return [self._rank]
        if instr.op is ops.CALL:
            callee = (instr.attr.rule and instr.attr.rule.folded) or instr.attr
            if ops.DEVICE in callee.ops or any(isinstance(x.type, Buffer) for x in instr.results):
                if callee.rule and callee.rule.by_users():
                    kind = "func_jvp" if callee.rule.written_at else "func_grad"
                    self._refuse_derivative(f"{kind}({callee.name})", args)
                return _Ranked(self.builder, self._rank, ()).splice(callee.body, args)
        return super().instruction(instr, args)

    def _refuse_derivative(self, name: str, args: Sequence[Value]) -> None:
        """Inlining loses the user's rule, and another derivative must not take its place."""
        builder, title = self.builder, f"{name} across a block"
        for value in args:
            if isinstance(value.type, Buffer):
                builder.emit(ops.OPAQUE, [value], (), title)
            elif value.type.is_float:
                (cell,) = builder.emit(ops.ALLOCATE, (), [Buffer(value.type.size, 1)], (1,))
                builder.store(Place(cell, ZERO, [ZERO]), [value])
                builder.emit(ops.OPAQUE, [cell], (), title)
