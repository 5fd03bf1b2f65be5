"""The list of passes. From top to bottom, this is all that happens between derivatives and LLVM.

| For | Passes |
|---|---|
| Every device | `checked_for_finite` on request, `inlined`, `without_dead_code` |
| A launch on the CPU | `lengthened`, `watched` on request, `reordered` |
| Each step | `unrolled`, `joined_sums`, `counting_slice` or `key_slice`, `split`, `outlined` |

Each builds its result with a `Builder`, which numbers values and folds constants. The emitter then
asks `interior` for a copy of a step to run away from the edges, and `jammed` for one of several
rows.
"""

import functools

from treadle._analysis.access.lanes import Lanes
from treadle._analysis.access.nest import Nest
from treadle._analysis.local_arrays import check_lifetimes
from treadle._analysis.races import may_race
from treadle._analysis.strategies import (
    LaunchFacts,
    Method,
    Strategies,
    Strategy,
    choose_strategies,
    strategies_for_copy,
    strategies_for_helpers,
    strategies_for_tails,
)
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.ops import Update
from treadle._llvm.entry import Traversal, interior_of
from treadle._passes.counting import counting_slice
from treadle._passes.dead_code import without_dead_code
from treadle._passes.finite import checked_for_finite
from treadle._passes.inline import inlined, with_accesses_inlined
from treadle._passes.jam import rows_worth_jamming
from treadle._passes.join_sums import joined_sums
from treadle._passes.keys import key_slice, possible_keys
from treadle._passes.lengthen import lengthened
from treadle._passes.outline import FOR_CPU, outlined
from treadle._passes.reorder.jobs import Gather
from treadle._passes.reorder.steps import ReorderFacts, Step, reordered
from treadle._passes.unroll import unrolled
from treadle._passes.watch import Naming, watched
from treadle._pipeline.heads_and_tails import is_split_the_only_way, worthwhile_split
from treadle._pipeline.inspection import inspected
from treadle._pipeline.layouts import array_layouts, sharing_groups
from treadle._pipeline.program import Program, owners
from treadle._pipeline.schedule import CodeOptions, Halves, Schedule, ScheduledStep
from treadle._pipeline.variant import Variant
from treadle._pipeline.widths import (
    Width,
    best_width,
    needs_one_lane,
    room_for,
    width_of_gather,
    within_stack,
)

# What a thread's loops may keep for their reversal. A group's share fits a core's second cache.
_LOOP_STATE_BYTES = 12 << 10


def check_can_run(program: Program) -> None:
    for instr in program.function.body.walk():
        if instr.op is ops.PULLBACK:
            raise CompileError("`func_grad` gives a derivative for reverse mode only", instr.span)


@functools.lru_cache(maxsize=16)
def optimised(program: Program, verify_fp: bool = False) -> Function:
    function = inspected("frontend", program.function)
    check_can_run(program)
    if verify_fp:
        function = inspected("checked", checked_for_finite(function, program.is_derivative))
    for run in (inlined, without_dead_code):
        function = inspected(run.__name__, run(function))
    check_lifetimes(function)
    return function


def scheduled(program: Program, variant: Variant, options: CodeOptions) -> Schedule:
    kernel = optimised(program, options.verify_fp)
    kernel = _changed("lengthened", kernel, lengthened(kernel, _LOOP_STATE_BYTES))
    if options.check_races and not program.is_derivative:
        kernel = inspected("watched", _watched(program, variant, kernel))
    scheduler = _Scheduler(program, variant, options)
    direct, reordering = scheduler.direct(kernel), None
    may_need_order = direct.strategies.serial_axes or direct.listing
    if not may_need_order and options.forced in (None, "reordered"):
        dense = [k for k, layout in enumerate(direct.traversal.layouts) if not layout.is_strided]
        lanes = options.lanes or options.target.lanes
        facts = ReorderFacts(scheduler.groups, dense, scheduler.launch, lanes, variant.large)
        reordering = reordered(kernel, facts)
    if reordering:
        inspected("reordered", reordering.planner)
    steps = list(map(scheduler.reordered, reordering.steps if reordering else ()))
    return Schedule(program, variant, options, direct, reordering, steps)


def _watched(program: Program, variant: Variant, kernel: Function) -> Function:
    flat, groups = with_accesses_inlined(kernel), sharing_groups(program, variant, for_races=True)
    names = [program.parameters[owner].name for owner in owners(program.parameters)]
    naming = Naming(names, variant.rank, program.first_thread)
    accesses = may_race(flat, groups, variant.rank)
    return watched(flat, accesses, naming) if accesses else kernel


class _Scheduler:
    def __init__(self, program: Program, variant: Variant, options: CodeOptions) -> None:
        self._program, self._options = program, options
        self._is_lone = variant.lone and not options.lanes
        self._layouts = array_layouts(program, variant)
        self.groups = sharing_groups(program, variant)
        # For a step whose extents are not the launch's, so that no array has their shape.
        self._unshaped = [layout._replace(conforms=False) for layout in self._layouts]
        self._written = sum(group.arrays for group in self.groups)
        self.launch = LaunchFacts(
            variant.rank, program.batch_axes, not variant.short_rows, program.exact, options.forced
        )

    def direct(self, kernel: Function) -> ScheduledStep:
        step = self._step(Step(kernel, tuple(range(self.launch.rank))), self.launch)
        strategies = step.strategies
        if not strategies.serial_axes:
            return step
        if not strategies.why_uncounted:
            if counting := counting_slice(step.kernel, strategies.ordered, self._written):
                step = step._replace(counting=counting)
                return step if step.width.lanes > 1 else self._halved(step)
            strategies.why_uncounted = (
                "what a thread takes depends on an atomic's result, or on what the launch writes"
            )
        return self._halved(self._keyed(step))

    def _keyed(self, step: ScheduledStep) -> ScheduledStep:
        """Spares a scalar step its order, if a loaded index can give each thread its own cells."""
        kernel, launch, ordered = step.kernel, self.launch, step.strategies.ordered
        if ops.WATCH in kernel.ops or step.width.lanes > 1 or not ordered:
            return step
        for keys in possible_keys(kernel, ordered[0], self._written):
            strategies = choose_strategies(kernel, self.groups, launch, keys)
            if strategies.serial_axes < step.strategies.serial_axes == launch.rank:
                listing = inspected("keys", key_slice(kernel, keys, self._written))
                return step._replace(strategies=strategies, listing=listing)
        return step

    def _halved(self, step: ScheduledStep) -> ScheduledStep:
        """Takes what need not wait out of a step that is all in order."""
        launch, is_forced = self.launch, self._options.forced == "split"
        if step.strategies.serial_axes < launch.rank or step.listing or self._is_lone:
            return step
        if not (parts := worthwhile_split(step, self.groups, launch, is_forced)):
            return step
        heads = self._step(Step(inspected("heads", parts.heads), step.axes), launch)
        is_only_way = is_split_the_only_way(step, heads, is_forced)
        if is_only_way:
            heads = heads._replace(width=Width(1, step.width.reason))
        tails = ScheduledStep(
            inspected("tails", parts.tails),
            step.axes,
            Traversal(launch.rank, True, self._unshaped),
            Width(1, "it runs in order"),
            Strategies(strategies_for_tails(step.strategies.of, parts.originals)),
        )
        halves = Halves(heads, tails, parts.width, is_only_way)
        return step._replace(halves=halves, counting=None if is_only_way else step.counting)

    def reordered(self, step: Step) -> ScheduledStep:
        launch = self.launch._replace(rank=len(step.axes), in_rows=True)
        inspected("reordered", step.kernel)
        scheduled = self._step(step, launch._replace(batch_axes=0) if step.job else launch)
        return scheduled._replace(traversal=scheduled.traversal._replace(layouts=self._unshaped))

    def _step(self, step: Step, launch: LaunchFacts) -> ScheduledStep:
        kernel, may_use_lanes = step.kernel, self._options.lanes != 1 and not self._is_lone
        if launch.in_rows and may_use_lanes and ops.LOOP in kernel.ops:
            nest, lanes = Nest(kernel, launch.rank), Lanes.in_rows(kernel, launch.rank)
            kernel = _changed("unrolled", kernel, unrolled(nest, lanes, self._dense(kernel)))
        if isinstance(step.job, Gather):
            strategies = Strategies(strategies_for_helpers(kernel))
            native = self._options.target.lanes
            width = _given_width(self._options) or width_of_gather(kernel, step.job, native)
        else:
            strategies = choose_strategies(kernel, self.groups, launch)
            joined = joined_sums(kernel, self._dense_records(kernel, strategies))
            if joined is not kernel:
                kernel = inspected("joined_sums", joined)
                strategies = choose_strategies(kernel, self.groups, launch)
            if ops.WATCH in kernel.ops:
                strategies.serial_axes = launch.rank
                strategies.why_scalar = strategies.why_uncounted = "it is checked for races"
            shape = launch.rank, launch.in_rows
            if self._is_lone:
                strategies.why_scalar = "the launch has one thread"
            width = _width(self._program, self._options, kernel, shape, strategies)
        rows = self._rows_at_once(kernel, launch, width, strategies, may_fail=not step.job)
        traversal = Traversal(launch.rank, launch.in_rows, self._layouts, rows)
        return ScheduledStep(kernel, step.axes, traversal, width, strategies, step.job, step.arrays)

    def _rows_at_once(
        self,
        kernel: Function,
        launch: LaunchFacts,
        width: Width,
        strategies: Strategies,
        may_fail: bool,
    ) -> int:
        own = [strategies.of[x] for x in kernel.body.walk() if x.op in ops.ATOMICS]
        is_free = not strategies.serial_axes and all(x.method is not Method.PARTIALS for x in own)
        if not is_free or ops.LOOP not in kernel.ops or kernel.ops & {ops.LANE_MIN, ops.DEFER}:
            return 1
        inner = interior_of(kernel, launch.rank, launch.in_rows, width.lanes)
        # A check could not tell in which of the rows it failed.
        if not inner or (may_fail and inner.kernel.ops & {ops.INDEX, ops.CHECK}):
            return 1
        return rows_worth_jamming(inner.kernel, launch.rank, room_for(width, self._options.target))

    def _dense(self, kernel: Function) -> set[Value]:
        pairs = zip(kernel.body.params, self._layouts, strict=False)
        return {param for param, layout in pairs if not layout.is_strided}

    def _dense_records(self, kernel: Function, strategies: Strategies) -> set[Instr]:
        """The atomics on dense parameters that get no other kind."""
        kinds: dict[Value, set[object]] = {}
        for atomic, strategy in strategies.of.items():
            kinds.setdefault(atomic.args[0], set()).add((atomic.attr, strategy.method))
        uniform = {array for array, each in kinds.items() if each == {(Update.ADD, Method.RECORDS)}}
        chosen = uniform & self._dense(kernel)
        return {atomic for atomic in strategies.of if atomic.args[0] in chosen}


def _changed(stage: str, before: Function, after: Function) -> Function:
    return before if after is before else inspected(stage, after)


def _given_width(options: CodeOptions) -> Width | None:
    return Width(options.lanes, "`config.lanes` says so") if options.lanes else None


def _width(
    program: Program,
    options: CodeOptions,
    kernel: Function,
    shape: tuple[int, bool],
    strategies: Strategies,
) -> Width:
    has_tiles = bool(program.block_size)
    if reason := strategies.why_scalar or needs_one_lane(kernel, has_tiles):
        return Width(1, reason)
    width = _given_width(options) or best_width(
        kernel, *shape, options.target.lanes, has_tiles, strategies.of
    )
    return within_stack(width, kernel)


def width_of_counting(schedule: Schedule) -> Width:
    step = schedule.direct
    assert step.counting is not None
    shape = step.traversal.rank, step.traversal.in_rows
    strategies = Strategies(step.strategies.of)
    return _width(schedule.program, schedule.options, step.counting, shape, strategies)


def in_small_functions(
    kernel: Function, strategies: dict[Instr, Strategy]
) -> tuple[Function, dict[Instr, Strategy]]:
    """It comes last, since a call would hide from the analyses which cells a thread owns."""
    movable = {
        atomic
        for atomic, strategy in strategies.items()
        if atomic.op is ops.ACCUMULATE and strategy.method is not Method.PARTIALS
    }
    smaller, originals = outlined(kernel, FOR_CPU, movable)
    if smaller is kernel:
        return kernel, strategies
    return inspected("outlined", smaller), strategies | strategies_for_copy(strategies, originals)
