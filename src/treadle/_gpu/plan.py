"""What one launch does on a GPU.

    clear scratch -> count slots, or list keys -> sort, scan -> the kernel
                  -> put back last stores -> round sums

Only the kernel is always there. Every size follows from the arguments, before anything runs.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from treadle._analysis.access.scopes import Scopes
from treadle._analysis.effects import OUTSIDE, PARAMETERS, effects_of, positions
from treadle._diagnostics import CompileError
from treadle._gpu.frames import frame_of
from treadle._gpu.routines import last_store, limbs, slots, turns
from treadle._gpu.routines.machine import WARP
from treadle._gpu.sizes import LaunchSizes
from treadle._gpu.steps import ALIGNMENT, Steps, blocks_for
from treadle._gpu.strategies import OPT_OUT, GpuMethod, GpuStrategies
from treadle._gpu.words import Word
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.scalars import I32, Scalar
from treadle._types import int32, int64, uint8, uint16, uint32, uint64

# Enough to fill the largest GPU. Beyond this, threads do better to keep their partial results.
_BLOCKS_WITH_PARTIALS = 1024
_FEW_PARTIALS = 8  # Each takes six registers for as long as the GPU's thread lives.
# Each thread of the grid needs a log of its own.
_BLOCKS_WITH_LOGS = 256
# Each also needs room for its local arrays. This many threads fill the largest GPU, but all their
# arrays must fit in this many bytes.
_THREADS_WITH_FRAMES, _BYTES_OF_FRAMES = 1 << 17, 1 << 30
# A table of slots may have this many entries for each thread, or this many in all.
_ENTRIES_A_THREAD, _ENTRIES_ANYWAY = 8, 1 << 16
# Sorting pays once a table is so crowded that this many threads would have to take turns.
_LONGEST_TURN = 32
_UNSIGNED = {1: uint8, 2: uint16, 4: uint32, 8: uint64}


class NumberedCells(NamedTuple):
    """The cells of one type in some arrays, numbered straight through."""

    type: Scalar
    stretches: tuple[tuple[Word, Word], ...]  # The address and the number of each array's.
    total: Word


class Sums(NamedTuple):
    cell: Scalar
    # The planes, their slots, the hash table's keys or zero if each cell has a slot, the stretches.
    table: tuple[Any, ...]
    mask: Word
    may_fill: bool  # The table's size rests on the bounds of loops.


class Counters(NamedTuple):
    cells: NumberedCells
    sites: int
    table: Word
    bases: Word
    pairs: Word  # Zero unless the table is sorted.


class LogSpace(NamedTuple):
    start: Word
    length: Word


class Keys(NamedTuple):
    """`routines.turns` says what these are."""

    pairs: Word
    threads: Word  # Along the first axis.
    bound: Word
    tangled: Word


class Plan:
    """The steps and the scratch of one launch, with their sizes as `Word`s.

    Here a *row* is the kernel's threads that may share a counter. It is cut into *parts*, and one
    GPU thread runs each part, as an *item* of work. If the threads take turns, the whole row is one
    part.
    """

    def __init__(self, kernel: Function, rank: int, strategies: GpuStrategies, block: int) -> None:
        self.kernel, self.strategies, self.block = kernel, strategies, block
        self.sizes = sizes = LaunchSizes(kernel, rank)
        self.words, self.steps = sizes.words, Steps(sizes.words)
        self._loops_around = Scopes(kernel, None).loops_around

        self.row = sizes.product(sizes.extents[strategies.apart_axes :])
        self._rows = sizes.product(sizes.extents[: strategies.apart_axes])
        self.part_length = self.row if strategies.turns else self.words.of(1)
        self.keys = self._plan_keys()
        self.counters = self._plan_counters(strategies.using(GpuMethod.SLOTS))

        logs = [x for x in kernel.body.walk() if x.op is ops.ALLOCATE and x.attr == ops.UNBOUNDED]
        lasting = [atomic for atomic, loop in strategies.partials.items() if loop is None]
        blocks = blocks_for(self.items, block)
        if logs or lasting:
            blocks = blocks.min(_BLOCKS_WITH_LOGS if logs else _BLOCKS_WITH_PARTIALS)
        self.frame = frame_of(kernel)
        if frame_bytes := sum(self.frame.sizes.values()):
            most = min(_THREADS_WITH_FRAMES, _BYTES_OF_FRAMES // frame_bytes)
            blocks = blocks.min(max(most // block, 1))
        self.is_grid_limited = bool(logs or lasting or frame_bytes)
        self.is_short_of_registers = sum(len(ops.values_of(x)) for x in lasting) > _FEW_PARTIALS
        self.fits_grid = rank == 1 and not self.is_grid_limited
        at_once = self.items.min(blocks * block)
        self.logs = {log: self._plan_log(log, at_once) for log in logs}
        self.in_scratch = {
            allocation: self.steps.reserve(at_once.divided_up(WARP) * (WARP * size))
            for allocation, size in self.frame.sizes.items()
        }
        self.steps.run(None, blocks, kernel)

        stores = _grouped(strategies.using(GpuMethod.LAST), ops.moved_type)
        self.last_stores = {type: self._plan_last_stores(each) for type, each in stores.items()}
        self.sums: dict[Instr, Sums] = {}
        for atomics in _grouped(strategies.using(GpuMethod.LIMBS), self._meeting_place).values():
            self.sums.update(dict.fromkeys(atomics, self._plan_sums(atomics)))

    @property
    def parts(self) -> Word:
        """In each row."""
        return self.row.divided_up(self.part_length)

    @property
    def items(self) -> Word:
        return self._rows * self.parts

    def _meeting_place(self, atomic: Instr) -> object:
        return self.strategies.groups[atomic], ops.moved_type(atomic)

    def _cells(self, atomics: Sequence[Instr]) -> NumberedCells:
        effects, type, arrays = effects_of(self.kernel), ops.moved_type(atomics[0]), 0
        for atomic in atomics:
            arrays |= effects.roots_of(atomic.args[0])
        params = [self.kernel.body.params[k] for k in positions(arrays & PARAMETERS)]
        stretches = tuple(self.sizes.stretch(param, type) for param in params)
        return NumberedCells(
            type, stretches, sum((cells for _, cells in stretches), self.words.of(0))
        )

    def _plan_sums(self, atomics: Sequence[Instr]) -> Sums:
        cells, effects = self._cells(atomics), effects_of(self.kernel)
        settling = [x for x, sums in self.strategies.settling.items() if set(sums) & set(atomics)]
        form, hits = limbs.FORMATS[cells.type.name], self._most_hits(cells.type, atomics, settling)
        unseen = [atomic for atomic in atomics if effects.roots_of(atomic.args[0]) & OUTSIDE]
        if hits is None and unseen:
            raise CompileError(
                "on a GPU, this sum needs scratch of a known size, but its array is no argument, "
                "and the arguments do not bound its loop",
                unseen[0].span,
                f"pass the array as an argument, {OPT_OUT}",
            )
        count, has_keys = cells.total, self.words.of(0)
        if hits is not None:
            capacity = (hits * 2).min(2**32 - 1)
            has_keys = self.words.of(1) if unseen else (capacity * 2).is_below(count)
            count = has_keys.choose(capacity, count)
        mask = self.steps.reserve(count * 8 * (has_keys + form.planes) + ALIGNMENT, zeroed=True)
        planes = mask + ALIGNMENT
        keys = has_keys if hits is None else has_keys * (planes + count * (8 * form.planes))
        table = planes, count, keys, cells.stretches
        self.steps.run(limbs.settle_all, blocks_for(count), table, mask, form)
        has_loops = any(self._loops_around[atomic] for atomic in (*atomics, *settling))
        return Sums(cells.type, table, mask, has_loops and hits is not None)

    def _most_hits(self, cell: Scalar, *atomics: Sequence[Instr]) -> Word | None:
        """The most cells that these atomics can reach in the launch. None if there is no bound."""
        total = self.words.of(0)
        for atomic in (atomic for each in atomics for atomic in each):
            loops = self._loops_around[atomic]
            if atomic in self.strategies.partials:
                scope = self.strategies.partials[atomic]
                loops = loops[: loops.index(scope)] if scope else ()
            if (repeats := self.sizes.repeats(loops)) is None:
                return None
            size = len(ops.values_of(atomic)) * ops.moved_type(atomic).size
            total += repeats * -(-size // cell.size)
        return total * self.sizes.threads

    def _plan_last_stores(self, atomics: Sequence[Instr]) -> tuple[NumberedCells, Word]:
        cells = type, stretches, count = self._cells(atomics)
        words = self.steps.reserve(count * (16 if type.size == 8 else 8), zeroed=True)
        kind = _UNSIGNED[type.size], type.size
        self.steps.run(last_store.put_back, blocks_for(count), words, count, stretches, *kind)
        return cells, words

    def _plan_keys(self) -> Keys | None:
        if not self.strategies.turns or not (listing := self.strategies.turns.listing):
            return None
        steps, count, bound = self.steps, self.sizes.extents[0], self.words.of(1)
        for position in positions(self.strategies.turns.arrays):
            array = self.kernel.body.params[position]
            for extent in self.sizes.of_parameter[array][1 : 1 + array.type.ndim]:
                bound = bound.max(extent)
        tangled = steps.reserve(self.words.of(8), zeroed=True)
        keys = Keys(steps.reserve(count * 8), count, bound, tangled)
        steps.run(turns.clear_keys, blocks_for(count), keys.pairs, count, bound)
        steps.run(None, blocks_for(count, self.block), listing)
        steps.run(turns.limit_keys, blocks_for(count), *keys)
        steps.sort(keys.pairs, count, bound + 1)
        return keys

    def _plan_counters(self, atomics: Sequence[Instr]) -> dict[int, Counters]:
        """By the size of a counter."""
        if not atomics:
            return {}
        groups = _grouped(atomics, lambda atomic: ops.moved_type(atomic).size)
        cells = {size: self._cells(each) for size, each in groups.items()}
        sites = {size: sum(len(ops.values_of(x)) for x in each) for size, each in groups.items()}
        threads, sorts = self.sizes.threads, self.words.of(0)
        everything = sum((each.total for each in cells.values()), self.words.of(0))
        budget = (threads * _ENTRIES_A_THREAD).max(_ENTRIES_ANYWAY)
        turn = self.row.divided_up((budget // everything).max(1))
        if not any(self._loops_around[atomic] for atomic in atomics):
            fits = (threads * sum(sites.values())).max(everything).is_below(I32.highest)
            sorts = self.words.of(_LONGEST_TURN).is_below(turn) * fits
        self.part_length = sorts.choose(1, turn)
        self.steps.run(None, blocks_for(self.items, self.block), self.strategies.counting)
        return {size: self._plan_table(cells[size], sites[size], sorts) for size in groups}

    def _plan_table(self, cells: NumberedCells, sites: int, sorts: Word) -> Counters:
        steps, size = self.steps, cells.type.size
        dtype, may_sort = int32 if size == 4 else int64, sorts.constant != 0
        count = sorts.choose(self.sizes.threads * sites, cells.total * self.parts)
        table = scanned = steps.reserve((count + 1) * size, zeroed=True)
        bases, pairs = steps.reserve(cells.total * size), self.words.of(0)
        if may_sort:
            pairs = sorts * steps.reserve(sorts * count * 8, zeroed=True)
            ordered = steps.reserve(sorts * (count + 1) * size, zeroed=True)
            permutation = slots.permute, blocks_for(sorts * count), pairs, count, table, ordered
            steps.sort(pairs, sorts * count, cells.total)
            steps.run(*permutation, False, dtype, size)
            scanned = sorts.choose(ordered, table)
        steps.scan(scanned, count + 1, dtype)
        counters = bases, cells.total, cells.stretches, dtype, size
        steps.run(
            slots.open_counters,
            blocks_for(cells.total),
            scanned,
            pairs,
            count,
            self.parts,
            *counters,
        )
        if may_sort:
            steps.run(*permutation, True, dtype, size)
        return Counters(cells, sites, table, bases, pairs)

    def _plan_log(self, log: Instr, threads: Word) -> LogSpace:
        """Reserves a growing array's scratch: an entry for each run of its first access."""
        (array,) = log.results
        accesses = (x for x in self.kernel.body.walk() if x.op in ops.ACCESSES)
        first = next((access for access in accesses if access.args[0] is array), log)
        length = self.sizes.repeats(self._loops_around[first])
        if length is None:
            raise CompileError(
                "on a GPU, the derivative of this loop needs a log of known length, but the "
                "arguments do not bound its number of trips",
                first.span,
                "loop over a constant, an array's shape or, outside JAX, an integer argument, and "
                "leave early with `break`; or differentiate it on the CPU",
            )
        length = length.min(I32.highest)
        return LogSpace(self.steps.reserve(threads * length * array.type.element_size), length)


def _grouped(atomics: Iterable[Instr], key: Callable[[Instr], Any]) -> dict[Any, list[Instr]]:
    groups: dict[Any, list[Instr]] = {}
    for atomic in atomics:
        groups.setdefault(key(atomic), []).append(atomic)
    return groups
