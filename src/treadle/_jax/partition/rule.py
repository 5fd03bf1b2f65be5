"""Tells XLA which axes of a launch's arrays are sharded together."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.mlir import ir

from treadle._analysis.access.bounds import Sizes
from treadle._analysis.access.reach import Reach
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._pipeline import Program
from treadle._pipeline.parts import reach_in, steering
from treadle._types import INT_TYPES


def sizes_of(launch: PureLaunch, operand_shapes: Sequence[Shape]) -> Sizes | None:
    """None if any is symbolic."""
    given = dict(zip(launch.operands, operand_shapes, strict=True))
    given |= {index: shape for index, _, shape in launch.outputs()}
    ranks = [parameter.type.ndim for parameter in launch.program.parameters]
    shapes = tuple(given.get(index, (0,) * rank)[:rank] for index, rank in enumerate(ranks))
    extents = launch.batch + launch.extents
    if any(map(jax.export.is_symbolic_dim, itertools.chain(extents, *shapes))):
        return None
    return Sizes(extents, shapes, launch.integers)


def divisible(launch: PureLaunch, avals: Sequence[Any]) -> Reach | None:
    """`avals` are the operands'."""
    sizes = sizes_of(launch, [aval.shape for aval in avals])
    if sizes is None or launch.has_side_effect:
        return None
    reach = reach_in(launch.program, sizes)
    writes = any(reach.arrays[k].is_written and 0 not in sizes.shapes[k] for k in launch.results)
    return reach if reach.axes and writes else None


def may_be_sharded(operand: Any) -> bool:
    if isinstance(operand, jax.core.Tracer):
        return jax.typeof(operand).sharding.mesh.size > 1 or jax.device_count() > 1
    return isinstance(operand, jax.Array) and operand.sharding.num_devices > 1


def is_small_integer(type: Any) -> bool:
    """A wider one may travel in two words."""
    return type in INT_TYPES and type._size_ <= 4


def steering_only(
    program: Program, integers: Sequence[tuple[int, int]]
) -> tuple[tuple[int, int], ...]:
    """Those that the program's reach may depend on. XLA compiles anew for each that is kept."""
    return tuple(pair for pair in integers if pair[0] in steering(program))


def sharding_rule(launch: PureLaunch, reach: Reach, context: Any) -> Any:
    """In Shardy's notation. Axes that follow one of the launch's have one factor."""
    names = itertools.chain("ijklmnopqrstuvwxyz", (f"z_{k}" for k in itertools.count(1)))
    factors: dict[object, tuple[str, int]] = {}

    def describe(index: int, aval: Any) -> str:
        following, own = reach.arrays[index].following, []
        for k, extent in enumerate(aval.shape):
            key = following[k].axis if k in following else (index, k)
            if key not in factors:
                factors[key] = next(names), extent
            own.append(factors[key][0])
        return f"[{', '.join(own)}]"

    operands = ", ".join(map(describe, launch.operands, context.avals_in))
    results = ", ".join(map(describe, launch.results, context.avals_out))
    listing = ", ".join(f"{name}={extent}" for name, extent in factors.values())
    text = f"#sdy.op_sharding_rule<({operands})->({results}) {{{listing}}}, custom>"
    return ir.Attribute.parse(text)
