"""The programs with which a derivative splits the ties of `atomic_min` and `atomic_max` evenly.

A cell's tangent is the mean of those of the values that equal its result, and its starting value
may be one of them. `summing` adds them up, and the caller divides by their number.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treadle._autodiff.pruning import pruned
from treadle._autodiff.ties import reduced_arrays, summing_ties
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.values import machine_type, part_types
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Function, Value
from treadle._ir.ops import Place
from treadle._passes.inline import flattened
from treadle._pipeline.derivatives import Setting, activity_in, pairs_in_ir
from treadle._pipeline.footprint import takes_extrema
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program, owners
from treadle._types import ArrayType, is_struct_type


class Ties(NamedTuple):
    """The last two programs take, after the original's parameters, the final form of each of the
    `arrays`. Whatever else these three write is scratch."""

    arrays: tuple[int, ...]
    reducing: Program  # Leaves the arrays in their final form.
    counting: Program  # Adds 1 for each tie.
    summing: Program  # To be differentiated in the original's place.


@memoised
def ties_of(
    program: Program, active: frozenset[int], setting: Setting, replay: bool
) -> Ties | None:
    with room_to_recurse():
        if not takes_extrema(program):
            return None
        function, owner_of = flattened(program.function, replay=replay), owners(program.parameters)
        activity, _ = activity_in(program, function, active, setting)
        in_ir = [
            position
            for position in reduced_arrays(function, activity)
            if not is_struct_type(program.parameters[owner_of[position]].type.dtype)
        ]
        if not in_ir:
            return None
        arrays, overlaps = [owner_of[k] for k in in_ir], pairs_in_ir(program, setting.overlaps)
        finals = [program.parameters[position] for position in arrays]
        wider = [*program.parameters, *[Parameter(f"the final {x.name}", x.type) for x in finals]]

        def only_for_arrays(parameters: Sequence[Parameter], function: Function) -> Program:
            cut = pruned(flattened(function, keep_adjoints=False), in_ir, overlaps)
            return program.remade(parameters, cut, f"the ties of {program.name}")

        return Ties(
            tuple(arrays),
            only_for_arrays(program.parameters, function),
            only_for_arrays(wider, summing_ties(function, activity, in_ir, counts=True)),
            program.remade(wider, summing_ties(function, activity, in_ir, counts=False)),
        )


@functools.cache
def dividing_among_ties(type: ArrayType, start_counts: bool) -> Program:
    """Takes a cotangent, the start, the final array and the count of ties. Divides the first among
    the ties, and leaves in the last whether the start has a share.

    Unless `start_counts`, the start is the final array itself, and has a share only if alone.
    """

    def divide(
        builder: Builder, cotangent: Value, start: Value, final: Value, count: Value
    ) -> dict[int, Value]:
        is_tied = builder.apply(op.EQ, count, Const(count.type, 0))
        if start_counts:
            is_tied = builder.apply(op.OR, is_tied, builder.apply(op.EQ, start, final))
        share = builder.convert(is_tied, count.type)
        return {0: builder.apply(op.DIV, cotangent, builder.apply(op.ADD, count, share)), 3: share}

    return _componentwise("dividing among ties", type, 4, divide)


@functools.cache
def keeping_start_share(type: ArrayType) -> Program:
    """Takes a cotangent, and what `dividing_among_ties` left in the count."""

    def keep(builder: Builder, cotangent: Value, share: Value) -> dict[int, Value]:
        zero = Const(share.type, 0)
        return {0: builder.select(builder.apply(op.EQ, share, zero), zero, cotangent)}

    return _componentwise("keeping the start's share", type, 2, keep)


def _componentwise(
    name: str, type: ArrayType, count: int, compute: Callable[..., dict[int, Value]]
) -> Program:
    """`compute` gives the new components, by the positions of their arrays."""
    arrays = [Value(part_types(type)[0]) for _ in range(count)]
    builder = Builder(arrays)
    places = [Place(x, ZERO, [builder.tid(axis) for axis in range(type.ndim or 0)]) for x in arrays]
    loaded = [builder.load(x, machine_type(type.dtype), type.dtype._length_) for x in places]
    results = [compute(builder, *components) for components in zip(*loaded, strict=True)]
    for position in results[0]:
        builder.store(places[position], [each[position] for each in results])
    parameters = [Parameter(f"array {position}", type) for position in range(count)]
    return Program.of(name, parameters, Function(name, builder.finish()), is_derivative=True)
