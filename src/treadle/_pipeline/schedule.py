"""How one variant of a program runs on the CPU. Since sums are exact, no choice changes a bit."""

from typing import NamedTuple

from treadle._analysis.strategies import Strategies
from treadle._ir.nodes import Function
from treadle._llvm.entry import Traversal
from treadle._llvm.target import Target
from treadle._passes.reorder.jobs import Job
from treadle._passes.reorder.steps import Reordering
from treadle._pipeline.program import Program
from treadle._pipeline.variant import Variant
from treadle._pipeline.widths import Width


class CodeOptions(NamedTuple):
    """All besides the program and the variant that shapes the code."""

    target: Target
    lanes: int | None
    check_bounds: bool
    forced: str | None
    check_races: bool = False
    verify_fp: bool = False
    cache_bytes: int = 0


class ScheduledStep(NamedTuple):
    """One pass over a nest of axes. Cores share all of them, and lanes lie along the last."""

    kernel: Function
    axes: tuple[int, ...]  # For each, the launch's axis, or -1 if it is none of those.
    traversal: Traversal
    width: Width
    strategies: Strategies
    job: Job | None = None
    arrays: tuple[int, ...] = ()  # The positions of the parameters that the job sums into.
    counting: Function | None = None  # Counts slots ahead, for threads that take them in order.
    listing: Function | None = None  # Lists keys. Unless they are distinct, all runs in order.
    halves: "Halves | None" = None


class Halves(NamedTuple):
    """A step that must run in order, as heads that need not and their tails."""

    heads: ScheduledStep
    tails: ScheduledStep
    record_words: int
    is_only_way: bool  # Or else the whole step is compiled too, and the runtime times both.


class Schedule(NamedTuple):
    """The `reordered` steps run if the reordering's planner says so, and else the `direct` one."""

    program: Program
    variant: Variant
    options: CodeOptions
    direct: ScheduledStep
    reordering: Reordering | None
    reordered: list[ScheduledStep]
