"""Runs a function in Python, on host arrays, each time the JAX program reaches it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from treadle._arrays import array
from treadle._devices import recording
from treadle._devices.devices import ScopedDevice
from treadle._jax.callables import guards
from treadle._jax.callables.tracer import NeedsHost, Placeholder
from treadle._jax.resources import Outline
from treadle._jax.signature import Role, Signature
from treadle._types import SCALAR_TYPES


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

    def run(*values: Any) -> list[Any]:
        padded = [*values, *[None] * len(signature.outputs)]
        kinds = [parameter.type for parameter in signature.parameters]
        with recording.replaced_by(None), ScopedDevice("cpu"):
            arguments = list(map(_argument, kinds, signature.roles, given, padded))
            function(
                *[
                    x.id if isinstance(each, Outline) else x
                    for x, each in zip(arguments, given, strict=True)
                ]
            )
        pairs = zip(arguments, signature.roles, strict=True)
        return [x._memory for x, role in pairs if role is not Role.INPUT and x is not None]

    message = (
        f"`{signature.name}` runs through a callback, which has no derivatives, because "
        f"{why.reason}; change that, or give it a rule with `jax.custom_vjp`"
    )
    guarded = jax.tree.map(lambda x: guards.without_derivatives(x, message), operands)
    if why.has_side_effect:
        return list(io_callback(run, results, *guarded))
    return list(jax.pure_callback(run, results, *guarded, vmap_method="sequential"))


def _argument(type: Any, role: Role, given: Any, value: Any) -> Any:
    if isinstance(given, Outline):
        resource = given.type._blank(given.constants)
        resource._load(value)
        return resource
    if not isinstance(given, Placeholder):
        return copy.copy(given)  # The function may change a vector.
    if given.shape is None:
        # A 64-bit integer may come as two words.
        numbers = np.ascontiguousarray(value).reshape(-1).view(type._numpy_)
        return numbers.item() if type in SCALAR_TYPES else type._from_components_(numbers)
    if role is Role.INPUT:
        memory = np.ascontiguousarray(value).view()
        memory.flags.writeable = False
        return array._over(memory, type.dtype)
    made = array._allocate(given.shape, type.dtype, zeroed=role is Role.OUTPUT)
    if role is Role.IN_OUT:
        made._memory[...] = value
    return made
