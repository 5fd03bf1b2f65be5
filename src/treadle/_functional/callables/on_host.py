"""Runs a function that cannot be traced: in Python, on host arrays."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle._arrays import array
from treadle._devices import recording
from treadle._devices.devices import ScopedDevice
from treadle._functional.callables.tracer import Placeholder
from treadle._functional.resources import Outline
from treadle._functional.signature import Role, Signature
from treadle._types import SCALAR_TYPES


def run_on_host(
    function: Callable[..., object], signature: Signature, given: Sequence[Any], *operands: Any
) -> list[Any]:
    """There is an operand for each passed parameter: None if it is static or absent."""
    padded = [*operands, *[None] * len(signature.outputs)]
    types = [parameter.type for parameter in signature.parameters]
    with recording.replaced_by(None), ScopedDevice("cpu"):
        arguments = list(map(_argument, types, signature.roles, given, padded))
        pairs = zip(arguments, given, strict=True)
        function(*[x.id if isinstance(each, Outline) else x for x, each in pairs])
    roles = zip(arguments, signature.roles, strict=True)
    return [x._memory for x, role in roles if role is not Role.INPUT and x is not None]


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
