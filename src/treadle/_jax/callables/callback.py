"""Runs a function in Python, on host arrays, each time the JAX program reaches it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental import io_callback

from treadle._functional.callables.on_host import run_on_host
from treadle._functional.callables.tracer import NeedsHost
from treadle._functional.signature import Role, Signature
from treadle._jax.callables import guards


def call_back(
    function: Callable[..., object],
    signature: Signature,
    given: Sequence[Any],
    why: NeedsHost,
    *operands: Any,
) -> list[Any]:
    roles = zip(signature.parameters, signature.roles, given, strict=True)
    results = [
        jax.core.ShapedArray(each.shape + type.dtype._shape_, type.dtype._numpy_)
        for (_, type), role, each in roles
        if role is not Role.INPUT and each is not None
    ]

    run = functools.partial(run_on_host, function, signature, given)
    message = (
        f"`{signature.name}` runs through a callback, which has no derivatives, because "
        f"{why.reason}; change that, or give it a rule with `jax.custom_vjp`"
    )
    guarded = jax.tree.map(lambda x: guards.without_derivatives(x, message), operands)
    if why.has_side_effect:
        return list(io_callback(run, results, *guarded))
    return list(jax.pure_callback(run, results, *guarded, vmap_method="sequential"))
