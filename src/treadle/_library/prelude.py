"""The library as one value, which whoever compiles a kernel passes to the front end."""

import builtins
import math
from typing import Any

from treadle import _library, _types
from treadle._frontend.prelude import Prelude
from treadle._library import elementary, python_builtins, quaternions, scalars
from treadle._library.tiles import elementwise, making

_PUBLIC = {name: getattr(_library, name) for name in _library.__all__}


def _names() -> dict[str, Any]:
    types = {name: getattr(_types.named, name) for name in _types.named.__all__}
    return {
        **_PUBLIC,
        **types,
        **{type.__name__: type for type in _types.SCALAR_TYPES},
        "float_remainder": elementary.float_remainder,
        "power": scalars.power,
        "tile_operator": elementwise.tile_operator,
        "tile_update": elementwise.tile_update,
        "quaternion_product": quaternions.quaternion_product,
    }


def _substitutes() -> dict[Any, Any]:
    python = {**_PUBLIC, **vars(python_builtins), "fabs": _PUBLIC["abs"]}
    own = ("abs", "enumerate", "len", "max", "min", "range", "reversed", "round", "type", "zip")
    factories = ("matrix", "quaternion", "transformation", "vector")
    return {
        **{getattr(builtins, name): python[name] for name in own},
        making.tile: making.tile_of_threads,
        builtins.pow: scalars.power,
        builtins.print: _PUBLIC["print"],
        **{getattr(_types, name): _PUBLIC[name] for name in factories},
        **{
            function: python[name]
            for name, function in vars(math).items()
            # Those that give an `int` in Python would change a program's meaning.
            if callable(function) and name in python and name not in ("ceil", "floor", "trunc")
        },
    }


PRELUDE = Prelude(_names(), _substitutes())
