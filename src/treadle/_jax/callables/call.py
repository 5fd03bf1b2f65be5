"""The JAX primitive that runs a whole trace, as one call of the native handler.

Each of JAX's transformations unrolls it, and so works launch by launch.
"""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, batching, mlir, partial_eval, xla

from treadle import _native
from treadle._arrays.memory import ALIGNMENT
from treadle._jax import attribute, lending, lowering, package, primitive, sharding, stored_trace
from treadle._jax.callables import division
from treadle._jax.callables.function import TracedFunction
from treadle._jax.callables.unrolled import unrolled
from treadle._jax.partition import explicit
from treadle._trace import native
from treadle._trace.coalesce import coalesced
from treadle._trace.nodes import Buffer, written_in
from treadle._trace.verifier import inspected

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
    platform: lowering.Platform, context: Any, *operands: Any, function: TracedFunction
) -> Any:
    has_devices = sharding.count_devices(context) > 1
    if has_devices and function.has_effect:
        again = functools.partial(context.primitive.bind, function=function)
        return sharding.lower_on_every_device(again, context, operands)
    if has_devices and division.is_worth_unrolling(function, context.avals_in):
        return mlir.lower_fun(functools.partial(_unrolled, function))(context, *operands)
    steps, results = coalesced(function.running, function.arguments, function.results)
    inspected("coalesce", steps, function.arguments)
    changing = {*written_in(steps), *results}
    avals: dict[Buffer, Any] = dict(zip(results, context.avals_out, strict=True))
    avals |= dict(zip(function.arguments, context.avals_in, strict=True))
    layout = native.laid_out(steps, avals, pools_values=True)
    # Rows, since an axis has at most 2**31 - 1 elements. XLA gives an empty buffer no address.
    constants = np.frombuffer(
        layout.constants + bytes(ALIGNMENT - layout.pool.size % ALIGNMENT), np.uint8
    ).reshape(-1, ALIGNMENT)
    avals[layout.pool] = jax.core.ShapedArray(constants.shape, constants.dtype)
    avals[layout.workspace] = jax.core.ShapedArray(
        (layout.workspace.size // ALIGNMENT + 1, ALIGNMENT), constants.dtype
    )

    ins = [*function.arguments, layout.pool]
    sources = {
        x: attribute.Source.UPDATED_OPERAND if x in changing else attribute.Source.OPERAND
        for x in ins
    }
    sources |= {
        x: attribute.Source.RAW_RESULT for x in (*results, layout.workspace) if x not in sources
    }
    outs = [buffer for buffer, source in sources.items() if source is not attribute.Source.OPERAND]
    words = itertools.accumulate([1 + 2 * avals[buffer].ndim for buffer in sources], initial=0)
    key, content = _registered(
        platform, context, function, layout, dict(zip(sources, words, strict=False))
    )
    parameters = [(source, avals[x].ndim, avals[x].dtype.itemsize) for x, source in sources.items()]
    encoded = attribute.encoded(attribute.TRACE_FORMAT, function.name, key, [], parameters, content)

    aliases = {k: outs.index(buffer) for k, buffer in enumerate(ins) if buffer in changing}
    rule = jax.ffi.ffi_lowering(
        platform.target, operand_output_aliases=aliases, has_side_effect=function.has_effect
    )
    inner = context.replace(avals_in=[avals[x] for x in ins], avals_out=[avals[x] for x in outs])
    kernels = {each.program.name for each in function.launches}
    with ir.Location.name(lowering.label(kernels.pop() if len(kernels) == 1 else function.name)):
        values: Any = rule(inner, *operands, mlir.ir_constant(constants), launch=encoded)
    return [values[outs.index(buffer)] for buffer in results]


def _registered(
    platform: lowering.Platform,
    context: Any,
    function: TracedFunction,
    layout: native.Layout,
    bases: dict[Buffer, int],
) -> tuple[str, bytes]:
    """The key under which the handler finds the trace, and the content of an export's package."""
    if context.module_context.lowering_parameters.for_export:
        content = package.content_of_trace(function.name, layout.steps, bases, platform.name)
        return hashlib.sha256(content).hexdigest(), content
    is_for_gpu, programs = platform.name == "cuda", {each.program for each in function.launches}
    if loan := lending.table_loan(programs):
        context.module_context.add_keepalive(loan)
    rows, programs_in_order = stored_trace.write(layout.steps, bases)
    identity = (
        function.name,
        platform.name,
        function.settings.shaping_machine_code,
        rows,
        [x.digest for x in programs_in_order],
    )
    key = hashlib.sha256(repr(identity).encode()).hexdigest()
    _native.register_plan(
        key, native.linked(layout.steps, bases, is_for_gpu).as_plan(function.name, is_for_gpu)
    )
    return key, b""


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
partial_eval.dce_rules[call_p] = _without_unused
mlir.register_lowering(call_p, refuse_platform)
mlir.register_lowering(call_p, functools.partial(lower, lowering.CPU), platform="cpu")
mlir.register_lowering(call_p, functools.partial(lower, lowering.CUDA), platform="cuda")
