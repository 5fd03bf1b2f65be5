"""Copies the parts of a kernel that each step needs.

The first step has all but the sums. A later step has only what computes the terms at one point.
"""

from collections.abc import Collection, Mapping, Sequence

from treadle._analysis.access.nest import Variable
from treadle._ir import ops
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter
from treadle._passes.dead_code import without_dead_code
from treadle._passes.reorder.frames import PlannerFacts, StepFunction
from treadle._passes.reorder.jobs import TermSource
from treadle._passes.reorder.slices import Slice

Terms = dict[Instr, list[Value]]


def without_sums(facts: PlannerFacts, sites: Collection[Instr]) -> Function:
    """The first step. It keeps the sums' checks, and stores what is staged."""
    frame = StepFunction(facts)
    return without_dead_code(
        _WithoutSums(frame, sites).function(facts.nest.kernel, frame.arguments.params)
    )


class _WithoutSums(Rewriter):
    def __init__(self, frame: StepFunction, sites: Collection[Instr]) -> None:
        super().__init__(frame.builder)
        self._frame, self._sites = frame, sites

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr in self._sites:
            return []
        builder, results = self.builder, super().instruction(instr, args)
        for original, copy in zip(instr.results, results, strict=True):
            if original in self._frame.facts.planes:
                thread = list(map(builder.tid, range(self._frame.nest.rank)))
                builder.store(self._frame.staged_at(original, thread), [copy])
        return results


def no_terms(sites: Collection[Instr]) -> Terms:
    """Terms of -0.0, which change no sum."""
    return {x: [Const(ops.moved_type(x), -0.0)] * len(ops.values_of(x)) for x in sites}


def either_terms(
    frame: StepFunction, condition: Value, arms: Sequence[Region], terms: Sequence[Terms]
) -> tuple[list[Value], Terms]:
    """Finishes a branch whose arms have each found some terms, with -0.0 for those an arm lacks.

    Gives the results for what the arms yielded already, and the terms.
    """
    nothing, count = no_terms([*terms[0], *terms[1]]), len(arms[0].yields)
    for arm, found in zip(arms, terms, strict=True):
        arm.yields += [value for site in nothing for value in found.get(site, nothing[site])]
    results = frame.builder.branch(condition, *arms)
    rest = iter(results[count:])
    return results[:count], {site: [next(rest) for _ in nothing[site]] for site in nothing}


class Replay(Rewriter):
    """Runs a source's slice at a point that the first step has been through.

    A gather's sites give their terms. A sweep's stay as they are.
    """

    def __init__(
        self, frame: StepFunction, source: TermSource, slice: Slice, point: Mapping[Variable, Value]
    ) -> None:
        super().__init__(frame.builder)
        self._frame, self._source, self._slice, self._point = frame, source, slice, point
        self.copies.update(zip(frame.nest.kernel.body.params, frame.arguments.params, strict=True))
        self.copies.update(frame.arguments.scalars)
        self.copies.update({x: value for x, value in point.items() if isinstance(x, Value)})

    def terms(self) -> Terms:
        return {**no_terms(self._source.sites), **self._run(self._frame.nest.kernel.body)}

    def _run(self, region: Region) -> Terms:
        terms: Terms = {}
        for instr in region.instrs:
            if instr in self._slice and instr not in self._frame.nest.argument_loads:
                self.builder.span = instr.span
                terms.update(self._step(instr))
            for result in instr.results:
                if result in self._slice and result in self._frame.facts.planes:
                    thread = [self._point[axis] for axis in range(self._frame.nest.rank)]
                    place = self._frame.staged_at(result, thread)
                    (self.copies[result],) = self.builder.load(place, result.type)
        return terms

    def _step(self, instr: Instr) -> Terms:
        if instr.op is ops.LOOP:
            return self._run(instr.regions[0])
        if instr.op is ops.IF:
            return self._branch(instr)
        if instr in self._source.sites and self._source.maps:
            return {instr: self.values(ops.values_of(instr))}
        results = self.instruction(instr, self.values(instr.args))
        self.copies.update(zip(instr.results, results, strict=True))
        return {}

    def _branch(self, instr: Instr) -> Terms:
        staged, condition = self._frame.facts.planes, self.value(instr.args[0])
        kept = [k for k, x in enumerate(instr.results) if x in self._slice and x not in staged]
        arms, terms = [], []
        for arm in instr.regions:
            with self.builder.region() as copy:
                terms.append(self._run(arm))
                copy.yields = self.values(arm.yields[k] for k in kept)
            arms.append(copy)
        results, found = either_terms(self._frame, condition, arms, terms)
        self.copies.update(zip([instr.results[k] for k in kept], results, strict=True))
        return found

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.TID:
            return [self._point.get(instr.attr, ZERO)]
        if instr.op is ops.EXTENT:
            return [self._frame.arguments.extents[instr.attr]]
        if instr.op is ops.INDEX and self._frame.nest.is_rising(instr.args[0]):
            # The first step has checked it, and the planner has ruled out wrapping.
            return args[:1]
        return super().instruction(instr, args)
