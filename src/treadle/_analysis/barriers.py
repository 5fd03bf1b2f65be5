"""Divides a kernel whose threads work together into steps that one thread can take for them all.

A value is *uniform* if it is the same in all the block's threads that compute it, and otherwise
*varying*. A step is a uniform instruction, a barrier, a branch or loop around barriers, or a
*stretch* of instructions that each thread runs. The kernel must have no barriers left in calls.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from treadle._analysis.aliases import is_array
from treadle._analysis.effects import LOCAL, OUTSIDE, effects_of
from treadle._diagnostics import CompileError
from treadle._ir import blocks, ops
from treadle._ir.nodes import Const, Effect, Function, Instr, Op, Region, Value

_PER_THREAD = frozenset((*ops.ATOMICS, ops.PRINT, ops.LANE_MIN, ops.ALLOCATE, ops.DEVICE))
_WRITES = (ops.STORE, *ops.ATOMICS)

# A value that takes at most this many instructions from the rank is computed again, not spilled.
_LONGEST_RECIPE = 8


@dataclass(eq=False)
class ThreadStretch:
    """Instructions between barriers that each thread must run for itself.

    One precedes each branch or loop that holds barriers, and one ends each region. Those also
    compute the `operands`: the arguments of the branch or loop, or what the region yields.
    """

    instrs: list[Instr] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Instr]:
        return (inner for instr in self.instrs for inner in instr.walk())

    def inputs(self) -> list[Value]:
        return _inputs(list(self.walk()), self.operands)


BlockStep = Instr | ThreadStretch


def is_shared(instr: Instr) -> bool:
    return isinstance(instr.attr, ops.Shared)


def _defined(instrs: Iterable[Instr]) -> set[Value]:
    groups = (group for x in instrs for group in (x.results, *[r.params for r in x.regions]))
    return {value for group in groups for value in group}


def _inputs(instrs: list[Instr], more: Iterable[Value] = ()) -> list[Value]:
    """The values that `instrs`, which include their nested ones, take from elsewhere."""
    own = _defined(instrs)
    groups = (group for x in instrs for group in (x.args, *[r.yields for r in x.regions]))
    used = dict.fromkeys([*(value for group in groups for value in group), *more])
    return [value for value in used if value not in own and not isinstance(value, Const)]


class BlockSteps:
    """The steps of each region of a kernel, and which values must be kept from one to the next.

    A varying value may be needed after its stretch has ended. Each thread then gets its own copy of
    it, if it is a scalar in `spilled` or a local array in `private`. Any other is cheap enough to
    be computed again from its `ingredients`.
    """

    def __init__(self, kernel: Function) -> None:
        self._kernel, self._effects = kernel, effects_of(kernel)
        self.around_barriers: set[Instr] = set()
        self._find_barriers(kernel.body)
        instrs = list(kernel.body.walk())
        self.last_handovers = _last_handovers(instrs)
        self._loop_of = {x: i for i in instrs if i.op is ops.LOOP for x in i.regions[0].params}
        self.varying: set[Value] = set()
        self._per_thread: set[Instr] = set()
        self._inputs: dict[Instr, list[Value]] = {}
        # What an array that leaves a branch is made from. It cannot be computed again, since a
        # thread may not have run that arm.
        self._exported: set[Value] = set()
        known = -1
        while known != len(self.varying):
            known = len(self.varying)
            self._survey(kernel.body)
        self.steps: dict[Region, list[BlockStep]] = {}
        self._divide(kernel.body)
        self.spilled: set[Value] = set()
        self.private: set[Instr] = set()
        if self._effects.exposed & LOCAL:  # Through its address, any of them may be used anywhere.
            self.private = {x for x in instrs if x.op is ops.ALLOCATE and not is_shared(x)}
        self._kept: set[Value] = set()
        self._costs: dict[Value, int] = {}
        for step in (step for steps in self.steps.values() for step in steps):
            if isinstance(step, ThreadStretch):
                for value in step.inputs():
                    self._keep(value)

    def diverges(self, control: Instr) -> bool:
        """Whether threads may take different arms of a branch, or make different trips."""
        again = control.regions[0].yields[:1] if control.op is ops.LOOP else []
        return not self.varying.isdisjoint([*control.args[:2], *again])

    def ingredients(self, value: Value) -> list[Value]:
        """The values from which one can be computed again.

        For the result of a branch, those are the condition and the two choices. For an array that a
        loop carries, it is the array that enters the loop.
        """
        source = value.source or self._loop_of[value]
        if source.op is ops.IF:
            k = source.results.index(value)
            return [source.args[0], *[arm.yields[k] for arm in source.regions]]
        if source.op is not ops.LOOP:
            return list(source.args)
        (body,) = source.regions
        k = (source.results if value.source else body.params[1:]).index(value)
        if body.yields[k + 1] not in (source.args[k + 2], body.params[k + 1]):
            raise CompileError(
                "this loop changes which array a variable holds, which may differ between threads, "
                "and the variable is used after a tile operation",
                source.span,
                hint="keep an index in the variable, and take the array where it is used",
            )
        return [source.args[k + 2]]

    def _find_barriers(self, region: Region) -> bool:
        found = False
        for instr in region.instrs:
            for inner in instr.regions:
                if self._find_barriers(inner):
                    self.around_barriers.add(instr)
            found = found or instr in self.around_barriers or _is_barrier(instr)
        return found

    def _survey(self, region: Region) -> None:
        for instr in region.instrs:
            if instr in self.around_barriers:
                self._survey_control(instr)
            elif instr in self._per_thread or _is_barrier(instr) or is_shared(instr):
                continue
            elif not self._is_uniform(instr):
                self._per_thread.add(instr)
                self.varying.update(_defined(x for x in instr.walk() if not is_shared(x)))
                self._export(instr)

    def _survey_control(self, instr: Instr) -> None:
        diverges = self.diverges(instr)
        for k, result in enumerate(instr.results):
            if instr.op is ops.IF:
                copies, sources = [result], [arm.yields[k] for arm in instr.regions]
            else:
                (body,) = instr.regions
                copies = [result, body.params[k + 1]]
                sources = [instr.args[k + 2], body.yields[k + 1]]
            if diverges or not self.varying.isdisjoint([*sources, *copies]):
                self.varying.update(copies)
        for region in instr.regions:
            self._survey(region)
        self._export(instr)

    def _export(self, instr: Instr) -> None:
        """Marks for spilling the scalars from which an array that leaves a branch is made."""
        pending = [x for x in instr.results if is_array(x) and x in self.varying]
        if instr.op is not ops.IF or not pending:
            return
        inside = _defined(x for x in instr.walk() if not is_shared(x))
        while pending:
            if (value := pending.pop()) in inside:
                inside.remove(value)
                self.varying.add(value)
                self._exported.add(value)
                if is_array(value):
                    pending += self.ingredients(value)

    def _is_uniform(self, instr: Instr) -> bool:
        if instr not in self._inputs:
            inner = list(instr.walk())
            self._inputs[instr] = _inputs(inner)
            kinds = {kind for x in inner for kind in ops.own_ops(x)}
            if kinds & _PER_THREAD or self._may_be_under_a_lock(instr):
                return False
        return self.varying.isdisjoint([*self._inputs[instr], *instr.results])

    def _may_be_under_a_lock(self, instr: Instr) -> bool:
        changing = (self._effects.by(*_WRITES) | OUTSIDE) & ~LOCAL
        has_turns = ops.FETCH in self._kernel.ops
        return has_turns and bool(self._reached(instr, *ops.ACCESSES) & changing)

    def _reached(self, instr: Instr, *kinds: Op) -> int:
        mask = 0
        for inner in instr.walk():
            mask |= self._effects.reached_by(inner, *kinds)
        return mask

    def _memory(self, instr: Instr, *kinds: Op) -> int:
        """Any two arguments may overlap, so this tells only local arrays from the rest."""
        mask = self._reached(instr, *kinds)
        return mask & LOCAL | (OUTSIDE if mask & ~LOCAL else 0)

    def _divide(self, region: Region) -> None:
        """A uniform instruction moves ahead of the open stretch, unless memory forbids that."""
        steps: list[BlockStep] = self.steps.setdefault(region, [])
        stretch, read, written = ThreadStretch(), 0, 0
        for instr in region.instrs:
            if instr in self._per_thread:
                stretch.instrs.append(instr)
                read |= self._memory(instr, ops.LOAD)
                written |= self._memory(instr, *_WRITES)
                continue
            if instr in self.around_barriers:
                stretch.operands = list(instr.args)
                for inner in instr.regions:
                    self._divide(inner)
            if (
                instr in self.around_barriers
                or _is_barrier(instr)
                or self._memory(instr, *ops.ACCESSES) & written
                or self._memory(instr, ops.STORE) & read
            ):
                steps.append(stretch)
                stretch, read, written = ThreadStretch(), 0, 0
            steps.append(instr)
        stretch.operands = list(region.yields)
        if (loop := self._loop_of.get(region.params[0]) if region.params else None) is not None:
            stretch.operands.append(loop.args[0])
        steps.append(stretch)

    def _keep(self, value: Value) -> None:
        """Makes a value available to a later stretch: spills it, or keeps its ingredients."""
        if value not in self.varying or value in self._kept:
            return
        self._kept.add(value)
        if value.source and value.source.op is ops.ALLOCATE:
            self.private.add(value.source)
        elif is_array(value) or self._cost(value) <= _LONGEST_RECIPE:
            for ingredient in self.ingredients(value):
                self._keep(ingredient)
        else:
            self.spilled.add(value)

    def _cost(self, value: Value) -> int:
        """The instructions that it takes to make a scalar again."""
        source = value.source
        if value not in self.varying or is_array(value):
            return 0
        if source is None or source.regions or value in self._exported:
            return _LONGEST_RECIPE + 1
        if blocks.is_device(source, blocks.RANK):
            return 0
        if source.op is ops.CALL or not (source.op.effect is Effect.PURE or source.op is ops.INDEX):
            return _LONGEST_RECIPE + 1
        if value not in self._costs:
            self._costs[value] = 1 + sum(map(self._cost, source.args))
        return self._costs[value]


def _last_handovers(instrs: Iterable[Instr]) -> set[Instr]:
    """The handovers that no other kind of barrier can follow, given all `instrs` in order."""
    last: set[Instr] = set()
    repeated: set[Instr] = set()
    for instr in instrs:
        if _needs_all(instr):
            last.clear()
        elif blocks.is_device(instr, blocks.HANDOVER):
            last.add(instr)
        elif instr.op is ops.LOOP and any(map(_needs_all, instr.regions[0].walk())):
            repeated.update(instr.regions[0].walk())
    return last - repeated


def _needs_all(instr: Instr) -> bool:
    return blocks.is_device(instr, blocks.BARRIER, blocks.MEETING)


def _is_barrier(instr: Instr) -> bool:
    return blocks.is_device(instr, blocks.BARRIER, blocks.MEETING, blocks.HANDOVER)
