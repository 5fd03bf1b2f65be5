"""Frees a linear function from the memory that its coefficients overwrite.

The transpose recomputes coefficients, at times of its own choosing. That is right only if they
are pure. So the stores that they depend on are run once, first, and every load that could see
one is written to a log; the linear function then reads the log instead.

An access in a loop has a log that grows, and a position that is carried like any other variable.
A load that follows the last store to a local array needs none: the array itself is kept.
"""

from collections.abc import Sequence

from treadle._analysis.aliases import is_array
from treadle._analysis.effects import in_loops
from treadle._autodiff.activity import Activity
from treadle._autodiff.settled import settled_loads
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I32


def is_linear(instr: Instr, activity: Activity) -> bool:
    """For an instruction without regions."""
    if instr.op in ops.ACCESSES:
        return activity.moves(instr)
    return instr.op is ops.PULLBACK or any(not is_array(x) and x in activity for x in instr.results)


def record(
    builder: Builder, function: Function, activity: Activity
) -> tuple[Function, list[Value]]:
    """Emits the run that fills the logs, on the builder's parameters.

    Gives the pure function, which takes the logs after its own parameters, and the logs.
    """
    aliases = activity.aliases
    accesses = [x for x in function.body.walk() if x.op in ops.ACCESSES and not activity.moves(x)]
    written = {aliases.of(x.args[0]) for x in accesses if x.op is not ops.LOAD}
    if not written:
        return function, []
    settled, kept = settled_loads(function, activity)
    sites = [x for x in accesses if x.results and aliases.of(x.args[0]) in written]
    sites = [site for site in sites if site not in settled]
    repeated = in_loops(function.body)
    logs = {x: builder.emit(x.op, (), [x.results[0].type], x.attr)[0] for x in kept}
    for site in sites:
        type = Buffer(ops.moved_type(site).size * len(site.results), 1)
        shape = ops.UNBOUNDED if site in repeated else (1,)
        (logs[site],) = builder.emit(ops.ALLOCATE, (), [type], shape)
    positions = [site for site in sites if site in repeated]
    _Recorder(builder, activity, logs, positions).splice(function.body, builder.body.params)
    own, copies = fresh(function.body.params), fresh(logs.values())
    player = _Player(
        Builder([*own, *copies]), activity, dict(zip(logs, copies, strict=True)), positions
    )
    return player.function(function, own), list(logs.values())


class _Logging(Rewriter):
    """Keeps each log's position, through branches and loops."""

    def __init__(
        self,
        builder: Builder,
        activity: Activity,
        logs: dict[Instr, Value],
        growing: Sequence[Instr],
    ) -> None:
        super().__init__(builder)
        self.activity, self.logs = activity, logs
        self._positions: dict[Instr, Value] = dict.fromkeys(growing, ZERO)

    def next_entry(self, site: Instr) -> Place:
        position = self._positions.get(site, ZERO)
        if site in self._positions:
            self._positions[site] = self.builder.apply(op.ADD, position, Const(I32, 1))
        return Place(self.logs[site], ZERO, [position])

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


class _Recorder(_Logging):
    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.regions:
            return self.control(instr, args)
        if instr.op is ops.ALLOCATE and instr in self.logs:
            return [self.logs[instr]]
        if is_linear(instr, self.activity):
            return [Const(result.type, 0) for result in instr.results]
        results = super().instruction(instr, args)
        if instr in self.logs:
            self.builder.store(self.next_entry(instr), results)
        return results


class _Player(_Logging):
    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.regions:
            return self.control(instr, args)
        if instr.op is ops.ALLOCATE and instr in self.logs:
            return [self.logs[instr]]
        if instr in self.logs:
            return self.builder.load(
                self.next_entry(instr), ops.moved_type(instr), len(instr.results)
            )
        if instr.op in ops.ACCESSES and instr.op is not ops.LOAD and not self.activity.moves(instr):
            return []
        return super().instruction(instr, args)
