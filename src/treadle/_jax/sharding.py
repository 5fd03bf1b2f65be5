"""Lets XLA divide a mapped launch among the devices of a jitted program.

XLA can split a custom call only along leading axes that all of its arrays have, and tells us
nothing of the shardings. So the batch is cut into a group for each device, and the groups become a
new outer batch axis. With 4 devices:

    a mapped array       (8, n)  ->  (4, 2, n)
    a shared input       (n,)    ->  (4, n), by broadcasting
    a shared cotangent   (n,)    <-  (4, n), by summing

Any sharding of the batch gives each device whole groups, so no kernel ever sees padding.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir as _ir
from jax.extend.mlir.dialects import stablehlo as _stablehlo
from jax.interpreters import mlir

from treadle._jax.carriers import carrier_of
from treadle._jax.launch import JaxLaunch
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._types.brain_float import kind_of

ir: Any = _ir
hlo: Any = _stablehlo

MAX_RANK = 12  # Of a launch, batch axes included.


def axis_to_divide(context: Any, launch: JaxLaunch) -> int | None:
    """The outermost mapped axis of the launch that can be cut into a group for each device."""
    devices = count_devices(context)
    extents = launch.batch + launch.extents
    if devices == 1 or not launch.mapped or len(extents) == MAX_RANK:
        return None
    shapes = [extents, *(aval.shape for aval in (*context.avals_in, *context.avals_out))]
    if any(jax.export.is_symbolic_dim(n) or n == 0 for n in itertools.chain(*shapes)):
        return None
    axes = [
        axis
        for axis, mask in enumerate(launch.mapped)
        if extents[axis] % devices == 0
        and all(mask[index] or _is_sum(launch, index) for index in launch.results)
    ]
    # Explicit shardings are part of the types, so then we know which axis is worth it.
    specs = mapped_specs(launch, context.avals_in)
    return min(axes, key=lambda axis: specs[axis] is None, default=None)


def mapped_specs(launch: JaxLaunch, avals: Sequence[Any]) -> list[Any]:
    """For each mapped axis, the explicit mesh axes that the operands shard it over, or None."""
    specs: list[Any] = [None] * len(launch.mapped)
    for index, aval in zip(launch.operands, avals, strict=True):
        for axis, spec in zip(launch.mapped_axes(index), aval.sharding.spec, strict=False):
            specs[axis] = specs[axis] or spec
    return specs


def lower_in_groups(
    call: Callable[..., Any], context: Any, operands: Sequence[Any], launch: JaxLaunch, axis: int
) -> list[Any]:
    """`call(context, operands, launch, groups)` emits the custom call."""
    groups = count_devices(context)

    def position(index: int) -> int | None:
        axes = launch.mapped_axes(index)
        return axes.index(axis) if axis in axes else None

    def grouped_avals(indices: Sequence[int], avals: Sequence[Any]) -> list[Any]:
        # The handler ignores the last axis. Without one, JAX before 0.12 gathers a 1-D array.
        return [
            jax.core.ShapedArray((groups, *_share(x.shape, position(k), groups), 1), x.dtype)
            for k, x in zip(indices, avals, strict=True)
        ]

    extents = _share(launch.batch + launch.extents, axis, groups)
    mask = tuple(
        role is not Role.ABSENT or index in launch.program.written
        for index, role in enumerate(launch.roles)
    )
    grouped = launch._replace(
        program=launch.program.batched(mask),
        batch=(groups, *extents[: len(launch.batch)]),
        extents=extents[len(launch.batch) :],
        output_shapes=tuple(
            _share(shape, position(index), groups)[len(launch.batch) :]
            for index, _, shape in launch.outputs()
        ),
        mapped=(),
    )
    inner = context.replace(
        avals_in=grouped_avals(launch.operands, context.avals_in),
        avals_out=grouped_avals(launch.results, context.avals_out),
    )
    divided = [
        _divide(operand, position(index), groups)
        for index, operand in zip(launch.operands, operands, strict=True)
    ]
    results = call(inner, divided, grouped, groups)
    return [
        _unite(result, position(index), aval)
        for index, result, aval in zip(launch.results, results, context.avals_out, strict=True)
    ]


def lower_on_every_device(
    function: Callable[..., Any], context: Any, operands: Sequence[Any]
) -> Any:
    """Each device calls `function` on whole arrays. XLA will not arrange that for a side effect."""
    sharding: Any = jax.sharding
    mesh = sharding.get_abstract_mesh()
    if mesh.empty:
        mesh = getattr(context.module_context.axis_context, "abstract_mesh", None)
    if mesh is None or mesh.empty:
        mesh = sharding.AbstractMesh((count_devices(context),), ("devices",))
    whole = sharding.PartitionSpec()
    mapped = jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    avals = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
    return mlir.lower_fun(mapped)(context.replace(avals_in=avals), *operands)


def count_devices(context: Any) -> int:
    """One within `shard_map` and `pmap`, where a call already sees only its own shard."""
    return int(getattr(context.module_context.axis_context, "num_devices", 1))


def _is_sum(launch: JaxLaunch, index: int) -> bool:
    """A result that members share is a cotangent, which they only add to."""
    is_float = kind_of(carrier_of(launch.program.parameters[index].type.dtype._numpy_)[1]) == "f"
    return is_float and launch.roles[index] is Role.OUTPUT


def _share(shape: Shape, position: int | None, groups: int) -> Shape:
    return tuple(n // groups if k == position else n for k, n in enumerate(shape))


def _like(value: Any, shape: Sequence[int]) -> Any:
    return ir.RankedTensorType.get(list(shape), value.type.element_type)


def _divide(value: Any, position: int | None, groups: int) -> Any:
    shape = _share(value.type.shape, position, groups)
    if position is None:
        axes = list(range(1, 1 + len(shape)))
        return hlo.broadcast_in_dim(_like(value, (groups, *shape, 1)), value, axes)
    value = hlo.reshape(_like(value, (*shape[:position], groups, *shape[position:], 1)), value)
    return hlo.transpose(value, [position, *(k for k in range(len(shape) + 2) if k != position)])


def _unite(value: Any, position: int | None, aval: Any) -> Any:
    rank = value.type.rank
    if position is not None:
        order = [*range(1, 1 + position), 0, *range(1 + position, rank)]
        return hlo.reshape(_like(value, aval.shape), hlo.transpose(value, order))
    zero = mlir.ir_constant(np.zeros((), aval.dtype))
    total = hlo.ReduceOp([_like(value, aval.shape)], [value], [zero], [0, rank - 1])
    body = total.regions[0].blocks.append(zero.type, zero.type)
    with ir.InsertionPoint(body):
        hlo.return_([hlo.add(*body.arguments)])
    return total.result


def attributes(context: Any, groups: int) -> dict[str, Any]:
    """XLA's conventions for a call whose arrays have their first axis, and no other, in common."""
    names = itertools.chain("jklmnopqrstuvwxyz", (f"z_{k}" for k in itertools.count(1)))
    sizes = {"i": groups}

    def factors(aval: Any) -> str:
        own = {next(names): extent for extent in aval.shape[1:]}
        sizes.update(own)
        return f"[{', '.join(['i', *own])}]"

    operands = ", ".join(map(factors, context.avals_in))
    results = ", ".join(map(factors, context.avals_out))
    listing = ", ".join(f"{name}={size}" for name, size in sizes.items())
    rule = f"#sdy.op_sharding_rule<({operands})->({results}) {{{listing}}}, custom>"
    return {
        "mhlo.frontend_attributes": ir.DictAttr.get({"num_batch_dims": ir.StringAttr.get("1")}),
        "sdy.sharding_rule": ir.Attribute.parse(rule),
    }
