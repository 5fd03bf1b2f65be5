"""The JAX primitive that launches a program, and its rules for JAX's transformations."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from treadle._jax import lowering
from treadle._jax.launch import Launch
from treadle._jax.signature import Role

MAX_RANK = 12  # Of a launch, batch axes included.

launch_p: Any = Primitive("treadle_launch")
launch_p.multiple_results = True


def bind(launch: Launch, operands: Sequence[Any]) -> list[Any]:
    """The results of a launch, whose operands must have exactly the program's types."""
    if jax.sharding.get_abstract_mesh().manual_axes:
        operands = _vary_alike(operands)
    return list(launch_p.bind(*operands, launch=launch))


def _varying_axes(value: Any) -> frozenset[Any]:
    aval: Any = jax.typeof(value)
    return frozenset(
        aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma
    )


def _vary_alike(operands: Sequence[Any]) -> list[Any]:
    """Under `shard_map`, make each operand vary over every mesh axis that any of them does."""
    lax: Any = jax.lax
    vary = functools.partial(lax.pcast, to="varying") if hasattr(lax, "pcast") else lax.pvary
    union = frozenset().union(*map(_varying_axes, operands))
    # In the mesh's order, so that the program's text is the same in every process.
    ordered = [axis for axis in jax.sharding.get_abstract_mesh().axis_names if axis in union]
    lacking = [tuple(a for a in ordered if a not in _varying_axes(x)) for x in operands]
    return [vary(x, axes) if axes else x for x, axes in zip(operands, lacking, strict=True)]


def _result_avals(*operands: Any, launch: Launch) -> list[Any]:
    results = [
        aval.update(weak_type=False)
        for index, aval in zip(launch.operands, operands, strict=True)
        if launch.roles[index] is Role.IN_OUT
    ]
    # A fresh aval would tell `shard_map` that the result is the same on every device.
    model = operands[0] if operands else jax.typeof(0)
    replicated = model.sharding.update(spec=())
    for _, parameter, shape in launch.outputs():
        element = parameter.type.dtype
        results.append(
            model.update(
                shape=shape + element._shape_,
                dtype=element._numpy_,
                weak_type=False,
                sharding=replicated,
            )
        )
    return results


# This is the only public way to an effect that JAX allows in loops and knows how to lower.
launch_p.def_effectful_abstract_eval2(_result_avals)
_result_avals_and_effect = launch_p.abstract_eval


def _abstract_eval(*operands: Any, launch: Launch) -> tuple[list[Any], frozenset[Any]]:
    results, effects = _result_avals_and_effect(*operands, launch=launch)
    return results, frozenset(effects if launch.has_side_effect else ())


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, launch: Launch
) -> tuple[list[Any], list[int]]:
    """The batch becomes an outer axis of the launch. Inputs without it are shared, not copied."""
    program = launch.program
    if len(launch.batch + launch.extents) == MAX_RANK:
        raise ValueError(
            f"kernel `{program.name}`: a launch has at most {MAX_RANK} axes, counting one for each "
            "`vmap`; reshape the arguments to merge some batch axes"
        )
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    batched = {*launch.results, *program.written}
    arranged = []
    for index, operand, axis in zip(launch.operands, operands, axes, strict=True):
        if axis is not None:
            batched.add(index)
            operand = jnp.moveaxis(operand, axis, 0)
        elif index in batched:
            operand = jax.lax.broadcast(operand, (size,))
        arranged.append(operand)
    mask = tuple(index in batched for index in range(len(launch.roles)))
    outer = launch._replace(program=program.batched(mask), batch=(size, *launch.batch))
    results = bind(outer, arranged)
    return results, [0] * len(results)


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, launch: Launch
) -> tuple[list[Any], list[Any]]:
    """Gives a derivative only where it is certain to be zero."""
    program = launch.program
    if any(program.parameters[index].type.dtype._numpy_.kind == "f" for index in launch.results):
        for index, tangent in zip(launch.operands, tangents, strict=True):
            matters = index in program.used or launch.roles[index] is Role.IN_OUT
            if matters and not isinstance(tangent, ad.Zero) and tangent.dtype != jax.dtypes.float0:
                raise NotImplementedError(
                    f"kernel `{program.name}` is not differentiable yet, and JAX asked for its "
                    f"derivative by `{program.parameters[index].name}`; pass that argument "
                    "through `jax.lax.stop_gradient`, or give the call a `jax.custom_vjp`"
                )
    results = bind(launch, primals)
    return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]


launch_p.def_impl(functools.partial(xla.apply_primitive, launch_p))
launch_p.def_effectful_abstract_eval(_abstract_eval)
batching.primitive_batchers[launch_p] = _batch
ad.primitive_jvps[launch_p] = _jvp
mlir.register_lowering(launch_p, lowering.refuse_platform)
mlir.register_lowering(launch_p, lowering.lower_for_cpu, platform="cpu")
