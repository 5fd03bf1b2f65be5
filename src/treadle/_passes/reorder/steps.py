"""Chooses the order, and puts its steps and its planner together."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from treadle._analysis.access.nest import Nest
from treadle._analysis.access.targets import Group, targets_of
from treadle._analysis.effects import PARAMETERS, effects_of
from treadle._analysis.strategies import LaunchFacts, choose_strategies
from treadle._diagnostics import Span
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._passes.dead_code import without_dead_code
from treadle._passes.reorder.axes import best_order, renumbered
from treadle._passes.reorder.gather import GatherWriter
from treadle._passes.reorder.jobs import Gather, Job, jobs_in, joined
from treadle._passes.reorder.maps import Maps
from treadle._passes.reorder.planner import GatherBox, Planner
from treadle._passes.reorder.replay import without_sums
from treadle._passes.reorder.slices import Slicer
from treadle._passes.reorder.sweep import sweep

# With these, threads are ordered, or reach memory that is no parameter's.
_UNSUITABLE = {ops.FETCH, ops.PRINT, ops.WATCH, ops.DEVICE, ops.WRAP, ops.UNWRAP}
# A larger kernel gains too little to be worth compiling twice.
_LARGEST = 3000


class Step(NamedTuple):
    kernel: Function
    axes: tuple[int, ...]  # For each of its own, the launch's axis, or -1 if it is none.
    job: Job | None = None  # The first has none.
    arrays: tuple[int, ...] = ()  # The positions of the parameters that it sums into.


class Reordering(NamedTuple):
    planner: Function
    steps: list[Step]
    facts: int  # How many the planner yields.
    fillable: list[int]  # Positions of parameters.
    staged: list[Span | None]


class ReorderFacts(NamedTuple):
    groups: Sequence[Group]
    dense: Collection[int]  # The positions of parameters whose last axis is dense.
    launch: LaunchFacts
    lanes: int
    is_large: bool


def reordered(kernel: Function, given: ReorderFacts) -> Reordering | None:
    """For a kernel whose threads may run in any order, and whose atomics have been inlined."""
    launch = given.launch
    if kernel.ops & _UNSUITABLE or kernel.size > _LARGEST:
        return None
    nest, params = Nest(kernel, launch.rank), kernel.body.params
    order = best_order(nest, {params[k] for k in given.dense}, launch.batch_axes)
    if is_turned := order != tuple(range(launch.rank)):
        nest = Nest(renumbered(kernel, [order.index(k) for k in range(launch.rank)]), launch.rank)
    planner = Planner(nest, launch.forced == "reordered")
    if is_turned:
        planner.require_long(launch.rank - 1, given.lanes)
    steps = []
    if (given.is_large or launch.forced) and (is_turned or launch.in_rows):
        steps = _with_sums_apart(nest, planner, given)
    if not (steps or is_turned):
        return None
    steps = steps or [Step(nest.kernel, tuple(range(launch.rank)))]
    return Reordering(
        without_dead_code(renumbered(planner.finish(), order)),
        [step._replace(axes=tuple(order[k] if k >= 0 else k for k in step.axes)) for step in steps],
        len(planner.facts.values),
        [nest.kernel.body.params.index(array) for array in planner.fillable],
        [value.source.span for value in planner.facts.planes if value.source],
    )


def _with_sums_apart(nest: Nest, planner: Planner, given: ReorderFacts) -> list[Step]:
    kernel, launch, maps = nest.kernel, given.launch._replace(in_rows=True), Maps(nest)
    strategies = choose_strategies(kernel, given.groups, launch).of
    targets = targets_of(kernel, given.groups, launch.rank, launch.batch_axes)
    slicer = Slicer(nest, sum(group.arrays for group in given.groups))
    jobs = jobs_in(nest, maps, targets, strategies)
    jobs = joined(nest, [job for job in jobs if all(map(slicer.slice_of, job.sources))])
    sources = [source for job in jobs for source in job.sources]
    if not jobs or not (staging := slicer.best_staging(sources, launch.forced == "reordered")):
        return []
    planner.require_trips(sources)
    planner.require_no_wrapping(
        x for x in nest.around if x.op is ops.INDEX and any(x in each for each in staging.slices)
    )
    # The variant tells only which arrays overlap those that get atomics.
    stored = effects_of(kernel).by(ops.STORE) & PARAMETERS
    planner.require_apart(stored, slicer.arrays_read(staging.slices))
    sites: set[Instr] = {site for source in sources for site in source.sites}
    planner.stage(staging.staged, {site.args[0] for site in sites})
    sizes = [
        planner.box_for(job, maps, given.lanes)
        if isinstance(job, Gather)
        else planner.sweep_over(job.sources[0])
        for job in jobs
    ]
    steps = [Step(without_sums(planner.facts, sites), tuple(range(nest.rank)))]
    remaining = iter(staging.slices)
    for job, size in zip(jobs, sizes, strict=True):
        slices = [next(remaining) for _ in job.sources]
        targeted = {site.args[0] for source in job.sources for site in source.sites}
        arrays = tuple(k for k, param in enumerate(kernel.body.params) if param in targeted)
        if isinstance(size, GatherBox):
            assert isinstance(job, Gather)
            writer = GatherWriter(planner.facts, job, size, slices, planner.fillable, launch.exact)
            steps.append(Step(writer.kernel(), (-1,) * len(size.spans), job, arrays))
        else:
            steps.append(Step(*sweep(planner.facts, job.sources[0], slices[0], size), job, arrays))
    return steps
