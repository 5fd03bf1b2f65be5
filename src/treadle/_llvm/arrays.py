"""Arrays that a kernel makes: views of others, and local ones."""

import math
from collections.abc import Sequence

from treadle._analysis.access.lanes import UNIFORM, VARYING, Spread
from treadle._ir.scalars import I32, I64
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Array, Operand, uniform


def _wide(w: Writer, opcode: str, a: Operand, b: Operand) -> Operand:
    """64-bit arithmetic that keeps constants constant, since a known stride makes wide accesses."""
    is_uniform = a.spread == b.spread == UNIFORM
    if is_uniform and w.is_constant(a.text) and w.is_constant(b.text):
        return uniform(
            I64, str((int.__mul__ if opcode == "mul" else int.__add__)(int(a.text), int(b.text)))
        )
    w = w.body.at(1) if is_uniform else w
    texts = [
        w.cast("sext", I32, x.vector(w), I64) if x.type is I32 else x.vector(w) for x in (a, b)
    ]
    return Operand(I64, UNIFORM if is_uniform else VARYING, w.binary(opcode, I64, *texts))


def _address_at(w: Writer, array: Array, positions: Sequence[Operand]) -> Operand:
    address = array.address
    for position, stride in zip(positions, array.strides, strict=False):
        address = _wide(w, "add", address, _wide(w, "mul", position, stride))
    return address


def view(w: Writer, array: Array, positions: Sequence[Operand]) -> Array:
    fixed = len(positions)
    return Array(_address_at(w, array, positions), array.shape[fixed:], array.strides[fixed:])


def sliced(w: Writer, array: Array, bounds: Sequence[Operand], kept: Sequence[int]) -> Array:
    starts, steps, counts = bounds[::3], bounds[1::3], bounds[2::3]
    strides = [_wide(w, "mul", steps[axis], array.strides[axis]) for axis in kept]
    return Array(_address_at(w, array, starts), [counts[axis] for axis in kept], strides)


def window(w: Writer, array: Array, start: Operand, layout: Sequence[Operand]) -> Array:
    shape, steps = layout[: len(layout) // 2], layout[len(layout) // 2 :]
    strides = [_wide(w, "mul", step, array.strides[0]) for step in steps]
    return Array(_address_at(w, array, [start]), list(shape), strides)


def local(
    w: Writer, element_size: int, shape: Sequence[int], word_size: int, is_zeroed: bool
) -> Array:
    """The lanes' arrays are interleaved, `word_size` bytes at a time, so that one index for all of
    them is one wide access."""
    body, stride = w.body, element_size * w.lanes
    size = stride * math.prod(shape)
    memory = body.reserve(size)
    if is_zeroed:
        arguments = [f"ptr {memory}", "i8 0", f"i64 {size}", "i1 false"]
        body.intrinsic("memset.p0.i64", "void", arguments, "ptr, i8, i64, i1")
    spread = Spread(word_size, True) if w.lanes > 1 else UNIFORM
    return Array(
        Operand(I64, spread, body.value(f"ptrtoint ptr {memory} to i64")),
        [uniform(I32, str(extent)) for extent in shape],
        [uniform(I64, str(stride * math.prod(shape[axis + 1 :]))) for axis in range(len(shape))],
    )
