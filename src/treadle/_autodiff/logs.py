"""Logs the loads that a transpose could not repeat, because the memory is overwritten.

    %x = load(%a, %i)                   first:  store(%log, 0, load(%a, %i)); store(%a, %i, …)
    store(%a, %i, …)            ->      then:   %x = load(%log, 0)
    … mul(%x, %tangent)                         … mul(%x, %tangent)

The transpose recomputes coefficients whenever it needs them, which is right only if they are pure.
So the stores that they depend on run once, first, and every load that could see one is written to a
*log*. The linear function then reads the log instead.

A load in a loop has a log that grows, and a position in it that the loop carries. Three cases need
less:

- A load that follows the last store to a local array needs no log: see `settled.py`.
- Nor does an array that each trip makes and fills before it reads it: see `scratch.py`.
- A loop that only finds coefficients, such as a search with a stack, has just its results logged.
"""

from collections.abc import Iterator, Sequence, Set

from treadle._analysis.aliases import is_array
from treadle._analysis.program_order import in_loops
from treadle._autodiff.activity import Activity
from treadle._autodiff.scratch import refilled_arrays
from treadle._autodiff.settled import settled_loads
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I32

_Logs = dict[Instr | Value, Value]


def is_linear(instr: Instr, activity: Activity) -> bool:
    """Whether an instruction without regions works on tangents, and not only on coefficients."""
    if instr.op in ops.ACCESSES:
        return activity.moves(instr)
    return instr.op is ops.PULLBACK or any(not is_array(x) and x in activity for x in instr.results)


def with_logs(
    builder: Builder, function: Function, activity: Activity
) -> tuple[Function, list[Value]]:
    """Emits the run that fills the logs into `builder`, on its parameters.

    Gives the function that reads the logs, which takes them after its own parameters, and the logs.
    """
    aliases = activity.aliases
    accesses = [x for x in function.body.walk() if x.op in ops.ACCESSES and not activity.moves(x)]
    refilled = refilled_arrays(function, activity)
    fills = {x for x in accesses if x.op is not ops.LOAD and aliases.of(x.args[0]) in refilled}
    written = {aliases.of(x.args[0]) for x in accesses if x.op is not ops.LOAD} - refilled
    if not written:
        return function, []
    settled, kept = settled_loads(function, activity)
    sites = [x for x in accesses if x.results and aliases.of(x.args[0]) in written]
    sites = [site for site in sites if site not in settled]
    repeated = in_loops(function.body)
    sites = list(_outermost(function.body, set(sites), fills, activity))
    logs: _Logs = {x: builder.emit(x.op, (), [x.results[0].type], x.attr)[0] for x in kept}
    for site in sites:
        for key, values in _entries(site):
            type = Buffer(values[0].type.size * len(values), 1)
            shape = ops.UNBOUNDED if site in repeated else (1,)
            (logs[key],) = builder.emit(ops.ALLOCATE, (), [type], shape)
    positions = [site for site in sites if site in repeated]
    writer = _LogWriter(builder, activity, logs, set(sites), positions)
    writer.splice(function.body, builder.body.params)
    own, copies = fresh(function.body.params), fresh(logs.values())
    its_logs = dict(zip(logs, copies, strict=True))
    reader = _LogReader(Builder([*own, *copies]), activity, its_logs, set(sites), positions)
    reader.fills = fills
    return reader.function(function, own), list(logs.values())


def _outermost(
    region: Region, loads: Set[Instr], fills: Set[Instr], activity: Activity
) -> Iterator[Instr]:
    """What to log: each load, or a whole loop round it that has nothing linear in it."""
    for instr in region.instrs:
        inner = [x for each in instr.regions for x in each.walk()]
        is_whole = (
            instr.op is ops.LOOP
            and not loads.isdisjoint(inner)
            and not _fills_outer_array(inner, fills, activity)
            and not any(is_array(x) or x in activity for x in instr.results)
            and not any(is_linear(x, activity) for x in inner)
        )
        if is_whole or instr in loads:
            yield instr
        else:
            for each in instr.regions:
                yield from _outermost(each, loads, fills, activity)


def _fills_outer_array(body: Sequence[Instr], fills: Set[Instr], activity: Activity) -> bool:
    of = activity.aliases.of
    own = {of(x.results[0]) for x in body if x.op is ops.ALLOCATE}
    return any(x in fills and of(x.args[0]) not in own for x in body)


def _entries(site: Instr) -> list[tuple[Instr | Value, Sequence[Value]]]:
    """The key of each of a site's logs, and what goes in it. One that is not read is pruned."""
    return [(x, [x]) for x in site.results] if site.regions else [(site, site.results)]


class _Logging(Rewriter):
    """Keeps each log's position, through branches and loops."""

    def __init__(
        self,
        builder: Builder,
        activity: Activity,
        logs: _Logs,
        sites: Set[Instr],
        growing: Sequence[Instr],
    ) -> None:
        super().__init__(builder)
        self.activity, self.logs, self.sites = activity, logs, sites
        self._positions: dict[Instr, Value] = dict.fromkeys(growing, ZERO)

    def next_entries(self, site: Instr) -> list[tuple[Place, Sequence[Value]]]:
        position = self._positions.get(site, ZERO)
        if site in self._positions:
            self._positions[site] = self.builder.apply(op.ADD, position, Const(I32, 1))
        return [(Place(self.logs[key], ZERO, [position]), values) for key, values in _entries(site)]

    def control(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        sites = [x for region in instr.regions for x in region.walk() if x in self._positions]
        before = [self._positions[site] for site in sites]

        def copied(region: Region) -> Region:
            own, carried = fresh(region.params), fresh(before if region.params else ())
            self._positions.update(zip(sites, carried or before, strict=True))
            with self.builder.region([*own, *carried]) as copy:
                copy.yields = self.splice(region, own) + [self._positions[site] for site in sites]
            return copy

        regions = list(map(copied, instr.regions))
        if instr.op is ops.IF:
            results = self.builder.branch(args[0], *regions)
        else:
            results = self.builder.loop(args[0], args[1], [*args[2:], *before], regions[0])
        self._positions.update(zip(sites, results[len(instr.results) :], strict=True))
        return results[: len(instr.results)]


class _LogWriter(_Logging):
    """The first run, which leaves out the linear instructions and fills the logs."""

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.ALLOCATE and instr in self.logs:
            return [self.logs[instr]]
        if not instr.regions and is_linear(instr, self.activity):
            return [Const(result.type, 0) for result in instr.results]
        results = self.control(instr, args) if instr.regions else super().instruction(instr, args)
        if instr in self.sites:
            copies = dict(zip(instr.results, results, strict=True))
            for place, values in self.next_entries(instr):
                self.builder.store(place, [copies[x] for x in values])
        return results


class _LogReader(_Logging):
    """The linear function, with loads from the logs in place of the original loads and stores."""

    fills: Set[Instr] = frozenset()  # The stores that it keeps.

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr in self.sites:
            entries = self.next_entries(instr)
            return [x for at, its in entries for x in self.builder.load(at, its[0].type, len(its))]
        if instr.regions:
            return self.control(instr, args)
        if instr.op is ops.ALLOCATE and instr in self.logs:
            return [self.logs[instr]]
        if self.activity.is_fill(instr) and instr not in self.fills:
            return []
        return super().instruction(instr, args)
