"""`func_native`, for the snippets of C++ that mean the same on every device."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from treadle._compat.c_expressions import Unsupported, converted, evaluate
from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.function import Definition, Function, Intrinsic
from treadle._frontend.overloads import resolve
from treadle._frontend.tiles import as_tile, checked_index
from treadle._frontend.values import Operand, is_scalar, machine_type, scalar, typed
from treadle._ir.nodes import Value
from treadle._types import SCALAR_TYPES

__all__ = ["func_native"]

_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_ON_CUDA = r"defined ?\(? ?__CUDA_ARCH__ ?\)?"
_IF_CUDA = re.compile(rf"ifdef __CUDA_ARCH__|if {_ON_CUDA}( ?&&[^|?]*)?")
_IF_HOST = re.compile(rf"ifndef __CUDA_ARCH__|if ! ?{_ON_CUDA}")
_TILE_STORE = re.compile(
    r"(?P<tile>\w+)\.data\( ?wp::tile_coord\((?P<indices>[^;=]*)\) ?\) ?= ?(?P<value>[^;=]*);"
)


def _for_the_host(snippet: str) -> str:
    """Every device compiles this side of an `#if`, so that all give the same bits."""
    kept: list[str] = []
    taken: list[bool] = []
    for line in _COMMENT.sub(" ", snippet).splitlines():
        if not line.lstrip().startswith("#"):
            if all(taken):
                kept.append(line)
            continue
        directive = " ".join(line.lstrip()[1:].split())
        if _IF_CUDA.fullmatch(directive) or _IF_HOST.fullmatch(directive):
            taken.append(not _IF_CUDA.fullmatch(directive))
        elif directive == "else" and taken:
            taken[-1] = not taken[-1]
        elif directive == "endif" and taken:
            taken.pop()
        elif directive.startswith("if") and not all(taken):
            taken.append(False)
        elif all(taken) or directive.startswith("el"):
            raise Unsupported(f"`#{directive}`")
    if taken:
        raise Unsupported("an `#if` without its `#endif`")
    return " ".join(" ".join(kept).split())


def _store(
    caller: Caller, store: re.Match[str], arguments: dict[str, Operand], variables: dict[str, Value]
) -> None:
    """One thread stores to a tile, and waits for no other."""
    builder, name, indices = caller.builder, store["tile"], store["indices"].split(",")
    tile = as_tile(builder, arguments.get(name), f"`{name}`")
    if len(indices) != len(tile.shape) or tile.dtype not in SCALAR_TYPES:
        raise Unsupported(f"`{store[0]}` for {tile.type}")
    at = [
        checked_index(builder, scalar(evaluate(caller, text, variables)), tile.shape, axis, name)
        for axis, text in enumerate(indices)
    ]
    value = evaluate(caller, store["value"], variables)
    tile[at] = scalar(converted(builder, value, machine_type(tile.dtype)))


def _emit(caller: Caller, code: str, arguments: dict[str, Operand], result_type: Any) -> Operand:
    if result_type is None and code in ("", "WP_TILE_SYNC();"):
        if code:
            caller.team().wait()
        return None
    variables = {name: typed(x).value for name, x in arguments.items() if is_scalar(x)}
    if result_type is None and (store := _TILE_STORE.fullmatch(code)):
        return _store(caller, store, arguments, variables)
    if not (returned := re.fullmatch(r"return\b([^;]*);", code)):
        raise Unsupported(f"`{code}`")
    if result_type not in SCALAR_TYPES:
        raise Unsupported("a `return` whose annotated type is not a scalar")
    value = evaluate(caller, returned[1], variables)
    return scalar(converted(caller.builder, value, machine_type(result_type)))


def func_native(
    snippet: str, adj_snippet: str | None = None, replay_snippet: str | None = None
) -> Callable[[Callable[..., Any]], Any]:
    """Give a typed stub a body in C++: `WP_TILE_SYNC();`, one `return` of scalar arithmetic, or one
    store to an element of a tile.

    Any other code is a `CompileError`, once a kernel that calls it is compiled.
    """
    if not isinstance(snippet, str):
        raise TypeError(f"`snippet` must be a string of C++, not {type(snippet).__name__}")

    def define(stub: Callable[..., Any]) -> Intrinsic:
        function = Function((Definition(stub, sys._getframe(1).f_locals),))

        def emit(caller: Caller, /, *args: Operand, **keywords: Operand) -> Operand:
            definition, arguments = resolve(function, args, keywords)
            result_type = definition.patterns["return"]
            try:
                if adj_snippet or replay_snippet:
                    raise Unsupported("`adj_snippet` or `replay_snippet`")
                result_type = None if result_type is Any else result_type
                return _emit(caller, _for_the_host(snippet), arguments, result_type)
            except Unsupported as error:
                raise CompileError(
                    f"the native function `{function.key}` has {error}, which is not supported",
                    hint="write it in the kernel language, with `@wp.func`",
                ) from None

        emit.__name__, emit.__doc__ = stub.__name__, inspect.getdoc(stub)
        return Intrinsic(emit)

    return define
