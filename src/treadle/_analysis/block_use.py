"""How a kernel uses its block, which decides whether a launch needs real blocks of threads."""

import functools

from treadle._analysis.block_size import Dependence, dependence_of, has_strided_loops
from treadle._analysis.private_tiles import Privacy, privacy_of
from treadle._ir import blocks, ops
from treadle._ir.nodes import Function


class BlockUse:
    """Answers questions from the kernel's probe. With no probe, it needs its threads.

    Attributes:
        matters: Whether the kernel has tiles or calls `block_dim()`.
        runs_alone: Whether it compiles for a block of one thread.
        exchanges: Whether threads pass values to each other by tiles or stacks.
    """

    def __init__(self, probe: Function | None, matters: bool, runs_alone: bool = True) -> None:
        self._probe, self.matters, self.runs_alone = probe, matters, runs_alone
        functions = probe.reachable() if probe and matters else []
        names = {x.attr for f in functions for x in f.body.walk() if x.op is ops.DEVICE}
        exchanges = {blocks.GATHERED, blocks.SCATTERED, blocks.OWN, blocks.DEALT}
        self.exchanges = not probe or bool(names & exchanges)
        self._reduces_threads = {blocks.GATHERED, blocks.REDUCED} <= names
        self._has_only_size = names == {blocks.SIZE}
        self._dependences: dict[int, Dependence] = {}
        self._privacies: dict[tuple[frozenset[int], int], Privacy] = {}

    @functools.cached_property
    def strides(self) -> bool:
        """Whether it has a loop that steps by `block_dim()`."""
        return self._probe is not None and has_strided_loops(self._probe)

    @property
    def only_asks_size(self) -> bool:
        """Whether it calls `block_dim()`, but has no tiles and divides no work by it."""
        return self._has_only_size and not self.strides

    def dependence(self, rank_axis: int) -> Dependence:
        if self._probe is None:
            return Dependence.NEEDS_THREADS
        if rank_axis not in self._dependences:
            self._dependences[rank_axis] = dependence_of(self._probe, rank_axis)
        return self._dependences[rank_axis]

    def privacy(self, axes: frozenset[int], size: int) -> Privacy:
        """For blocks of `size` threads, which differ along these axes of `tid()`."""
        if self._probe is None:
            return Privacy.SHARED
        if (axes, size) not in self._privacies:
            self._privacies[axes, size] = privacy_of(self._probe, axes, size, self._reduces_threads)
        return self._privacies[axes, size]
