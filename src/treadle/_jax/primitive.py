"""The JAX primitive that launches a program, and its rules for JAX's transformations."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, partial_eval, xla

from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._jax import derivatives, lowering
from treadle._jax.carriers import carrier_of
from treadle._jax.partition import explicit
from treadle._jax.registration import register_handler


class _SideEffect(jax.debug.DebugEffect):
    """Its base is the one public effect that JAX allows in loops, `checkpoint` and custom rules."""

    def __ne__(self, other: object) -> bool:
        # To serialise an effect, JAX makes a second one and compares the two. It could not load
        # ours again, and its own refusal would not say that a kernel is the cause.
        if other is not self and isinstance(other, _SideEffect):
            raise NotImplementedError(
                "an exported program cannot be serialised if it has a kernel or callable that "
                "prints or has `has_side_effect`; remove the printing or the option"
            )
        return other is not self


_EFFECT = _SideEffect()

launch_p: Any = Primitive("treadle_launch")
launch_p.multiple_results = True


def bind(launch: PureLaunch, operands: Sequence[Any]) -> list[Any]:
    """The results of a launch, whose operands must have exactly the program's types."""
    return list(launch_p.bind(*varying_alike(operands), launch=launch))


def _varying_axes(value: Any) -> frozenset[Any]:
    aval: Any = jax.typeof(value)
    return frozenset(
        aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma
    )


def define_pruning(primitive: Primitive, rule: Callable[[Sequence[bool], Any], Any]) -> None:
    """`rule` takes which results are used, and the equation. Newer JAX passes more between them."""
    partial_eval.dce_rules[primitive] = lambda is_used, *rest: rule(is_used, rest[-1])


def varying_alike(operands: Sequence[Any]) -> list[Any]:
    """Under `shard_map`, make each operand vary over every mesh axis that any of them does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return list(operands)
    lax: Any = jax.lax
    vary = functools.partial(lax.pcast, to="varying") if hasattr(lax, "pcast") else lax.pvary
    union = frozenset().union(*map(_varying_axes, operands))
    # In the mesh's order, so that the program's text is the same in every process.
    ordered = [axis for axis in jax.sharding.get_abstract_mesh().axis_names if axis in union]
    lacking = [tuple(a for a in ordered if a not in _varying_axes(x)) for x in operands]
    return [vary(x, axes) if axes else x for x, axes in zip(operands, lacking, strict=True)]


def new_aval(operands: Sequence[Any], shape: tuple[Any, ...], dtype: np.dtype[Any]) -> Any:
    """A fresh one would tell `shard_map` that the result is the same on every device."""
    model, (tail, unit) = operands[0] if operands else jax.typeof(0), carrier_of(dtype)
    replicated = model.sharding.update(spec=())
    return model.update(shape=shape + tail, dtype=unit, weak_type=False, sharding=replicated)


def effects(has_side_effect: bool) -> frozenset[Any]:
    return frozenset([_EFFECT] if has_side_effect else [])


def _result_avals(*operands: Any, launch: PureLaunch) -> list[Any]:
    results = {
        index: aval.update(weak_type=False)
        for index, aval in zip(launch.operands, operands, strict=True)
        if launch.roles[index] is Role.IN_OUT
    }
    for index, parameter, shape in launch.outputs():
        element = parameter.type.dtype
        results[index] = new_aval(operands, shape + element._shape_, element._numpy_)
    results = explicit.of_launch(launch, operands, results)
    return [results[index] for index in launch.results]


def _abstract_eval(*operands: Any, launch: PureLaunch) -> tuple[list[Any], frozenset[Any]]:
    for index, aval in zip(launch.operands, operands, strict=True):
        name, type = launch.program.parameters[index]
        if math.prod(aval.shape[type.ndim :]) * aval.dtype.itemsize != type.dtype._size_:
            raise TypeError(
                f"kernel `{launch.program.name}`, parameter `{name}`: JAX has turned its numbers "
                f"into {aval.dtype}; call `jax.config.update('jax_enable_x64', True)` first"
            )
    return _result_avals(*operands, launch=launch), effects(launch.has_side_effect)


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, launch: PureLaunch
) -> tuple[list[Any], list[int]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    mapped = [k for k, axis in zip(launch.operands, axes, strict=True) if axis is not None]
    outer, arranged = launch.batched(size, mapped), []
    for index, operand, axis in zip(launch.operands, operands, axes, strict=True):
        if axis is not None:
            operand = jnp.moveaxis(operand, axis, 0)
        elif outer.mapped[0][index]:
            operand = jax.lax.broadcast(operand, (size,))
        arranged.append(operand)
    results = bind(outer, arranged)
    return results, [0] * len(results)


register_handler()
launch_p.def_impl(functools.partial(xla.apply_primitive, launch_p))
launch_p.def_effectful_abstract_eval(_abstract_eval)
batching.primitive_batchers[launch_p] = _batch
ad.primitive_jvps[launch_p] = functools.partial(derivatives.jvp, bind)
ad.primitive_transposes[launch_p] = functools.partial(derivatives.transpose, bind)
lowering.register(launch_p, lowering.lower, lowering.refuse_platform)
