"""Moves stretches of huge functions into functions of their own.

LLVM takes more than linear time in the size of a function, and above all in its branches. Stretches
are chosen from the inside out, so a long chain of `elif`s becomes a short chain of calls:

    if a: A                     if a: A
    elif b: B           ->      elif b: B
    elif c: C ...               else: stretch()      # which holds `if c: C ...`

Local arrays stay where later stages expect them, and so do atomics, unless they are named.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from treadle._analysis.liveness import MOST_OPTIMISED, most_live_values
from treadle._analysis.local_arrays import has_growing_arrays
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Value, own_effect
from treadle._ir.rewriter import Rewriter, builder_like, fresh


class Thresholds(NamedTuple):
    """In instructions, where one that makes LLVM branch counts `branch` times.

    A function up to `largest_whole` is left alone. A larger one is cut into parts of about
    `stretch`.
    """

    largest_whole: int
    stretch: int
    branch: int


FOR_CPU = Thresholds(12_000, 3_000, 30)
# A call costs a GPU more, and its code has fewer branches.
FOR_GPU = Thresholds(12_000, 3_000, 1)

_BRANCHING = {ops.IF, ops.LOOP, ops.INDEX, ops.CHECK, *ops.ACCESSES}
_ANCHORED = {*ops.ATOMICS, ops.ALLOCATE, ops.WATCH}
# A stretch is this much larger than the values that may pass in and out of it.
_WORK_PER_VALUE = 8


class Outlined(NamedTuple):
    kernel: Function
    originals: dict[Instr, Instr]  # For each atomic and loop, unless the kernel is unchanged.


def outlined(kernel: Function, thresholds: Thresholds, movable: Collection[Instr] = ()) -> Outlined:
    """`movable` holds the atomics that need not stay in the kernel itself."""
    originals: dict[Instr, Instr] = {}
    remade: dict[Function, Function] = {}
    for function in kernel.reachable():
        stretches = _stretches_of(function, thresholds, movable)
        if stretches or not remade.keys().isdisjoint(function.calls):
            outlining = _Outlining(stretches, Counter(_uses(function.body)), remade, originals)
            outliner = _Outliner(builder_like(function), outlining)
            outliner.hoist_coordinates(function)
            remade[function] = outliner.function(function)
    return Outlined(remade.get(kernel, kernel), originals)


def with_loops_apart(kernel: Function) -> Outlined:
    """Each outermost loop that writes nothing becomes a call.

    LLVM then gives it all the registers. Among cold code it spills a loop's own running values.
    """
    originals: dict[Instr, Instr] = {}
    loops = [x for x in kernel.body.instrs if x.op is ops.LOOP and x.results]
    stretches: dict[Instr, Sequence[Instr]] = {
        loop: [loop]
        for loop in loops
        if all(own_effect(x) < Effect.WRITES for x in loop.regions[0].walk())
    }
    outliner = _Outliner(
        builder_like(kernel), _Outlining(stretches, Counter(_uses(kernel.body)), {}, originals)
    )
    outliner.hoist_coordinates(kernel)
    return Outlined(outliner.function(kernel), originals)


def _stretches_of(
    function: Function, thresholds: Thresholds, movable: Collection[Instr]
) -> dict[Instr, Sequence[Instr]]:
    """The runs of instructions to move out of a function, each under its first instruction."""

    def weight(instr: Instr) -> int:
        return thresholds.branch if instr.op in _BRANCHING else 1

    if sum(map(weight, function.body.walk())) <= thresholds.largest_whole:
        return {}
    if has_growing_arrays(function):  # They have no fixed address to pass to a function.
        return {}
    if (live := most_live_values(function)) > MOST_OPTIMISED:
        return {}
    wanted = max(thresholds.stretch, _WORK_PER_VALUE * live)
    stretches: dict[Instr, Sequence[Instr]] = {}

    def divide(region: Region) -> tuple[int, bool]:
        """Gives the weight that stays in the region, and whether any of it must."""
        left, is_anchored = 0, False
        run: list[Instr] = []
        size = 0
        for instr in region.instrs:
            inner = [divide(each) for each in instr.regions]
            own = weight(instr) + sum(each for each, _ in inner)
            stays = (instr.op in _ANCHORED and instr not in movable) or any(x for _, x in inner)
            if not stays:
                run.append(instr)
                size += own
            if run and size >= (wanted // 4 if stays else wanted):
                stretches[run[0]], run, size = run, [], thresholds.branch
            if stays:
                left, run, size, is_anchored = left + size + own, [], 0, True
        return left + size, is_anchored

    divide(function.body)
    return stretches


def _uses(region: Region) -> Iterator[Value]:
    yield from region.yields
    for instr in region.walk():
        yield from instr.args
        for inner in instr.regions:
            yield from inner.yields


class _Outlining(NamedTuple):
    stretches: dict[Instr, Sequence[Instr]]
    use_counts: Counter[Value]
    remade: dict[Function, Function]
    originals: dict[Instr, Instr]


class _Outliner(Rewriter):
    def __init__(self, builder: Builder, outlining: _Outlining, own: Instr | None = None) -> None:
        """`own` starts the stretch that this writes."""
        super().__init__(builder)
        self._outlining, self._own = outlining, own

    def hoist_coordinates(self, function: Function) -> None:
        """Emits `tid` and the extents first. Only the kernel knows them, so it passes them on."""
        for instr in function.body.walk():
            if instr.op in ops.OF_THE_LAUNCH:
                self.copies[instr.results[0]] = super().instruction(instr, [])[0]

    def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        self.copies.update(zip(region.params, arguments, strict=True))
        position = 0
        while position < len(region.instrs):
            instr = region.instrs[position]
            stretch = None if instr is self._own else self._outlining.stretches.get(instr)
            if stretch:
                self._call(stretch)
            elif instr.op not in ops.OF_THE_LAUNCH:
                super().splice(Region.of([instr]))
            position += len(stretch or [instr])
        return self.values(region.yields)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.CALL and instr.attr in self._outlining.remade:
            return self._emit_call(self._outlining.remade[instr.attr], args)
        before, results = self.builder.latest, super().instruction(instr, args)
        made = self.builder.latest
        if (
            made
            and made is not before
            and made.op is instr.op
            and made.op in (*ops.ATOMICS, ops.LOOP)
        ):
            self._outlining.originals[made] = instr
        return results

    def _emit_call(self, function: Function, args: Sequence[Value]) -> list[Value]:
        """These calls do not count towards the user's limit on nesting."""
        return self.builder.emit(ops.CALL, args, [x.type for x in function.body.yields], function)

    def _call(self, stretch: Sequence[Instr]) -> None:
        part = Region.of(stretch)
        inside = Counter(_uses(part))
        part.params = [x for x in inside if not isinstance(x, Const) and x in self.copies]
        made = [x for instr in stretch if instr.op not in ops.OF_THE_LAUNCH for x in instr.results]
        part.yields = [
            result for result in made if self._outlining.use_counts[result] > inside[result]
        ]
        builder = Builder(fresh(part.params))
        builder.span = self.builder.span
        results = _Outliner(builder, self._outlining, stretch[0]).splice(part, builder.body.params)
        callee = Function("stretch", builder.finish(results), False)
        results = self._emit_call(callee, self.values(part.params))
        self.copies.update(zip(part.yields, results, strict=True))
