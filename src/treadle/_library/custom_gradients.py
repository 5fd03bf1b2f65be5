"""Derivatives that kernels take, or define, themselves."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, intrinsic
from treadle._frontend.function import Function, Intrinsic
from treadle._frontend.prelude import means_in_kernels
from treadle._frontend.values import describe, flatten, is_tile, materialised, refill
from treadle._ir import nodes
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer
from treadle._ir.scalars import Scalar
from treadle._types.jax_values import is_jax_array
from treadle._types.structs import Struct

T = TypeVar("T")


@functools.cache
def _detached(type: Scalar) -> nodes.Function:
    builder, rule = Builder([nodes.Value(type)]), nodes.Rule(is_detached=True)
    return nodes.Function("a stopped gradient", builder.finish(builder.body.params), True, rule)


@intrinsic
def _stop_gradient_in_kernels(caller: Caller, x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [caller.call(stop_gradient, [item]) for item in x])
    if is_tile(x):
        return caller.library("tile_map", stop_gradient, x)
    if any(isinstance(part.type, Buffer) for part in flatten(x)):
        problem = f"`stop_gradient` cannot take {describe(x)}, which is or holds an array"
        raise CompileError(problem, hint="apply it to what is loaded from the array")
    moving = [
        part for part in flatten(x) if part.type.is_float and not isinstance(part, nodes.Const)
    ]
    stopped = {part: caller.builder.call(_detached(part.type), [part])[0] for part in moving}
    return refill(x, (stopped.get(part, part) for part in flatten(x))) if stopped else x


@means_in_kernels(_stop_gradient_in_kernels)
def stop_gradient(x: T) -> T:
    """`x`, as a constant to every derivative. Of a tile or an array it gives a copy."""
    stopped: Any = x
    if isinstance(x, tuple):
        stopped = tuple.__new__(type(x), map(stop_gradient, x))
    elif isinstance(x, Struct):
        stopped = copy.copy(x)
        for name, value in vars(x).items():
            setattr(stopped, name, stop_gradient(value))
    elif hasattr(type(x), "_without_derivative_"):
        stopped = stopped._without_derivative_()
    elif jax := sys.modules.get("jax"):
        stopped = jax.tree.map(lambda y: jax.lax.stop_gradient(y) if is_jax_array(y) else y, x)
    return cast(T, stopped)


@intrinsic
def _grad_in_kernels(caller: Caller, func: Any) -> Any:
    if not isinstance(func, Function | Intrinsic):
        raise CompileError(f"`grad` takes a builtin or a `@wp.func`, not {describe(func)}")
    return grad(func)


@means_in_kernels(_grad_in_kernels)
def grad(func: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the gradient of `func` by each argument: a tuple, if there are several.

    If `func` has several results or components, it is the gradient of their sum.
    """
    if not isinstance(func, Function | Intrinsic):
        raise TypeError(f"`grad` takes a builtin or a `@wp.func`, not {func!r}")

    def gradient_of(caller: Caller, *args: Any) -> Any:
        from treadle._autodiff.gradient import gradient  # Slow to import, and seldom needed.

        arguments = materialised(args)
        if any(isinstance(part.type, Buffer) for part in flatten(arguments)):
            raise CompileError(f"`wp.grad({func.key})` cannot take arrays")
        params = refill(arguments, (nodes.Value(part.type) for part in flatten(arguments)))
        inner = caller.apart(Builder(flatten(params)))
        results = flatten(materialised(inner.call(func, params)))
        function = gradient(nodes.Function(func.key, inner.builder.finish(results)))
        found = refill(arguments, iter(caller.builder.call(function, flatten(arguments))))
        return found[0] if len(found) == 1 else found

    return intrinsic(gradient_of)
