"""Whether a block of one thread does what a whole block would.

It does if nothing that the kernel writes depends on a thread's *rank*, its position in the block,
or on `block_dim()`. It is also taken to if the kernel *adapts* to any size of block, as this one
does:

    for k in range(rank, n, block_dim()):       # A strided loop: each thread takes a share.
        part += x[k]
    total = tile_sum(tile(part))                # The shares are pooled.

A kernel is taken to adapt only if all of this holds:

- Its loops start at consecutive items, step by whole blocks or groups of threads, and end at a
  bound that depends on neither an item nor `block_dim()`.
- Each trip passes on only a sum, an extremum or a search's position, perhaps through a function. A
  thread's part of a sum meets only linear arithmetic, and its part of an extremum only other
  extrema.
- It stores no result for each thread or each trip, and `block_dim()` decides no value or branch.

The answer comes from a taint analysis (`taint.py`) of the kernel's probe (`_ir/blocks.py`). The
flags below say how each value depends on the block. A write whose effect would change with the
number of threads is a *culprit*, and one culprit is enough to need real blocks.
"""

import enum
from collections.abc import Sequence

from treadle._analysis.aliases import is_float
from treadle._analysis.carried import Change, changes_to
from treadle._analysis.taint import FLAGS, GLOBAL, Known, Taint, union
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import FALSE, TRUE, ZERO
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Update


class Dependence(enum.Enum):
    NONE = enum.auto()
    ADAPTS = enum.auto()
    NEEDS_THREADS = enum.auto()


_RANK = 1 << 0  # It is computed from the rank,
_IS_RANK = 1 << 1  # or is the rank itself.
_SIZE = 1 << 2  # It is computed from `block_dim()`,
_QUOTIENT = 1 << 3  # or by dividing by that.
_TRIP = 1 << 4  # It counts the trips of a strided loop. As a context: inside such a loop.
_SHARE = 1 << 5  # It comes from the items that fell to this thread in a strided loop.
_PER_THREAD = 1 << 6  # It is an element of a tile that has one for each thread.
_FIRST = 1 << 7  # It is true in the block's first thread at most. As a context: in that thread.
_OTHERS = 1 << 8  # It is true in all the other threads, and perhaps in the first.
_SINGLE = 1 << 9  # Only the first thread computed it.
_TOGETHER = 1 << 10  # As a context: in a tile operation.
_THREADS = 1 << 11  # It has passed through a tile, and depends on how many threads there are.
_POOLED = 1 << 12  # It comes from the values of all the threads, and is the same in each.
_OF_A_TRIP = 1 << 13  # It pools just one trip's items, whose number is the block's size.
_SUM = 1 << 14  # It is a thread's part of a sum, so only linear operations keep the total.
_OF_A_BLOCK = 1 << 15  # It comes from a loop whose start, and so whose items, the size decides.
_EXTREMUM = 1 << 16  # It is a thread's part of a minimum or a maximum.
_SKEWED = 1 << 17  # It has the rank or a trip in it, but not as a plain term.
_NO_STEP = 1 << 18  # It has `block_dim()` in it, but is not that for some number of blocks.
_NONZERO = 1 << 19  # It tests a part of a sum. As a context: only that part may be added.
_RANK_IN_GROUPS = 1 << 20  # It is the number of a group of threads, or a place in one,
_STEP_IN_GROUPS = 1 << 21  # or the number of groups or of places.

_GROUPED = _RANK_IN_GROUPS | _STEP_IN_GROUPS
_DEPENDENT = _RANK | _SIZE | _THREADS
_KEEPING_EXTREMA = op.MIN, op.MAX, op.AND, op.OR, op.CONVERT
_EXACT = _IS_RANK | _FIRST | _OTHERS  # No computation keeps these.


def dependence_of(probe: Function, rank_axis: int) -> Dependence:
    """`rank_axis` is the axis of `tid()` along which a block's threads lie."""
    taint = _BlockSizeTaint(rank_axis)
    taint.run(probe)
    if taint.culprits:
        return Dependence.NEEDS_THREADS
    return Dependence.ADAPTS if taint.adapts else Dependence.NONE


def has_strided_loops(probe: Function) -> bool:
    taint = _BlockSizeTaint(-1)
    taint.run(probe)
    return taint.strides


def _plain(flags: int) -> int:
    """The flags that a value passes on to what is computed from it."""
    return flags & ~_EXACT | (_SINGLE if flags & _FIRST else 0) | (_RANK if flags & _OTHERS else 0)


def _negated(flags: int) -> int:
    """The flags of a condition's negation."""
    return flags ^ (_FIRST | _OTHERS) if flags & (_FIRST | _OTHERS) else flags


class _BlockSizeTaint(Taint):
    def __init__(self, rank_axis: int) -> None:
        super().__init__()
        self._rank_axis = rank_axis
        self._strided_whiles: set[Instr] = set()
        self._strided: set[Instr] = set()
        self.culprits: list[Instr] = []
        self.adapts = self.strides = False

    def begin_round(self) -> None:
        self.culprits.clear()

    def entering(self, context: int, condition: int, holds: bool) -> int:
        condition = condition if holds else _negated(condition)
        return context | (condition & ~_RANK if condition & _FIRST else _plain(condition)) & ~_TRIP

    def select(self, instr: Instr, condition: int, choices: Sequence[Value], known: Known) -> int:
        first, second = (known.get(choice, 0) for choice in choices)
        for test, choice, other in (
            (condition, choices[1], first),
            (_negated(condition), choices[0], second),
        ):
            if choice in (TRUE, FALSE):
                return _conjunction(
                    test, other if choice == FALSE else _negated(other), choice == TRUE
                )
        flags = _plain(condition) & ~_TOGETHER | _plain(first) | _plain(second)
        if condition & _SIZE and _orders_a_range(instr):
            return flags | _of_range(first, second)
        if condition & _FIRST and _is_in_every_thread(choices[1], second):
            return flags | _RANK
        return flags | (_SUM if condition & _FIRST and is_float(choices[0]) else 0)

    def loop(self, instr: Instr, known: Known, context: int) -> list[int]:
        (body,), control = instr.regions, self.control_of(instr, known)
        counted = known.get(instr.args[0], 0)
        if control & _SIZE & ~counted and instr not in self._strided_whiles:
            if any(
                self.carried(x) & _SIZE and _is_induction_variable(instr, x)
                for x in body.params[1:]
            ):
                self._strided_whiles.add(instr)
                self.start_again()
        if not (counted & _QUOTIENT or instr in self._strided_whiles):
            known[body.params[0]] = 0
            inside = self.entering(context, control & ~_FIRST, True)
            if known.get(instr.args[1], 0) & _FIRST:
                inside |= _FIRST
            return [x | _plain(control) for x in self.trip(instr, known, inside)]
        self.adapts = self.strides = True
        known[body.params[0]] = _TRIP
        self._strided.add(instr)
        if self._ends_unevenly(instr, known):
            control |= _THREADS
        last = self.trip(instr, known, context | _TRIP | control & _THREADS)
        inherited = control & (_THREADS | _OF_A_BLOCK)
        if instr in self._strided_whiles and any(known.get(x, 0) & _SIZE for x in instr.args[2:]):
            inherited |= _OF_A_BLOCK
        results = []
        for flags, first in zip(last, instr.args[2:], strict=True):
            flags |= inherited
            if flags & _SUM and _is_in_every_thread(first, known.get(first, 0)):
                flags |= _THREADS
            is_shared_out = not flags & (~FLAGS | _POOLED)
            results.append(flags & ~(_TRIP | _OF_A_TRIP) | (_SHARE if is_shared_out else 0))
        return results

    def _ends_unevenly(self, loop: Instr, known: Known) -> bool:
        """Whether a thread's own items, or the size, say where a strided loop ends."""
        (body,) = loop.regions
        if loop not in self._strided_whiles:
            return bool(self.carried(body.params[0]) & _SHARE)
        test, firsts = body.yields[0].source, union([known.get(x, 0) for x in loop.args[2:]])
        is_bounded_by_size = known.get(loop.args[1], 0) & _SIZE & ~firsts
        return bool(is_bounded_by_size) or test is None or test.op not in (op.LT, op.LE)

    def carrying(self, loop: Instr, param: Value, flags: int) -> int:
        flags = _plain(flags)
        if loop not in self._strided:
            return flags
        changes = changes_to(loop, param) & ~Change.KEPT
        if changes is not Change.ADDED:
            if changes & ~Change.SOUGHT and flags & _SHARE:
                flags |= _EXTREMUM if changes is Change.EXTREMUM else _THREADS
            return flags
        if loop in self._strided_whiles and flags & (_SIZE | _RANK) and not is_float(param):
            return _combined(_as_trips(flags) | _TRIP)
        if flags & _POOLED and not flags & _SHARE:
            return flags & ~_OF_A_TRIP  # A running total, which every thread has.
        return flags | _SUM

    def instruction(self, instr: Instr, args: list[int], context: int) -> int:
        kind = instr.op
        if kind is ops.TID:
            return _RANK | _IS_RANK if instr.attr == self._rank_axis else 0
        if kind is ops.DEVICE:
            return self._marked(instr.attr, _plain(union(args)), context)
        if kind in ops.ACCESSES:
            return self._access(instr, [_plain(arg) for arg in args], context)
        if kind is ops.PRINT and union(args) & _DEPENDENT:
            self.culprits.append(instr)
        if kind in (op.EQ, op.NE, op.LT) and ZERO in instr.args and union(args) & _IS_RANK:
            return _FIRST if kind is op.EQ else _OTHERS if kind is op.NE or args[1] else 0
        if kind is op.XOR and instr.args[1] == TRUE:
            return _negated(args[0])
        if kind is op.AND and union(args) & _FIRST:
            return _conjunction(args[0], args[1], False)
        if kind is op.OR and union(args) & _OTHERS:
            return _conjunction(_negated(args[0]), _negated(args[1]), True)
        flags = union([_plain(arg) for arg in args])
        if flags & _SUM and not context & _FIRST:
            if kind in (op.EQ, op.NE):
                return flags & ~_SUM | _NONZERO
            if not _keeps_total(instr, args, context):
                flags |= _THREADS
        if flags & _EXTREMUM and not context & _FIRST and kind not in _KEEPING_EXTREMA:
            flags |= _THREADS
        if _is_floor_division(instr) and args[0] & _GROUPED:
            return flags & ~(_SKEWED | _NO_STEP) | args[0]
        if kind is op.DIV and args[1] & _SIZE:
            return flags | _QUOTIENT
        if kind is op.MUL and flags & _TRIP and flags & _SIZE:
            return _combined(_as_trips(flags))
        return _combined(flags | _distortion(instr, args))

    def _marked(self, name: str, flags: int, context: int) -> int:
        """The flags that one of the probe's own operations gives: see `_ir/blocks.py`."""
        if name == blocks.SIZE:
            return _SIZE
        if name == blocks.TOGETHER:
            return _TOGETHER
        if name == blocks.REDUCED:
            return flags & ~(_PER_THREAD | _SUM | _EXTREMUM)
        if name == blocks.DEALT:
            return flags | _THREADS
        self.adapts = True
        if name == blocks.OWN:
            return flags & ~_PER_THREAD | _SHARE
        # If every thread gives the same value, their sum counts the threads.
        is_shared_out = flags & (_SHARE | _SINGLE) or context & (_TRIP | _FIRST | _SHARE)
        counts = _THREADS if flags & _DEPENDENT or not is_shared_out else 0
        kept = counts | flags & _OF_A_BLOCK
        if name == blocks.SCATTERED:
            return kept
        return (
            kept
            | flags & (_SUM | _EXTREMUM)
            | _PER_THREAD
            | _POOLED
            | (_OF_A_TRIP if context & _TRIP else 0)
        )

    def _access(self, instr: Instr, args: list[int], context: int) -> int:
        """Notes a culprit or an array's new contents, and gives the flags of what is read."""
        array, start = args[0], ops.place_length(instr)
        where, what = union(args[:start]) & FLAGS, union(args[start:])
        held = self.contents(array)
        if array & self.tiles and not context & _TOGETHER:
            if held & _PER_THREAD or context & _TRIP:  # Each thread has its own element.
                held = held & ~_PER_THREAD | (_SHARE if where & (_RANK | _SHARE) else 0)
                where &= ~(_RANK | _SIZE)
        if instr.op is ops.LOAD:
            return where | held
        flags = where | what | (context & _DEPENDENT)
        if context & _FIRST:
            flags &= ~_RANK
        if array & (GLOBAL | self.tiles) and self._counts_threads(instr, where, what, context):
            flags |= _THREADS
        partial = _OF_A_TRIP | _OF_A_BLOCK | (_SUM if context & _TRIP else 0)
        stores_a_part = instr.op is ops.STORE and what & partial
        if array & GLOBAL and (flags & (_DEPENDENT | _PER_THREAD | _TRIP) or stores_a_part):
            self.culprits.append(instr)
        if array & self.tiles:
            kept = flags & (_PER_THREAD | _POOLED | _OF_A_TRIP | _OF_A_BLOCK)
            if flags & _PER_THREAD:
                kept |= flags & (_SUM | _EXTREMUM)
            self.write(array, kept | (_THREADS if flags & _DEPENDENT else 0))
        else:
            self.write(array, flags & ~_TRIP | (_SHARE if context & _TRIP else 0))
        return where | held

    def _counts_threads(self, write: Instr, where: int, what: int, context: int) -> bool:
        """Whether a write to memory that threads share has more effect the more of them run it."""
        adds = write.op is not ops.STORE and write.attr is Update.ADD
        if (what & _EXTREMUM and adds) or (context & _NONZERO and not (what & _SUM and adds)):
            return True
        if context & _TRIP or (where | context) & _SHARE:
            return False
        if write.op is ops.STORE or context & (_FIRST | _TOGETHER):
            return bool(what & _SHARE)
        is_idempotent = write.op is ops.ACCUMULATE and write.attr not in (Update.ADD, Update.XOR)
        return not (is_idempotent or (what | context) & (_SHARE | _SINGLE))


def _combined(flags: int) -> int:
    """A rank and a trip together, as in `trip * block_dim() + rank`, name one item of the work.

    That no longer depends on the block, provided that the threads cover every item exactly once.
    """
    if flags & _RANK and flags & _TRIP:
        if flags & _SKEWED or flags & _GROUPED not in (0, _GROUPED):
            flags |= _THREADS
        return flags & ~(_RANK | _SIZE | _QUOTIENT | _TRIP | _NO_STEP | _GROUPED) | _SHARE
    return flags


def _as_trips(flags: int) -> int:
    """The flags of `trip * step`, where the block's size is the step and so no longer matters."""
    return flags & ~_SIZE | (_THREADS if flags & _NO_STEP else 0)


def _distortion(instr: Instr, args: Sequence[int]) -> int:
    """The flags for arithmetic that may spoil a strided loop.

    Threads cover every item once only if they start at consecutive items, and step by whole blocks.
    """
    if instr.op is op.CONVERT:
        return 0
    if len(args) == 2 and isinstance(instr.args[1], Const):
        if args[0] & _RANK and instr.op in (op.DIV, op.REM):
            return _RANK_IN_GROUPS
        if args[0] & _SIZE and instr.op in (op.DIV, op.MIN, op.MAX):
            return _STEP_IN_GROUPS
    flags, is_sum = union(args), instr.op is op.ADD
    is_added = is_sum or (instr.op is op.SUB and not args[1] & _RANK)
    is_term = is_added and not args[0] & args[1] & _RANK
    is_multiple = instr.op is op.MUL and not any(isinstance(x, Const) for x in instr.args)
    is_step = is_multiple or (is_sum and flags & (_RANK | _TRIP | _SHARE))
    skew = _SKEWED if flags & (_RANK | _TRIP) and not is_term else 0
    return skew | (_NO_STEP if flags & _SIZE and not is_step else 0)


def _is_floor_division(instr: Instr) -> bool:
    """`a // b` is a quotient less a converted bool."""
    sources = [x.source and x.source.op for x in instr.args]
    return instr.op is op.SUB and sources == [op.DIV, op.CONVERT]


def _conjunction(a: int, b: int, is_negated: bool) -> int:
    """`a and b`, or its negation. In the first thread, the rank is the same for any block."""
    if not (a | b) & _FIRST:
        return _plain(a) | _plain(b)
    flags = (a | b) & ~(_EXACT | _RANK) | _FIRST
    return _negated(flags) if is_negated else flags


def _orders_a_range(select: Instr) -> bool:
    """A `range` orders its two bounds with selects, on whether its step is positive."""
    test = select.args[0].source if select.op is ops.SELECT else None
    return test is not None and test.op is op.LT and test.args[0] == ZERO


def _of_range(*bounds: int) -> int:
    """The flags for a strided `range` that covers other items with another size of block."""
    sized = [bound for bound in bounds if bound & _SIZE and not bound & _QUOTIENT]
    return union([_OF_A_BLOCK if bound & _RANK else _THREADS for bound in sized])


def _is_in_every_thread(value: Value, flags: int) -> bool:
    """Whether every thread surely has this term, so that a sum over threads repeats it."""
    if isinstance(value, Const):
        return bool(value.number)
    is_computed = value.source and not value.source.regions and value.source.op is not ops.SELECT
    return bool(is_computed) and not flags & (_SHARE | _SINGLE | _SUM)


def _keeps_total(instr: Instr, args: Sequence[int], context: int) -> bool:
    """Whether arithmetic on each thread's part of a sum is the same as on the whole sum."""
    kind, may_add = instr.op, bool(context & (_TRIP | _SHARE))
    if kind in (op.MUL, op.FMA, op.DIV) and (args[0] | args[1]) & _SUM:
        if all(x & (_SUM | _SHARE) for x in args[:2]) or (
            kind is op.DIV and (args[1] & _SUM or not is_float(instr.results[0]))
        ):
            return False
        return kind is not op.FMA or may_add or not _is_in_every_thread(instr.args[2], args[2])
    if kind is op.FMA:
        return may_add or bool((args[0] | args[1]) & (_SHARE | _SINGLE))
    if kind in (op.ADD, op.SUB):
        return may_add or not any(map(_is_in_every_thread, instr.args, args))
    if kind is op.CONVERT:
        return is_float(instr.results[0]) or not is_float(instr.args[0])
    return kind is op.NEG


def _is_induction_variable(loop: Instr, param: Value) -> bool:
    return not is_float(param) and Change.ADDED in changes_to(loop, param)
