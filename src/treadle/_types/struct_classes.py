"""The class of struct classes, which lets them be pickled.

pickle names a class and leaves it to be imported, but a worker cannot import what a notebook or a
function defined. So a struct travels as its fields, and becomes the class that the other process
has already if there is one. cloudpickle has its own way with such classes, which ends in `setattr`.
"""

import copyreg
import functools
import os
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from treadle._types import pytrees
from treadle._types.annotations import canonical_type
from treadle._types.importing import find

# A token stands for one class in every process that has had it from a pickle or through a fork.
_tokens: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()
_by_token: weakref.WeakValueDictionary[bytes, type] = weakref.WeakValueDictionary()
_recipes: dict[type, tuple[Any, ...]] = {}

_PYTHON_CODE = types.FunctionType, property, classmethod, functools.cached_property


class StructType(type):
    def __setattr__(cls, name: str, value: Any) -> None:
        """Setting `cls`, the class that was decorated, completes a struct."""
        if name == "cls":
            if cls.__bases__[0] is not value:
                cls.__bases__ = value, *cls.__bases__[1:]
            if "cls" not in vars(cls):
                pytrees.register(cls)
            _give_token(cls, os.urandom(16))
        super().__setattr__(name, value)


@functools.cache
def metaclass_for(other: type) -> type:
    """For a struct whose bases have the metaclass `other`, such as `abc.ABCMeta`."""
    if issubclass(StructType, other):
        return StructType
    if issubclass(other, StructType):
        return other
    both = type(StructType.__name__, (StructType, other), {})
    copyreg.pickle(both, _reduce)
    return both


def pickle_as_call(cls: type, make: Callable[..., Any], *arguments: Any) -> None:
    """For a struct that Treadle generates, of which each process must have only one."""
    _recipes[cls] = make, arguments
    # cloudpickle asks how to pickle a class only if it can find the class by name.
    cls.__module__, cls.__qualname__ = __name__, f"generated_{id(cls)}"
    globals()[cls.__qualname__] = cls


def _give_token(cls: type, token: bytes) -> None:
    _tokens[cls], _by_token[token] = token, cls


def _reduce(cls: Any) -> Any:
    if cls in _recipes:
        return _recipes[cls]
    is_named = find(cls.__module__, cls.__qualname__) is cls
    if "cls" not in vars(cls) or (is_named and cls.__module__.startswith("treadle.")):
        return cls.__qualname__
    fields = {name: field.type for name, field in cls._fields_.items()}
    names = cls.__module__, cls.__qualname__, cls.__name__
    arguments = cls.__bases__[-1], _tokens[cls], names, is_named, fields, _default_values(cls)
    # The state comes last, since it may refer to the class.
    return _found_or_made, arguments, _constants(cls), None, None, _add_constants


def _default_values(cls: Any) -> dict[str, Any]:
    return {name: make() for name, make in cls._defaults_.items()}


def _constants(cls: Any) -> dict[str, Any]:
    """The class attributes that a kernel could use. pickle cannot carry Python's functions."""
    found: dict[str, Any] = {}
    for base in reversed(cls.cls.__mro__):
        if "cls" not in vars(base) and not base.__module__.startswith("treadle."):
            found |= vars(base)
    values = {name: x.__func__ if type(x) is staticmethod else x for name, x in found.items()}
    return {
        name: value
        for name, value in values.items()
        if not (name.startswith("__") or name == "_abc_impl" or name in cls._fields_)
        if not isinstance(value, _PYTHON_CODE)
        if not isinstance(value, type) or canonical_type(value)
    }


def _add_constants(cls: Any, constants: Mapping[str, Any]) -> None:
    for name, value in constants.items():
        if not hasattr(cls, name):
            setattr(cls.cls, name, value)


def _found_or_made(
    base: Any,
    token: bytes,
    names: tuple[str, str, str],
    is_named: bool,
    fields: dict[str, Any],
    defaults: dict[str, Any],
) -> Any:
    if known := _by_token.get(token):
        return known
    module, qualified_name, name = names
    own = find(module, qualified_name) if is_named else None
    if (
        isinstance(own, StructType)
        and [(name, field.type) for name, field in vars(own).get("_fields_", {}).items()]
        == list(fields.items())
        and repr(_default_values(own)) == repr(defaults)
    ):
        return own
    namespace = {"__module__": module, "__qualname__": qualified_name, **defaults}
    made = base._derived_(type(name, (), namespace), fields)
    _give_token(made, token)
    return made


copyreg.pickle(StructType, _reduce)
