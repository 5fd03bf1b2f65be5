"""The JAX primitive that runs a whole trace, as one call of the native handler.

Each of JAX's transformations unrolls it, and so works launch by launch.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from treadle._functional.callables.function import TracedFunction
from treadle._jax import lowering, platforms, primitive, sharding
from treadle._jax.callables import division, writing
from treadle._jax.callables.unrolled import unrolled
from treadle._jax.partition import explicit

call_p: Any = Primitive("treadle_call")
call_p.multiple_results = True


def bind(function: TracedFunction, operands: Sequence[Any]) -> list[Any]:
    return list(call_p.bind(*primitive.varying_alike(operands), function=function))


def _abstract_eval(*operands: Any, function: TracedFunction) -> tuple[list[Any], frozenset[Any]]:
    given = dict(zip(function.arguments, operands, strict=True))
    results = [
        given[x].update(weak_type=False)
        if x in given
        else explicit.like_a_neighbour(primitive.new_aval(operands, x.shape, x.dtype), operands)
        for x in function.results
    ]
    return results, primitive.effects(function.has_effect)


def lower(
    platform: platforms.Platform, context: Any, *operands: Any, function: TracedFunction
) -> Any:
    has_devices = sharding.count_devices(context) > 1
    if has_devices and function.has_effect:
        again = functools.partial(context.primitive.bind, function=function)
        return sharding.lower_on_every_device(again, context, operands)
    if has_devices and division.is_worth_unrolling(function, context.avals_in):
        return mlir.lower_fun(functools.partial(_unrolled, function))(context, *operands)
    return writing.write_calls(platform, context, operands, function)


def refuse_platform(context: Any, *operands: Any, function: TracedFunction) -> Any:
    lowering.refuse(f"`{function.name}`", context)


def _unrolled(function: TracedFunction, *operands: Any) -> list[Any]:
    avals, _ = _abstract_eval(*map(jax.typeof, operands), function=function)
    return explicit.with_free_insides(functools.partial(unrolled, function), avals, *operands)


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, function: TracedFunction) -> Any:
    results = jax.vmap(functools.partial(_unrolled, function), tuple(axes))(*operands)
    return results, [0] * len(results)


def _with_some(
    function: TracedFunction, operands: Sequence[Any], positions: Sequence[int], *some: Any
) -> list[Any]:
    """Unrolls it with other values for the operands at `positions`."""
    return _unrolled(
        function, *(dict(enumerate(operands)) | dict(zip(positions, some, strict=True))).values()
    )


# The identity, but it tells whether its operand has a tangent. `jax.jvp` makes zeros of the others.
_probe_p: Any = Primitive("treadle_probe")
_probe_p.def_impl(lambda value, on_tangent: value)
_probe_p.def_abstract_eval(lambda aval, on_tangent: aval)


def _probe_jvp(primals: Any, tangents: Any, *, on_tangent: Any) -> Any:
    on_tangent(not isinstance(tangents[0], ad.Zero))
    return primals[0], tangents[0]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, function: TracedFunction) -> Any:
    active = [k for k, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    has_tangent = dict[int, bool]()

    def run(*values: Any) -> list[Any]:
        results = _with_some(function, primals, active, *values)
        is_ours = [isinstance(x, jax.core.Tracer) and x._trace is values[0]._trace for x in results]
        notes = [functools.partial(has_tangent.__setitem__, k) for k in range(len(results))]
        return [
            _probe_p.bind(x, on_tangent=note) if ours else x
            for x, note, ours in zip(results, notes, is_ours, strict=True)
        ]

    results, changes = jax.jvp(run, [primals[k] for k in active], [tangents[k] for k in active])
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    return results, [changes[k] if has_tangent.get(k) else zero for k, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, function: TracedFunction) -> list[Any]:
    linear = [k for k, operand in enumerate(operands) if isinstance(operand, ad.UndefinedPrimal)]
    seeded = [k for k, cotangent in enumerate(cotangents) if not isinstance(cotangent, ad.Zero)]

    def run(*values: Any) -> list[Any]:
        results = _with_some(function, operands, linear, *values)
        return [results[k] for k in seeded]

    pull_back = jax.linear_transpose(run, *[operands[k].aval for k in linear])
    found = dict(zip(linear, pull_back([cotangents[k] for k in seeded]), strict=True))
    return [found.get(k) for k in range(len(operands))]


def _without_unused(is_used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    function: TracedFunction = equation.params["function"]
    if not (any(is_used) or function.has_effect):
        return [False] * len(equation.invars), None
    smaller = function.only_for(tuple(is_used))
    is_needed = [buffer in smaller.arguments for buffer in function.arguments]
    return is_needed, equation.replace(
        invars=list(itertools.compress(equation.invars, is_needed)),
        outvars=list(itertools.compress(equation.outvars, is_used)),
        params={"function": smaller},
    )


call_p.def_impl(functools.partial(xla.apply_primitive, call_p))
call_p.def_effectful_abstract_eval(_abstract_eval)
batching.primitive_batchers[call_p] = _batch
ad.primitive_jvps[call_p], ad.primitive_jvps[_probe_p] = _jvp, _probe_jvp
ad.primitive_transposes[call_p] = _transpose
primitive.define_pruning(call_p, _without_unused)
lowering.register(call_p, lower, refuse_platform)
