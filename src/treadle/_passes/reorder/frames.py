"""What the planner tells the steps, and how a step's functions receive it.

A step takes the kernel's parameters, two words from the runtime, and then the *facts*: the values
that the planner has worked out. native/core/reordering.h has the other half.
"""

from collections.abc import Mapping, Sequence

from treadle._analysis.access.nest import Nest, Variable
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import I64
from treadle._passes.reorder.evaluate import Arguments, Evaluator


class PlannerFacts:
    """The values that the planner passes to the steps.

    All must be added before the first `StepFunction` is made, since they become its parameters.
    """

    def __init__(
        self, nest: Nest, extents: Sequence[Value], scalars: Mapping[Value, Value]
    ) -> None:
        self.nest, self.extents, self.scalars = nest, extents, scalars
        self.values: dict[Value, None] = {}
        self.planes: dict[Value, Value] = {}  # Where each staged value starts in the scratch.
        self.add(*extents, *scalars.values())

    def add(self, *values: Value) -> None:
        self.values.update({value: None for value in values if not isinstance(value, Const)})


class StepFunction:
    """One function of a step, under construction.

    It takes its `own` parameters, and then the `usual` ones that the module describes.
    """

    def __init__(self, facts: PlannerFacts, own: Sequence[Value] = ()) -> None:
        self.facts, self.nest, self.own = facts, facts.nest, fresh(own)
        params, self._facts = fresh(self.nest.kernel.body.params), fresh(facts.values)
        self._copies = dict(zip(facts.values, self._facts, strict=True))
        # The address of the scratch, and a bit for each array whose cells count as zeros.
        self._scratch, self.unset = Value(I64), Value(I64)
        self.usual = [*params, self._scratch, self.unset, *self._facts]
        self.builder = Builder([*self.own, *self.usual])
        scalars = {original: self.fact(value) for original, value in facts.scalars.items()}
        self.arguments = Arguments(params, list(map(self.fact, facts.extents)), scalars)

    def fact(self, value: Value) -> Value:
        """This function's parameter for one of the planner's values."""
        return value if isinstance(value, Const) else self._copies[value]

    def evaluator(self, variables: Mapping[Variable, Value] = {}) -> Evaluator:
        return Evaluator(self.builder, self.nest, self.arguments, variables)

    def staged_at(self, value: Value, thread: Sequence[Value]) -> Place:
        """Where in the scratch memory a thread's copy of a staged value lies."""
        builder, size, extents = self.builder, value.type.size, self.arguments.extents
        strides: list[Value] = [Const(I64, size)]
        for extent in extents[:0:-1]:
            strides.insert(0, builder.apply(op.MUL, strides[0], builder.convert(extent, I64)))
        address = builder.apply(op.ADD, self._scratch, self.fact(self.facts.planes[value]))
        (plane,) = builder.emit(
            ops.WRAP, [address, *extents, *strides], [Buffer(size, len(thread))]
        )
        return Place(plane, ZERO, thread)

    def finish(self, name: str, yields: Sequence[Value] = ()) -> Function:
        return Function(name, self.builder.finish(yields), inline=False)

    def call(self, function: Function, own: Sequence[Value]) -> list[Value]:
        return self.builder.call(function, [*own, *self.usual])
