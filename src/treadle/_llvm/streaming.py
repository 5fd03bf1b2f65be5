"""Prefetching, and stores that bypass the cache, for arrays that a launch walks from end to end.

Their cache lines are asked for early, since the processor's own prefetcher stops at the end of each
page, and may ignore masked loads.

If the arrays are too large to stay in the cache, stores go past it. An ordinary store first reads
the line that it is about to overwrite, which is up to a third of an element-wise kernel's traffic.
"""

import functools
import os
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from treadle._analysis.access.forms import as_sum, unchecked
from treadle._analysis.access.lanes import Lanes
from treadle._analysis.effects import effects_of
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Region, Value
from treadle._ir.scalars import F64, I32, Scalar
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand

# A cache line that gets both kinds of store is very slow, and that happens at the ends of rows.
_SHORTEST_ROW = 2048
# A core gathers only so many lines at once.
_MOST_STREAMS = 4
_MOST_WALKS = 8
_LINE, _LEAD = 64, 2560


@functools.cache
def cache_bytes() -> int:
    """The total size of the last-level caches that this process can reach, or zero if unknown."""
    caches = {}
    try:
        for core in os.sched_getaffinity(0):
            last = max(Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index?"))
            kibibytes = int((last / "size").read_text().strip().removesuffix("K"))
            caches[(last / "shared_cpu_list").read_text()] = kibibytes << 10
    except (AttributeError, OSError, ValueError):
        return 0
    return sum(caches.values())


class Streams(NamedTuple):
    # Those that write an element in every thread, to an array that the kernel never reads.
    stores: frozenset[Instr] = frozenset()
    bytes_per_thread: int = 0

    def overflow(self, one: Writer, extents: Sequence[Operand], cache: int) -> str:
        """A run-time test that the launch moves more than `cache` bytes, and has long rows."""
        threads = one.constant(F64, 1)
        for extent in extents:
            threads = one.binary("fmul", F64, threads, one.cast("uitofp", I32, extent.text, F64))
        most = one.constant(F64, cache / self.bytes_per_thread)
        is_long = one.binary("icmp uge", I32, extents[-1].text, str(_SHORTEST_ROW))
        return one.both(is_long, one.binary("fcmp ogt", F64, threads, most))


def streams_of(kernel: Function, linear: set[Value]) -> Streams:
    """The stores that may bypass the cache. `linear` has the indices that step along rows."""
    effects, moved = effects_of(kernel), dict[Value, list[Instr]]()
    for instr in kernel.body.instrs:
        if instr.op in (ops.LOAD, ops.STORE) and instr.args[0].source is None:
            array, _, indices = ops.place_of(instr)
            if linear.intersection(indices):
                moved.setdefault(array, []).append(instr)
    read = effects.by(ops.LOAD, *ops.ATOMICS)
    stores = [
        accesses[0]
        for array, accesses in moved.items()
        if len(accesses) == 1 and not effects.roots_of(array) & read
    ]
    size = sum(array.type.element_size for array in moved)
    return Streams(frozenset(stores), size) if len(stores) <= _MOST_STREAMS else Streams()


def walks_of(kernel: Function, facts: Lanes) -> frozenset[Instr]:
    """The accesses to prefetch for: one for each run of memory that the rows walk along."""
    walks = dict[Hashable, Instr]()
    for instr in _outside_loops(kernel.body):
        if instr.op in (ops.LOAD, ops.STORE):
            array, _, indices = ops.place_of(instr)
            if axes := [axis for axis, index in enumerate(indices) if facts.of(index).step]:
                base, _ = as_sum(unchecked(indices[axes[0]]))
                walks.setdefault((array, *indices[: axes[0]], base), instr)
    if len(walks) > _MOST_WALKS:
        # Most are rows of a stencil that other threads have just fetched.
        return frozenset({access.args[0]: access for access in walks.values()}.values())
    return frozenset(walks.values())


def _outside_loops(region: Region) -> Iterator[Instr]:
    for instr in region.instrs:
        yield instr
        if instr.op is ops.IF:
            for arm in instr.regions:
                yield from _outside_loops(arm)


def prefetch(w: Writer, address: Address) -> None:
    """Prefetches what a later group will access.

    If the lanes' spacing is not a constant, they are taken to lie close together.
    """
    step = address.step or (4 if address.step is None and address.is_exact else 0)
    for offset in range(0, min(abs(step), _LINE) * w.lanes, _LINE):
        prefetch_line(w, w.advance(address.first(), (_LEAD + offset) * (1 if step > 0 else -1)))


def prefetch_line(w: Writer, pointer: str) -> None:
    arguments = [f"ptr {pointer}", "i32 0", "i32 3", "i32 1"]
    w.body.intrinsic("prefetch.p0", "void", arguments, "ptr, i32, i32, i32")


def store_past_cache(w: Writer, type: Scalar, vector: str, pointer: str, alignment: int) -> None:
    # Volatile, or LLVM would merge it with the ordinary store that it is an alternative to.
    w.body.do(
        f"store volatile {w.type(type)} {vector}, ptr {pointer}, align {alignment}, !nontemporal !2"
    )
