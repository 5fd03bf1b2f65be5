"""Kernels: Python functions that a launch runs once for each thread."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from treadle import config
from treadle._diagnostics import CompileError
from treadle._frontend.function import Definition
from treadle._frontend.lowering import lower_kernel, room_to_recurse
from treadle._pipeline import Parameter, Program
from treadle._types import ArrayType, canonical_type, is_generic, type_name


class Kernel:
    """A kernel. It is compiled when it is first launched, and reads globals at that moment."""

    def __init__(
        self,
        func: Callable[..., None],
        key: str | None = None,
        *,
        _scope: Mapping[str, Any] | None = None,
    ) -> None:
        self._definition = Definition(func, _scope or sys._getframe(1).f_locals)
        self.func = func
        self.key = key or func.__name__
        self._programs: dict[int, Program] = {}
        self._launcher: Any = None
        functools.update_wrapper(self, func)

    def __call__(self, *args: object, **keywords: object) -> None:
        raise TypeError(
            f"`{self.key}` is a kernel, which cannot be called; "
            f"run it with `wp.launch({self.key}, dim, inputs)` or `wp.jax_kernel({self.key})`"
        )

    def __repr__(self) -> str:
        return f"<treadle kernel {self.key}>"

    @functools.cached_property
    def _parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(self._parameter, self._definition.signature.parameters))

    def _parameter(self, name: str) -> Parameter:
        definition = self._definition
        type = definition.patterns[name]
        if isinstance(type, ArrayType) and type.ndim is None:
            type = ArrayType(type.dtype, 1)
        declared = definition.signature.parameters[name]
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            problem = f"a kernel cannot take `{declared}`"
        elif declared.annotation is declared.empty:
            problem = f"the parameter `{name}` has no type"
        elif canonical_type(type) is None or is_generic(type):
            problem = f"the parameter `{name}` cannot have the type {type_name(type)}"
        else:
            return Parameter(name, type)
        hint = f"annotate it as in `{name}: float` or `{name}: wp.array(dtype=wp.vec3)`"
        raise CompileError(problem, definition.source.argument_span(name), hint)

    def _program(self) -> Program:
        key = config.max_unroll
        if key not in self._programs:
            with room_to_recurse():
                if key not in self._programs:
                    function = lower_kernel(self._definition, dict(self._parameters))
                    self._programs[key] = Program.of(self.key, self._parameters, function)
        return self._programs[key]


@overload
def kernel(f: Callable[..., None], /) -> Kernel: ...
@overload
def kernel() -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(f: Callable[..., None] | None = None, /) -> Any:
    """Make a kernel from a function that has annotated parameters and returns nothing."""

    def define(f: Callable[..., None]) -> Kernel:
        return Kernel(f, _scope=sys._getframe(1).f_locals)

    return define if f is None else Kernel(f, _scope=sys._getframe(1).f_locals)
