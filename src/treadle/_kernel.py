"""Kernels: Python functions that a launch runs once for each thread."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from treadle._diagnostics import CompileError, suggest
from treadle._frontend.expressions import Dialect
from treadle._frontend.function import Definition
from treadle._frontend.lowering import lower_kernel, room_to_recurse
from treadle._options import checked, module_name, options_of
from treadle._pipeline import Parameter, Program
from treadle._pipeline.explanation import explain
from treadle._types import ArrayType, canonical_type, is_generic, type_name

_IGNORED_ARGUMENTS = (
    "cluster_dim",
    "cuda_max_registers",
    "enable_backward",
    "enable_cuda_smem_spilling",
    "entry_point_abi",
    "grid_stride",
    "launch_bounds",
)


class Kernel:
    """A kernel. It is compiled when it is first launched, and reads globals at that moment."""

    def __init__(
        self,
        func: Callable[..., None],
        key: str | None = None,
        module: object = None,
        options: Mapping[str, Any] | None = None,
        *,
        _scope: Mapping[str, Any] | None = None,
    ) -> None:
        self._definition = Definition(func, sys._getframe(1).f_locals if _scope is None else _scope)
        self.func = func
        self.key = key or func.__name__
        self._module = func.__module__ if module in (None, "unique") else module_name(module)
        self._options = checked(options or {})
        self._programs: dict[Dialect, Program] = {}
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
        options = {**options_of(self._module), **self._options}
        dialect = Dialect(options["max_unroll"], options["fuse_fp"])
        if dialect not in self._programs:
            with room_to_recurse():
                if dialect not in self._programs:
                    function = lower_kernel(self._definition, dict(self._parameters), dialect)
                    self._programs[dialect] = Program.of(self.key, self._parameters, function)
        program = self._programs[dialect]
        return program if options["deterministic"] else program.inexact()

    def explain(self) -> str:
        """How the kernel runs, by source line: what is vectorised, what each atomic becomes, and
        why threads run in order if they do.

        It describes the kind of launch that was compiled last, or else one on dense arrays that
        do not overlap.
        """
        return explain(self._program())


@overload
def kernel(f: Callable[..., None], /, **options: Any) -> Kernel: ...
@overload
def kernel(f: None = None, /, **options: Any) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    f: Callable[..., None] | None = None,
    /,
    *,
    name: str | None = None,
    deterministic: object = None,
    module: object = None,
    module_options: Mapping[str, Any] | None = None,
    **ignored: Any,
) -> Any:
    """Make a kernel from a function that has annotated parameters and returns nothing.

    Args:
        name: What messages call it, if not the function's name.
        deterministic: Overrides `module_options`, the module's options and `config`.
        module: The name of the module whose options apply, if not the function's own.
        module_options: Options as for `set_module_options`, for this kernel alone.

    Warp's arguments that tune its GPU code are accepted, and have no effect.
    """
    if unknown := [each for each in ignored if each not in _IGNORED_ARGUMENTS]:
        known = [*_IGNORED_ARGUMENTS, "name", "deterministic", "module", "module_options"]
        hint = suggest(unknown[0], known)
        raise TypeError(f"`kernel` has no argument `{unknown[0]}`" + (f"; {hint}" if hint else ""))
    options = checked(module_options or {})
    if deterministic is not None:
        options.update(checked({"deterministic": deterministic}))

    def define(f: Callable[..., None], depth: int = 1) -> Kernel:
        return Kernel(f, name, module, options, _scope=sys._getframe(depth).f_locals)

    return define if f is None else define(f, 2)
