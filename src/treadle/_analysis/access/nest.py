"""A kernel as one nest of loops: its launch's axes, and within them its counted loops.

Those are the nest's *variables*. A loop is one only if every thread makes the same trips.
"""

from collections.abc import Container, Iterable, Sequence

from treadle._analysis.access.forms import Forms
from treadle._analysis.effects import effects_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.scalars import I32

# A launch axis, or a loop's counter.
Variable = int | Value

_CANNOT_FAIL = (ops.SHAPE, ops.EXTENT, ops.SELECT, ops.USUALLY, ops.IF)
_LARGEST_FACTOR, _LARGEST_CONSTANT = 1 << 8, 1 << 29
_FEW_TRIPS = 16


def is_counted(loop: Instr) -> bool:
    """Whether it makes exactly as many trips as its count says."""
    return loop.args[0].type is I32 and loop.args[1] == loop.regions[0].yields[0] == TRUE


def argument_loads(kernel: Function, varying_axes: Container[int]) -> list[Instr]:
    """The loads of scalar arguments that are passed in memory, as JAX's are.

    They are the only loads whose indices are not checked. Batching gives such an argument an axis,
    and those that change along one of the `varying_axes` are left out.
    """
    effects, loads = effects_of(kernel), []
    written = effects.by(ops.STORE, *ops.ATOMICS)
    for instr in kernel.body.instrs:
        if instr.op is ops.LOAD and instr.args[0].source is None:
            array, offset, indices = ops.place_of(instr)
            is_fixed = all(
                x.source and x.source.op is ops.TID and x.source.attr not in varying_axes
                for x in indices
            )
            if is_fixed and isinstance(offset, Const) and not effects.roots_of(array) & written:
                loads.append(instr)
    return loads


def scalar_argument_loads(kernel: Function) -> list[Instr]:
    """The `argument_loads` that give the same value to the whole launch."""
    return [load for load in argument_loads(kernel, ()) if not load.args[0].type.ndim]


def sources_of(value: Value) -> Sequence[Value]:
    """The values that this one is chosen or computed from. It does not look inside loops."""
    instr = value.source
    assert instr is not None
    if instr.op is ops.IF:
        return [instr.args[0], *[arm.yields[instr.results.index(value)] for arm in instr.regions]]
    if instr.op is ops.INDEX:
        return [instr.args[0], instr.args[1 + instr.attr.axis]]
    return instr.args


class Nest:
    """For each value of a kernel, which of the nest's variables it is a function of."""

    def __init__(self, kernel: Function, rank: int) -> None:
        self.kernel, self.rank, self.forms = kernel, rank, Forms()
        # The branches and loops that enclose each instruction, outermost first.
        self.around: dict[Instr, tuple[Instr, ...]] = {}
        self.counts: dict[Value, Value] = {}
        self._variables: dict[Value, frozenset[Variable]] = dict.fromkeys(
            kernel.body.params, frozenset()
        )
        self.argument_loads = scalar_argument_loads(kernel)
        self._survey(kernel.body, ())

    def variables(self, *values: Value) -> frozenset[Variable] | None:
        """The variables that the values depend on, besides the arguments' scalars and shapes.

        None if they depend on anything else, such as an array's contents.
        """
        found = [self._variables.get(x) for x in values if not isinstance(x, Const)]
        known = [each for each in found if each is not None]
        return frozenset().union(*known) if len(known) == len(found) else None

    def is_invariant(self, value: Value) -> bool:
        return self.variables(value) == frozenset()

    def is_variable(self, atom: int | Value) -> bool:
        return atom < self.rank if isinstance(atom, int) else atom in self.counts

    def position_of(self, variable: Variable) -> int:
        """Outer variables come first."""
        return variable if isinstance(variable, int) else self.rank + [*self.counts].index(variable)

    def is_rising(self, value: Value) -> bool:
        """Whether it can be negative only by overflowing.

        It must be a sum of small positive multiples of variables, and a constant that is not
        negative.
        """
        terms, constant = self.forms.of(value)
        has_small_factors = all(
            self.is_variable(x) and 0 < k <= _LARGEST_FACTOR for x, k in terms.items()
        )
        return value.type is I32 and has_small_factors and 0 <= constant <= _LARGEST_CONSTANT

    def is_short(self, variable: Variable) -> bool:
        """A guess at whether this is a loop of few trips, or one over a window round the thread."""
        if isinstance(variable, int):
            return False
        if isinstance(count := self.counts[variable], Const):
            return bool(count.number < _FEW_TRIPS)
        sums = [self.forms.of(x.results[0]).terms for x in self.around if x.op in (op.ADD, op.SUB)]
        return any(variable in terms and any(isinstance(x, int) for x in terms) for terms in sums)

    def loops_around(self, instr: Instr) -> tuple[Instr, ...]:
        return tuple(each for each in self.around[instr] if each.op is ops.LOOP)

    def variables_within(self, loops: Iterable[Instr]) -> list[Variable]:
        return [*range(self.rank), *[loop.regions[0].params[0] for loop in loops]]

    def _survey(self, region: Region, around: tuple[Instr, ...]) -> None:
        for instr in region.instrs:
            self.around[instr] = around
            if instr.op is ops.LOOP and is_counted(instr) and self.is_invariant(instr.args[0]):
                counter = instr.regions[0].params[0]
                self.counts[counter], self._variables[counter] = instr.args[0], frozenset([counter])
            for inner in instr.regions:
                self._survey(inner, (*around, instr))
            for result in instr.results:
                if (variables := self._infer(instr, result)) is not None:
                    self._variables[result] = variables

    def _infer(self, instr: Instr, result: Value) -> frozenset[Variable] | None:
        kind = instr.op
        if kind is ops.TID:
            return frozenset([instr.attr] if instr.attr < self.rank else [])
        if kind is ops.LOAD:
            return frozenset() if instr in self.argument_loads else None
        cannot_fail = kind in _CANNOT_FAIL or isinstance(kind, op.Arithmetic | op.Conversion)
        if cannot_fail or (kind is ops.INDEX and instr.args[0].type is I32):
            return self.variables(*sources_of(result))
        return None
