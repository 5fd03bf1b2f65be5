"""Turns a vector for each component into elements as memory holds them, and back.

Shuffles stay within *blocks* of four lanes, where every SIMD unit has them cheaply. Block `b` of
*quad* `q` is the `q`th four scalars of the elements in lanes `4 b` to `4 b + 3`.
"""

from collections.abc import Sequence

from treadle._ir.scalars import Scalar
from treadle._llvm.llvm import Writer

BLOCK = 4


def _mix(w: Writer, type: Scalar, a: str, b: str, *pattern: int) -> str:
    """In each block, picks from those of `a` and `b`, numbered straight through."""
    starts = range(0, w.lanes, BLOCK)
    picks = [start + k % BLOCK + k // BLOCK * w.lanes for start in starts for k in pattern]
    return w.shuffle(type, a, b, picks)


def transposed(w: Writer, type: Scalar, vectors: Sequence[str]) -> list[str]:
    """Transposes each block of four vectors."""
    a, b, c, d = vectors
    pairs = [
        (_mix(w, type, a, b, *p), _mix(w, type, c, d, *p)) for p in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [_mix(w, type, x, y, *p) for x, y in pairs for p in ((0, 1, 4, 5), (2, 3, 6, 7))]


def to_quads(w: Writer, type: Scalar, components: Sequence[str]) -> list[str]:
    count = len(components)
    if count == 3:
        x, y, z = components
        xy, yz = _mix(w, type, x, y, 0, 2, 4, 6), _mix(w, type, y, z, 1, 3, 5, 7)
        zx = _mix(w, type, z, x, 0, 2, 5, 7)
        first, second = _mix(w, type, xy, zx, 0, 2, 4, 6), _mix(w, type, yz, xy, 0, 2, 5, 7)
        return [first, second, _mix(w, type, zx, yz, 1, 3, 5, 7)]
    if count % BLOCK == 0:
        parts = [transposed(w, type, components[k : k + BLOCK]) for k in range(0, count, BLOCK)]
        return [part[lane] for lane in range(BLOCK) for part in parts]

    def pair(position: int) -> str:
        (i, a), (j, b) = divmod(position, count), divmod(position + 1, count)
        return _mix(w, type, components[a], components[b], i, i, BLOCK + j, BLOCK + j)

    starts = range(0, BLOCK * count, BLOCK)
    return [_mix(w, type, pair(start), pair(start + 2), 0, 2, 4, 6) for start in starts]


def from_quads(w: Writer, type: Scalar, quads: Sequence[str]) -> list[str]:
    """For elements of two to four components."""
    if len(quads) == 2:
        return [_mix(w, type, quads[0], quads[1], k, k + 2, k + 4, k + 6) for k in (0, 1)]
    if len(quads) == BLOCK:
        return transposed(w, type, quads)
    a, b, c = quads
    xy, yz = _mix(w, type, b, c, 2, 3, 5, 6), _mix(w, type, a, b, 1, 2, 4, 5)
    x, y = _mix(w, type, a, xy, 0, 3, 4, 6), _mix(w, type, yz, xy, 0, 2, 5, 7)
    return [x, y, _mix(w, type, yz, c, 1, 3, 4, 7)]


def block_of(w: Writer, type: Scalar, vector: str, block: int, length: int = BLOCK) -> str:
    return w.shuffle(type, vector, "poison", range(block * BLOCK, block * BLOCK + length))
