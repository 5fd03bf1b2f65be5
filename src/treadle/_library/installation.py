"""Hands the library to the layers below it, which compile it and so cannot import it."""

import builtins
import math
from collections.abc import Mapping
from typing import Any

from treadle import _types
from treadle._frontend import operators
from treadle._frontend.function import prelude
from treadle._frontend.lowering import evaluate
from treadle._library import elementary, python_builtins, quaternions, scalars

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "matmul": "@"}


def _operate(name: str, *operands: object) -> Any:
    def emit(caller: Any, args: tuple[Any, ...], _: object) -> Any:
        if name in _SYMBOLS:
            return caller.binary(_SYMBOLS[name], *args)
        return operators.unary(caller.builder, "-" if name == "neg" else "+", *args)

    return evaluate(name, emit, operands, {})


def _call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return evaluate(
        function.key, lambda caller, *both: caller.call(function, *both), args, keywords
    )


def install(public: Mapping[str, Any]) -> None:
    types = {name: getattr(_types.named, name) for name in _types.named.__all__}
    prelude.names = {
        **public,
        **types,
        **{type.__name__: type for type in _types.SCALAR_TYPES},
        "float_remainder": elementary.float_remainder,
        "power": scalars.power,
        "quaternion_product": quaternions.quaternion_product,
    }
    python = {**public, **vars(python_builtins), "fabs": public["abs"]}
    own = ("abs", "enumerate", "len", "max", "min", "range", "reversed", "round", "type", "zip")
    prelude.substitutes = {
        **{getattr(builtins, name): python[name] for name in own},
        builtins.pow: scalars.power,
        builtins.print: public["print"],
        **{getattr(_types, name): public[name] for name in ("matrix", "quaternion", "vector")},
        **{
            function: python[name]
            for name, function in vars(math).items()
            # Those that give an `int` in Python would change a program's meaning.
            if callable(function) and name in python and name not in ("ceil", "floor", "trunc")
        },
    }
    prelude.call_from_python = _call
    _types.host.install(_operate)
