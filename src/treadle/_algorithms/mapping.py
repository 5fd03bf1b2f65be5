"""`map`: generates the kernel that applies a function to each element of some arrays."""

import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle import _library
from treadle._algorithms import operands
from treadle._algorithms.functions import Captured, define
from treadle._arrays import array, clone, empty, indexedarray
from treadle._devices.devices import DeviceLike, get_device
from treadle._diagnostics import CompileError
from treadle._frontend.function import Function
from treadle._frontend.lowering import lone_caller, room_to_recurse
from treadle._frontend.values import default_type, describe, fits, flatten, unknown
from treadle._kernel import Kernel
from treadle._launch import launch
from treadle._library.prelude import PRELUDE
from treadle._runtime.deferred import Deferred
from treadle._stacks import on_large_stack
from treadle._types import (
    FLOAT_TYPES,
    SCALAR_TYPES,
    ArrayType,
    float32,
    float64,
    int32,
    int64,
    type_name,
    type_of,
    uint64,
)

__all__ = ["map"]

_MOST_ATTEMPTS = 256


class _Input(NamedTuple):
    types: tuple[Any, ...]
    """The type of an element. A Python number has several that it could take, best first."""
    follows: tuple[bool, ...] | None = None
    """For each axis of an array, whether it follows the output's or is broadcast."""
    is_python_float: bool = False
    indexed: Any = None
    """The type of an indexed array."""


def map(
    func: Callable[..., Any],
    *inputs: Any,
    out: array | indexedarray | Sequence[array | indexedarray] | None = None,
    return_kernel: bool = False,
    block_dim: int | None = None,
    device: DeviceLike = None,
) -> Any:
    """Apply a function to each element of some arrays, in one kernel.

    Args:
        func: A builtin, a `@func`, or a plain function or lambda in the kernel language.
        inputs: Its arguments: at least one array, and any values. Arrays broadcast as in NumPy.
        out: Where to put the result, or a list for a function that returns a tuple. It may be one
            of the inputs.
        return_kernel: Return the kernel without running it. It takes the inputs, then the outputs.
        block_dim: Has no effect.
        device: Where to run, by default where the arrays are.

    Returns:
        An array of results, or a list of arrays for a function that returns a tuple.
    """
    if not callable(func) or isinstance(func, Kernel):
        raise TypeError(f"`func` must be a function, not {func!r}")
    arrays = [each for each in inputs if isinstance(each, array | indexedarray)]
    shape = _broadcast_shape(arrays)
    device = arrays[0].device if device is None else get_device(device)
    given = out if isinstance(out, list | tuple) else [out]
    if out is not None and not return_kernel:
        inputs = tuple(clone(x) if _is_overwritten(x, given) else x for x in inputs)
    known = [each._in_python() if isinstance(each, Deferred) else each for each in inputs]
    key: object = func
    if isinstance(func, types.FunctionType) and PRELUDE.meaning(func) is func:
        key = Captured(func)
    indexed_outputs = tuple(k for k, each in enumerate(given) if isinstance(each, indexedarray))
    request = key, _described(func, known, shape), len(shape), indexed_outputs
    generated = _generated_for(request)
    # A helper that was defined again may give other types.
    if not generated or generated[0]._readings.version():
        generated[:] = _generate(*request)
    kernel, results = generated
    if return_kernel:
        return kernel
    if out is None:
        wants_grad = any(_storage_of(each).requires_grad for each in arrays)
        outputs = [
            empty(
                shape,
                type,
                device,
                requires_grad=wants_grad and operands.scalar_of(type) in FLOAT_TYPES,
            )
            for type in results
        ]
    else:
        outputs = _checked_outputs(out, results, shape)
    launch(kernel, shape, inputs, outputs, device=device)
    return outputs[0] if len(outputs) == 1 else outputs


def _storage_of(each: Any) -> Any:
    return each._required_data() if isinstance(each, indexedarray) else each


def _broadcast_shape(arrays: Sequence[array | indexedarray]) -> tuple[int, ...]:
    shapes = list(dict.fromkeys(each.shape for each in arrays))
    if not shapes:
        raise ValueError("`map` needs at least one Treadle array among its inputs")
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(shape) for shape in shapes)
        raise ValueError(f"the shapes {listed} are not broadcastable") from None


def _described(func: object, inputs: Sequence[Any], shape: tuple[int, ...]) -> tuple[_Input, ...]:
    described: dict[int, _Input] = {}
    for position, value in enumerate(inputs):
        if isinstance(value, array | indexedarray):
            pairs = zip(value.shape, shape[-value.ndim :], strict=True)
            follows = tuple(a == b for a, b in pairs)
            indexed = type_of(value) if isinstance(value, indexedarray) else None
            described[position] = _Input((value.dtype,), follows, indexed=indexed)
        elif type(value) not in (int, float):
            if (given := type_of(value)) is None:
                raise TypeError(
                    f"input {position} of `map` is a {type(value).__name__}; pass a Treadle array, "
                    "a number, or a value such as a wp.vec3"
                )
            described[position] = _Input((given,))
    nearby = [operands.scalar_of(each.types[0]) for each in described.values()]
    return tuple(
        described.get(position)
        or _Input(_types_for(value, nearby, func), is_python_float=type(value) is float)
        for position, value in enumerate(inputs)
    )


def _types_for(number: int | float, nearby: Sequence[Any], func: object) -> tuple[Any, ...]:
    """Like a literal in a kernel, a Python number takes a type that suits what it meets."""
    usual = int32 if isinstance(number, int) else float64 if float64 in nearby else float32
    wider = [] if fits(number, usual) else [int64, uint64]
    candidates = dict.fromkeys([usual, *wider, *nearby, *_annotated(func), float32])
    return tuple(type for type in candidates if fits(number, type))


def _annotated(func: object) -> list[Any]:
    if isinstance(func, Function):
        found = [x for each in func._definitions for x in each.patterns.values()]
    else:
        found = list(getattr(func, "__annotations__", {}).values())
    return [type for type in SCALAR_TYPES if any(type is each for each in found)]


@functools.lru_cache(maxsize=512)
def _generated_for(request: object) -> list[Any]:
    """A place for what `_generate` gives, which is empty at first."""
    return []


@on_large_stack
def _generate(
    key: Any, inputs: tuple[_Input, ...], ndim: int, indexed_outputs: tuple[int, ...]
) -> tuple[Kernel, tuple[Any, ...]]:
    """The kernel, and the element type of each of its outputs."""
    function = key.compiled() if isinstance(key, Captured) else key
    chosen, result = _choose_types(function, inputs)
    items = result if isinstance(result, tuple) else (result,)
    results = tuple(default_type(item) for item in items)
    if not results or not all(type and not isinstance(type, ArrayType) for type in results):
        raise TypeError(f"`func` must return a value or a tuple of values, not {describe(result)}")

    axes = "ijkl"[:ndim]
    parameters, arguments, targets = {}, [], []
    for position, (type, (_, follows, _, indexed)) in enumerate(zip(chosen, inputs, strict=True)):
        name = f"input_{position}"
        if follows is None:
            parameters[name] = type
            arguments.append(name)
        else:
            pairs = zip(axes[-len(follows) :], follows, strict=True)
            parameters[name] = indexed or ArrayType(type, len(follows))
            arguments.append(f"{name}[{', '.join(axis if own else '0' for axis, own in pairs)}]")
    for position, type in enumerate(results):
        kind: Any = indexedarray if position in indexed_outputs else array
        parameters[f"out_{position}"] = kind[type, ndim]
        targets.append(f"out_{position}[{', '.join(axes)}]")
    text = (
        f"def mapped({', '.join(parameters)}):\n"
        f"    {', '.join(axes)} = tid()\n"
        f"    {', '.join(targets)}{',' * isinstance(result, tuple)}"
        f" = func({', '.join(arguments)})\n"
    )
    body = define(text, "map", {"__name__": __name__, "func": function, "tid": _library.tid})
    # A Python float that is to be a float32 keeps its digits where the function asks for them.
    floats = [k for k, each in enumerate(inputs) if each.is_python_float and chosen[k] is float32]
    body.__annotations__ = parameters | {f"input_{k}": Any for k in floats}
    kernel = Kernel(body, f"map_{getattr(function, '__name__', 'function')}")
    if floats:
        given = enumerate(parameters.values())
        kernel = kernel._specialised(tuple(float if k in floats else type for k, type in given))
    kernel._program()  # Attributes are read now, while they are as the key has them.
    return kernel, results


def _choose_types(function: Any, inputs: Sequence[_Input]) -> tuple[tuple[Any, ...], Any]:
    """The first types for the inputs that the function accepts, and what it then returns."""
    choices = itertools.product(*[each.types for each in inputs])
    errors = []
    for chosen in itertools.islice(choices, _MOST_ATTEMPTS):
        arguments = tuple(unknown(type) for type in chosen)
        caller = lone_caller(PRELUDE, flatten(arguments))
        try:
            with room_to_recurse():
                return chosen, caller.call(function, arguments)
        except CompileError as error:
            errors.append(error)
    # An error without a place in the source is about the call itself.
    raise errors[0] if errors[0]._span else TypeError(f"`map` failed: {errors[0]}")


def _checked_outputs(out: Any, results: Sequence[Any], shape: tuple[int, ...]) -> list[array]:
    outputs = list(out) if isinstance(out, list | tuple) else [out]
    if len(outputs) != len(results):
        raise TypeError(
            f"`out` must have an array for each of the function's {len(results)} results, "
            f"but it has {len(outputs)}"
        )
    for output, type in zip(outputs, results, strict=True):
        operands.require_writable(out=_storage_of(output))
        if output.dtype is not type or output.shape != shape:
            raise TypeError(
                f"`out` must have the shape {shape} and the dtype {type_name(type)}, "
                f"but it is {output!r}"
            )
    return outputs


def _is_overwritten(value: object, outputs: Sequence[Any]) -> bool:
    """Whether one thread could write what another has yet to read."""
    return isinstance(value, array | indexedarray) and any(
        not _same_elements(value, out)
        and np.may_share_memory(_storage_of(value)._memory, _storage_of(out)._memory)
        for out in outputs
        if isinstance(out, array | indexedarray)
    )


def _same_elements(a: object, b: object) -> bool:
    """Not so for an indexed array even with itself, since an index may be repeated."""
    return isinstance(a, array) and isinstance(b, array) and a._words == b._words
