"""Derivatives that kernels take, or define, themselves."""

from collections.abc import Callable
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, intrinsic
from treadle._frontend.function import Function, Intrinsic
from treadle._frontend.prelude import means_in_kernels
from treadle._frontend.values import describe, flatten, materialised, refill
from treadle._ir import nodes
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer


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
