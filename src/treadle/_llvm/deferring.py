"""Hands the records of a group's heads to the runtime: see native/core/journal.h."""

from collections.abc import Sequence

from treadle._ir.scalars import I32, U32
from treadle._llvm import abi
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand


def defer(w: Writer, words: Sequence[Operand], mask: str | None, exit: str) -> None:
    """Jumps to `exit` if the runtime wants no more."""
    body, one, plane = w.body, w.body.at(1), U32.size * w.lanes
    planes = body.reserve(plane * len(words))
    for k, word in enumerate(words):
        w.store(U32, word.vector(w), one.advance(planes, plane * k))
    active = w.bits(mask) if mask else str(2**w.lanes - 1)
    function = body.value(f"load ptr, ptr {one.advance('%worker', abi.DEFER)}")
    arguments = f"ptr %worker, ptr {planes}, i64 {len(words)}, i64 {active}"
    refusal = body.value(f"call i32 {function}({arguments})")
    body.fork(one.binary("icmp ne", I32, refusal, "0"), exit, onwards := body.name(), False)
    body.start(onwards)
