"""Moves the active lanes of a vector to its front, to be stored in consecutive slots."""

import functools

from treadle._ir.scalars import BOOL, I32, I64, U8, Scalar
from treadle._llvm import abi
from treadle._llvm.llvm import Writer, mangled
from treadle._llvm.shuffles import BLOCK
from treadle._llvm.target import Target


def is_possible(w: Writer, target: Target, type: Scalar, components: int) -> bool:
    if type.size != I32.size or w.lanes != target.lanes:
        return False
    return (
        components <= BLOCK if target.has_mask_registers else target.has("avx2") and components == 1
    )


def packed(w: Writer, target: Target, type: Scalar, vector: str, mask: str) -> str:
    body, text = w.body, w.type(I32)
    words = f"{text} {w.cast('bitcast', type, vector, I32)}"
    if target.has_mask_registers:
        name, flags = f"experimental.vector.compress.{mangled(I32, w.lanes)}", w.type(BOOL)
        passed, types = [words, f"{flags} {mask}", f"{text} undef"], f"{text}, {flags}, {text}"
    else:
        body.module.declarations["@active_lanes"] = _active_lanes(w.lanes)
        row = body.at(1).binary("mul", I64, w.bits(mask), str(w.lanes))
        picks = w.cast("zext", U8, w.load(U8, w.advance("@active_lanes", row)), I32)
        name, passed, types = "x86.avx2.permd", [words, f"{text} {picks}"], f"{text}, {text}"
    return w.cast("bitcast", I32, body.intrinsic(name, text, passed, types), type)


@functools.cache
def _active_lanes(lanes: int) -> str:
    """A table with a row for each mask."""
    rows = [sorted(range(lanes), key=lambda k: not mask >> k & 1) for mask in range(1 << lanes)]
    text = "".join(f"\\{lane:02x}" for row in rows for lane in row)
    return f'@active_lanes = private constant [{lanes << lanes} x i8] c"{text}", align 8'


def store_leading(w: Writer, type: Scalar, vector: str, pointer: str, count: str) -> None:
    """Stores the first `count` lanes, from one to eight, by stores that overlap.

    A masked store takes far longer on AMD. Three scalars cover up to three lanes, and two blocks of
    four cover any more. With fewer than four lanes, the blocks go to the worker's scratch instead,
    since a branch here could not be predicted.
    """
    body, one, quad = w.body, w.body.at(1), w.body.at(BLOCK)
    source, count = body.reserve(w.lanes * type.size), one.cast("zext", I32, count, I64)
    w.store(type, vector, source)

    def copy(each: Writer, position: str, destination: str) -> None:
        offset = one.binary("mul", I64, position, str(type.size))
        each.store(
            type, each.load(type, one.advance(source, offset)), one.advance(destination, offset)
        )

    for position in ("0", one.binary("lshr", I64, count, "1"), one.binary("sub", I64, count, "1")):
        copy(one, position, pointer)
    has_block = one.binary("icmp uge", I64, count, str(BLOCK))
    scratch = one.advance("%worker", abi.VALUES)
    destination = body.value(
        f"select i1 {has_block}, ptr {pointer}, ptr {scratch}, !unpredictable !{{}}"
    )
    for position in ("0", one.intrinsic("usub.sat", I64, count, str(BLOCK))):
        copy(quad, position, destination)
