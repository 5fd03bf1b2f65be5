"""The slow path for a launch's arguments: converts the unusual ones and explains the wrong ones.

Each function returns what the native launcher takes directly, or raises one of `COMPLAINTS`.
"""

import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from treadle._arrays import array, as_argument, holdings
from treadle._arrays.layout import MAX_EXTENT
from treadle._devices.devices import CPU, Device, gpus_in_use
from treadle._pipeline import Parameter
from treadle._types import ArrayType, Composite
from treadle._types.conversion import COMPLAINTS, as_value, describe, is_list, restated
from treadle._types.jax_values import is_jax_array, refuse_tracer
from treadle._types.structs import holds_arrays

_MAX_AXES = 4


class WrongDevice(ValueError):
    """`blame` makes it the RuntimeError that Warp programs expect."""


def blame(kernel: str, error: Exception, parameter: str | None = None) -> Exception:
    """One of `COMPLAINTS`, with the kernel and the parameter named."""
    where = "" if parameter is None else f", parameter `{parameter}`"
    if isinstance(error, WrongDevice):
        return RuntimeError(f"kernel `{kernel}`{where}: {error}")
    return restated(error, f"kernel `{kernel}`{where}")


def launch_extents(dim: Any) -> tuple[int, ...]:
    """The extents that `dim` stands for. No axes at all make one thread."""
    if type(dim) is int and 0 <= dim <= MAX_EXTENT:
        return (dim,)
    try:
        extents = tuple(map(operator.index, dim if type(dim) is tuple or is_list(dim) else (dim,)))
    except TypeError:
        problem = f"`dim` must be an integer or a sequence of integers, not {describe(dim)}"
        for extent in dim if isinstance(dim, list | tuple) else (dim,):
            refuse_tracer(extent)
        if isinstance(dim, list | tuple) and not all(isinstance(x, Real) for x in dim):
            problem += "; it comes before the arguments, as in launch(kernel, dim, inputs)"
        raise TypeError(problem) from None
    if len(extents) > _MAX_AXES:
        raise ValueError(
            f"`dim` has {len(extents)} axes, but a launch has at most {_MAX_AXES}; merge some"
        )
    if any(extent < 0 for extent in extents):
        raise ValueError(f"`dim` must not be negative, but is {dim}")
    if any(extent > MAX_EXTENT for extent in extents):
        raise ValueError(
            f"`dim` is {dim}, but an axis has at most 2**31 - 1 threads; split it into two axes"
        )
    return extents or (1,)


def arguments_for(
    kernel: str, parameters: Sequence[Parameter], inputs: Any, outputs: Any
) -> list[Any]:
    """A new list with one argument for each of the `parameters`."""
    if type(inputs) in (list, tuple) and type(outputs) in (list, tuple):
        if len(inputs) + len(outputs) == len(parameters):
            return [*inputs, *outputs]
    try:
        return argument_list([parameter.name for parameter in parameters], inputs, outputs)
    except COMPLAINTS as error:
        raise blame(kernel, error) from None


def argument_list(names: Sequence[str], inputs: Any, outputs: Any) -> list[object]:
    """`inputs` and then `outputs`, which must hold one argument for each of the `names`."""
    arguments: list[object] = []
    for option, values in ("inputs", inputs), ("outputs", outputs):
        # Iterating over one of these would pass its elements as the arguments.
        if isinstance(values, array | np.ndarray | Composite) or not is_list(values):
            raise TypeError(
                f"`{option}` must be a list of arguments, not {describe(values)}; "
                f"write {option}=[…]"
            )
        arguments += values
    if len(arguments) != len(names):
        missing = ", ".join(f"`{name}`" for name in names[len(arguments) :])
        noun = "argument" if len(names) == 1 else "arguments"
        raise TypeError(
            f"it takes {len(names)} {noun} ({', '.join(names)}), but "
            f"`inputs` and `outputs` hold {len(arguments)}; "
            + (f"add {missing}" if missing else f"remove {len(arguments) - len(names)}")
        )
    return arguments


def convert_argument(value: object, expected: Any, written: bool, device: Device = CPU) -> object:
    """`value` as an argument of the `expected` type, for a launch on `device`."""
    if isinstance(expected, ArrayType):
        return _array(value, expected, written, device)
    return as_value(value, expected)


def _array(value: object, expected: ArrayType, written: bool, device: Device) -> array | None:
    argument = as_argument(value, expected)
    if written:
        argument._before_writing()
    if argument.device is not device:
        if not any(argument._words):
            return None
        if not argument.size:
            return array._allocate(argument.shape, argument.dtype, False, device)
        raise WrongDevice(
            f"the array is on {argument.device}, but the launch is on {device}; move it with "
            f'{"" if isinstance(value, array) else "treadle.array(…)"}.to("{device}"), or launch '
            f'with device="{argument.device}"'
        )
    check_held_arrays(argument, device)
    if written and not argument._writable:
        remedy = "pass a copy"
        if is_jax_array(value):
            remedy = "JAX's never change, so use `jax_kernel`, or copy it with treadle.array(…)"
        raise ValueError(f"the kernel writes to it, but the array is read-only; {remedy}")
    return argument


def check_held_arrays(argument: array, device: Device) -> None:
    if holds_arrays(argument.dtype) and gpus_in_use():
        if stray := holdings.stray_device(argument._memory, device):
            raise WrongDevice(
                f"its structs hold arrays that are on {stray}, but the launch is on {device}; "
                f'make it from structs that have been moved with .to("{device}")'
            )
