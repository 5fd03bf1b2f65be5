"""Whether a kernel's threads each expect tiles of their own, judged from its probe.

`tile_load(a[tid()], …)` under a plain `launch` is such a kernel. It has a meaning only in blocks of
one thread, since a block's threads must all give a tile operation the same operands.
"""

import enum
from collections.abc import Collection, Sequence

from treadle._analysis.taint import FLAGS, GLOBAL, Known, Taint, union
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Const, Function, Instr, Value


class Privacy(enum.IntEnum):
    """How sure it is that each thread expects its own tiles, from not at all to certain."""

    SHARED = 0
    UNCLEAR = 1  # Threads may disagree about a tile operation, or about reaching it.
    OWN_VALUES = 2  # Each fills a tile from its own values, which a GPU would mix.
    PRIVATE = 3


_DIFFERS = 1 << 0  # Between the block's threads.
_MAY_DIFFER = 1 << 1  # As `tid() // n` may.
_LOADED = 1 << 2  # It comes from memory, which may hold the same for a whole block.
_TOGETHER = 1 << 3  # As a context: in a tile operation.
_IS_THREAD = 1 << 4  # It is a coordinate of `tid()` itself,
_IS_SIZE = 1 << 5  # or `block_dim()`.
_NOT_NEGATIVE = 1 << 6
_FALSE = 1 << 7

_VARYING = _DIFFERS | _MAY_DIFFER | _LOADED

# Their results may be the same throughout a block, though an operand is not.
_MERGING = (op.DIV, op.SHR, op.AND, op.OR, op.FLOOR, op.TRUNC, op.LT, op.LE, op.EQ, op.NE)


def privacy_of(probe: Function, axes: Collection[int], size: int, reduces_threads: bool) -> Privacy:
    """A block's `size` threads differ along these `axes` of `tid()`."""
    taint = _PrivacyTaint(axes, size, reduces_threads)
    taint.run(probe)
    if taint.looks_up_tiles:
        # Were the tiles the same after all, only a write could tell one block from many.
        return max(taint.found, Privacy.UNCLEAR if taint.writes else Privacy.PRIVATE)
    return taint.found


class _PrivacyTaint(Taint):
    def __init__(self, axes: Collection[int], size: int, reduces_threads: bool) -> None:
        super().__init__()
        self._axes, self._size, self._reduces_threads = axes, size, reduces_threads
        self.found = Privacy.SHARED
        self.looks_up_tiles = False  # At offsets that each thread loads for itself.
        self.writes = False  # From a tile to an array, or from a thread to a tile.

    def _note(self, privacy: Privacy, condition: object) -> None:
        if condition:
            self.found = max(self.found, privacy)

    def select(self, instr: Instr, condition: int, choices: Sequence[Value], known: Known) -> int:
        return super().select(instr, condition, choices, known) & (_VARYING | ~FLAGS)

    def carrying(self, loop: Instr, param: Value, flags: int) -> int:
        return flags & (_VARYING | ~FLAGS)

    def instruction(self, instr: Instr, args: list[int], context: int) -> int:
        kind, flags = instr.op, union(args) & _VARYING
        if kind is ops.TID:
            return _DIFFERS | _MAY_DIFFER | _IS_THREAD if instr.attr in self._axes else 0
        if kind is ops.DEVICE:
            return {blocks.TOGETHER: _TOGETHER, blocks.SIZE: _IS_SIZE}.get(instr.attr, 0)
        if kind in ops.ACCESSES:
            return self._access(instr, args, context)
        if kind in (op.DIV, op.XOR) and args[0] & _IS_THREAD:
            divisor = instr.args[1]
            if args[1] & _IS_SIZE or (isinstance(divisor, Const) and divisor.number == self._size):
                # `//` gives the block's number, and its test of the signs always fails.
                return 0 if kind is op.DIV else flags | _NOT_NEGATIVE
        if (kind is op.LT and args[0] & _NOT_NEGATIVE and instr.args[1] == ZERO) or (
            kind is op.AND and union(args) & _FALSE
        ):
            return _FALSE
        if kind in _MERGING or (kind is op.SUB and all(arg & _MAY_DIFFER for arg in args)):
            flags &= ~_DIFFERS
        return flags

    def _access(self, instr: Instr, args: list[int], context: int) -> int:
        start = ops.place_length(instr)
        where, what = union(args[:start]), union(args[start:])
        is_write = instr.op is not ops.LOAD
        if context & _TOGETHER:
            self.writes |= is_write and bool(where & GLOBAL)
            # The first thread writes a reduction, at whatever offset it has.
            if where & GLOBAL and where & _DIFFERS and not (is_write and self._reduces_threads):
                self.looks_up_tiles |= bool(where & _LOADED)
                self._note(Privacy.PRIVATE, not where & _LOADED)
            self._note(Privacy.OWN_VALUES, what & _DIFFERS)
            self._note(Privacy.UNCLEAR, (where | what | context) & _MAY_DIFFER)
        elif is_write and where & self.tiles:
            self.writes = True
            if instr.op is ops.STORE and what & _DIFFERS and not context & _MAY_DIFFER:
                # Every thread stores its own value, so a shared tile would need a cell for each.
                tile = instr.args[0].source
                is_small = tile and isinstance(tile.attr, ops.Shared) and tile.attr[0] < self._size
                self._note(Privacy.PRIVATE, not where & _MAY_DIFFER)
                self._note(Privacy.OWN_VALUES, is_small)
        if not where & (GLOBAL | self.tiles):
            return _MAY_DIFFER  # A thread's own array.
        return where & _VARYING | (_LOADED if where & _DIFFERS else 0)
