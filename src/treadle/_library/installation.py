"""Hands the library to the layers below it, which compile it and so cannot import it."""

import builtins
import math
from collections.abc import Mapping
from typing import Any

from treadle import _types
from treadle._frontend import operators
from treadle._frontend.function import prelude
from treadle._frontend.lowering import evaluate
from treadle._frontend.read_only_arguments import check_writes
from treadle._frontend.references import Reference, read
from treadle._frontend.values import Typed, is_composite
from treadle._library import elementary, python_builtins, quaternions, scalars
from treadle._library.tiles import elementwise, making
from treadle._stacks import on_large_stack

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "matmul": "@"}


def _operate(name: str, *operands: object) -> Any:
    def emit(caller: Any, args: tuple[Any, ...], _: object) -> Any:
        if name in _SYMBOLS:
            return caller.binary(_SYMBOLS[name], *args)
        return operators.unary(caller.builder, "-" if name == "neg" else "+", *args)

    return evaluate(name, emit, operands, {})


class _Variable(Reference):
    """A Python object, as the argument of a builtin that may change it."""

    def __init__(self, value: Typed) -> None:
        self.type, self._value = value.type, value

    def read(self) -> Typed:
        return self._value

    def write(self, value: Typed) -> None:
        self._value = value


@on_large_stack
def _call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call from Python. In-out vectors, matrices and the like change in place; numbers cannot."""
    objects = [*args, *keywords.values()]
    check_writes(function, args, keywords)

    def emit(caller: Any, operands: tuple[Any, ...], named: dict[str, Any]) -> Any:
        before = [*operands, *named.values()]
        passed = [_Variable(x) if is_composite(x) else x for x in before]
        by_name = dict(zip(named, passed[len(args) :], strict=True))
        result = caller.call(function, passed[: len(args)], by_name)
        after = zip(map(read, passed), before, strict=True)
        return result, *[None if new is old else new for new, old in after]

    result, *changes = evaluate(function.key, emit, args, keywords)
    for target, change in zip(objects, changes, strict=True):
        if change is not None:
            target._data[...] = change._data
    return result


def install(public: Mapping[str, Any]) -> None:
    types = {name: getattr(_types.named, name) for name in _types.named.__all__}
    prelude.names = {
        **public,
        **types,
        **{type.__name__: type for type in _types.SCALAR_TYPES},
        "float_remainder": elementary.float_remainder,
        "power": scalars.power,
        "tile_operator": elementwise.tile_operator,
        "tile_update": elementwise.tile_update,
        "quaternion_product": quaternions.quaternion_product,
    }
    python = {**public, **vars(python_builtins), "fabs": public["abs"]}
    own = ("abs", "enumerate", "len", "max", "min", "range", "reversed", "round", "type", "zip")
    factories = ("matrix", "quaternion", "transformation", "vector")
    prelude.substitutes = {
        **{getattr(builtins, name): python[name] for name in own},
        making.tile: making.tile_of_threads,
        builtins.pow: scalars.power,
        builtins.print: public["print"],
        **{getattr(_types, name): public[name] for name in factories},
        **{
            function: python[name]
            for name, function in vars(math).items()
            # Those that give an `int` in Python would change a program's meaning.
            if callable(function) and name in python and name not in ("ceil", "floor", "trunc")
        },
    }
    prelude.call_from_python = _call
    _types.host.install(_operate)
