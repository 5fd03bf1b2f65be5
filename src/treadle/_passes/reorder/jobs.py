"""Finds the sums that another order of the nest would do in registers.

| The indices | Job |
|---|---|
| Follow the nest's variables, one to each axis | `Gather`: each cell collects its terms |
| Follow only loops and outer axes, as a filter's weights do | `Sweep`: those loops go outermost |
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from treadle._analysis.access.forms import unchecked
from treadle._analysis.access.nest import Nest, Variable
from treadle._analysis.access.targets import WriteTarget, is_float_sum
from treadle._analysis.strategies import Method, Strategy
from treadle._ir import ops
from treadle._ir.nodes import Const, Instr, Value
from treadle._ir.scalars import F32, F64, Scalar
from treadle._passes.reorder.maps import AxisMap, Maps

_MOST_COMPONENTS = 16
_MOST_SITES = 128
_MOST_AXES = 12


class SumComponent(NamedTuple):
    """One of the numbers that a gather's thread sums."""

    array: Value
    fixed: tuple[Value | None, ...]  # The indices, or None where the thread has a coordinate.
    offset: int
    type: Scalar

    @property
    def element(self) -> tuple[Value, tuple[Value | None, ...]]:
        return self.array, self.fixed


class TermSource(NamedTuple):
    """The sites that lie in the same loops and reach a cell from the same points of the nest."""

    loops: tuple[Instr, ...]
    maps: tuple[AxisMap, ...]
    sites: dict[Instr, list[SumComponent]]

    def free_variables(self, nest: Nest) -> list[Variable]:
        """The variables that a cell does not determine, and so that its terms must loop over."""
        pivots = [map.pivot for map in self.maps]
        return [x for x in nest.variables_within(self.loops) if x not in pivots]


class Gather(NamedTuple):
    sources: list[TermSource]

    @property
    def components(self) -> list[SumComponent]:
        sites = [parts for source in self.sources for parts in source.sites.values()]
        return list(dict.fromkeys(part for parts in sites for part in parts))


class Sweep(NamedTuple):
    """It has one source, with no maps."""

    sources: list[TermSource]


Job = Gather | Sweep


def jobs_in(
    nest: Nest, maps: Maps, targets: Sequence[WriteTarget], strategies: dict[Instr, Strategy]
) -> list[Job]:
    """A job for each array whose sums can be reordered, and are slow as they are."""
    jobs: list[Job] = []
    for target in targets:
        sites = [atomic for atomics in target.classes for atomic in atomics]
        if _is_plain_sum(nest, target, sites) and _is_slow(nest, target, sites, strategies):
            sweep = _sweep(nest, sites)
            # A sweep is best if its cells last for whole planes of the launch.
            if sweep and nest.rank > 1 and nest.rank - 2 not in (_variables(nest, sites) or ()):
                jobs.append(sweep)
            elif job := _gather(nest, maps, sites) or sweep:
                jobs.append(job)
    return jobs


def _is_plain_sum(nest: Nest, target: WriteTarget, sites: Sequence[Instr]) -> bool:
    if not target.is_alone or target.is_plainly_accessed or not 0 < len(sites) <= _MOST_SITES:
        return False
    counters = [loop.regions[0].params[0] for site in sites for loop in nest.loops_around(site)]
    return (
        all(is_float_sum(site) and site.args[0] in nest.kernel.body.params for site in sites)
        and set(map(ops.moved_type, sites)) in ({F32}, {F64})
        and all(counter in nest.counts for counter in counters)
    )


def _is_slow(
    nest: Nest, target: WriteTarget, sites: Sequence[Instr], strategies: dict[Instr, Strategy]
) -> bool:
    """Whether the kernel as it is makes a record for each term, or for each short run of them."""
    is_shared = target.owned_axes < nest.rank
    return any(
        strategies[site].method is Method.RECORDS or (is_shared and strategies[site].scope)
        for site in sites
    )


def _gather(nest: Nest, maps: Maps, sites: Sequence[Instr]) -> Gather | None:
    places = [ops.place_of(site) for site in sites]
    columns = list(zip(*[place.indices for place in places], strict=True))
    fixed = [_fixed_indices(nest, column) for column in columns]
    sources: dict[Hashable, TermSource] = {}
    for k, (site, (array, offset, indices)) in enumerate(zip(sites, places, strict=True)):
        moving = [maps.of(x) for x, each in zip(indices, fixed, strict=True) if each is None]
        found, type = tuple(filter(None, moving)), ops.moved_type(site)
        if not (0 < len(found) == len(moving) and _can_solve(found) and isinstance(offset, Const)):
            return None
        if offset.number % type.size:
            return None
        own, loops = tuple(each[k] if each else None for each in fixed), nest.loops_around(site)
        offsets = [offset.number + j * type.size for j in range(len(ops.values_of(site)))]
        source = sources.setdefault((loops, found), TermSource(loops, found, {}))
        source.sites[site] = [SumComponent(array, own, each, type) for each in offsets]
    gather = Gather(list(sources.values()))
    if len(gather.components) > _MOST_COMPONENTS or _has_short_rows(nest, gather):
        return None
    return gather


def _fixed_indices(nest: Nest, column: Sequence[Value]) -> list[Value] | None:
    """The sites' indices along one axis, if they are the same throughout the launch.

    They must be constants or all one value, so that it is known which sites meet in a cell.
    """
    raw = [unchecked(index) for index in column]
    if all(isinstance(index, Const) and index.number >= 0 for index in raw):
        return raw
    return list(column) if len(set(column)) == 1 and nest.is_invariant(column[0]) else None


def _can_solve(maps: Sequence[AxisMap]) -> bool:
    """Whether each pivot moves just its own axis."""
    used = [variable for map in maps for variable, _ in map.direction]
    return all(map.pivot is None or used.count(map.pivot) == 1 for map in maps)


def _has_short_rows(nest: Nest, gather: Gather) -> bool:
    """Whether its lanes would lie along a loop over a window, or along nothing."""
    pivots = [source.maps[-1].pivot for source in gather.sources]
    return all(pivot is None or nest.is_short(pivot) for pivot in pivots)


def _variables(nest: Nest, sites: Sequence[Instr]) -> frozenset[Variable] | None:
    return nest.variables(*[x for site in sites for x in ops.place_of(site).operands])


def _sweep(nest: Nest, sites: Sequence[Instr]) -> Sweep | None:
    loops, *others = {nest.loops_around(site) for site in sites}
    variables = _variables(nest, sites)
    if others or not loops or variables is None or nest.rank - 1 in variables:
        return None
    if nest.rank + len(loops) + 1 > _MOST_AXES:
        return None
    return Sweep([TermSource(loops, (), {site: [] for site in sites})])


def joined(nest: Nest, jobs: Sequence[Job]) -> list[Job]:
    """Gathers that run over the same points become one, which computes what they share once."""

    def loops_of(job: Job) -> set[Hashable]:
        return {
            (source.loops, source.maps)
            for source in job.sources
            if source.loops and source.free_variables(nest) and isinstance(job, Gather)
        }

    merged: list[Job] = []
    for job in jobs:
        partners = [k for k, each in enumerate(merged) if loops_of(each) & loops_of(job)]
        if not partners:
            merged.append(job)
            continue
        sources: dict[Hashable, TermSource] = {}
        for loops, maps, sites in (*merged[partners[0]].sources, *job.sources):
            sources.setdefault((loops, maps), TermSource(loops, maps, {})).sites.update(sites)
        merged[partners[0]] = Gather(list(sources.values()))
    return merged
