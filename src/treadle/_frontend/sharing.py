"""Lets kernels share a helper's IR, if lowering it again would give the same.

Each kernel reads globals afresh. So a helper has a *fingerprint* of what its dotted names mean to
the kernel in hand, and is shared only while that, and those of all that it calls, stay equal. It
has none if some name means an object that could change in place. A helper that learns about Python
in any other way, as by a `static` of a loop's counter, is not shared at all.
"""

import enum
import inspect
import types
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from treadle._frontend.calls import Specialisation
from treadle._frontend.function import Definition, Function, Intrinsic
from treadle._frontend.readings import KeptSource
from treadle._frontend.values import Identity, Operand, Typed
from treadle._types import ArrayType, Composite, ScalarValue, Struct

# For each definition. A factory may pass it new types and functions without end.
_MOST_KEPT = 16

_MISSING = object()
# A helper can call these or compare them. If it looks inside, it is not shared.
_OPAQUE = (type, Intrinsic, ArrayType, types.FunctionType, types.BuiltinFunctionType)

_VALUES = (int, float, tuple, list, np.generic, ScalarValue, Composite, Struct)


class Helper(NamedTuple):
    """A user's function, lowered. `key` has its definition first, and then its arguments."""

    key: tuple[Any, ...]
    specialisation: Specialisation
    fingerprint: Hashable | None  # None if it, or something that it calls, cannot be shared.
    callees: list["Helper"]
    uses_block: bool


class HelperContext(NamedTuple):
    """All else that shapes a helper."""

    prelude: Identity
    dialect: Hashable
    block: tuple[int, int, bool] | None


class _Changeable(Exception):
    pass


def _mark(value: Any) -> Hashable:
    """Equal for values that mean the same in a kernel."""
    kind: Any = type(value)
    if kind in (int, bool, str) or value is None or value is _MISSING:
        return kind, value
    if kind is float:
        return kind, value.hex(), Identity(value) if value != value else None  # NaNs have bits.
    if kind in (tuple, list):
        return kind, *map(_mark, value)
    if isinstance(value, enum.Enum | ScalarValue):
        return Identity(kind), _mark(value.value)
    if isinstance(value, Composite):
        return Identity(kind), value._data.tobytes()
    if isinstance(value, Function):
        own = [each.signature for each in value._definitions if not each.in_library]
        defaults = [x.default for each in own for x in each.parameters.values()]
        return Identity(value), *[_mark(x) for x in defaults if x is not inspect.Parameter.empty]
    if isinstance(value, _OPAQUE):
        return Identity(value)
    raise _Changeable


def fingerprint_of(definition: Definition) -> Hashable | None:
    # A rule is lowered later, as part of the kernel that first met it.
    if not isinstance(definition.source, KeptSource) or any(definition.source.rules()):
        return None
    if definition.is_replaced:
        return None
    names, values = definition.source.free_names(), definition.statics.results()
    try:
        for root, *attributes in definition.source.dotted_names:
            value = names.get(root, _MISSING)
            if value is not _MISSING:
                for attribute in attributes:
                    # A kernel takes such a value whole, and has its own idea of the attributes.
                    if isinstance(value, _VALUES):
                        values.append(value)
                    value = getattr(value, attribute, _MISSING)
            values.append(value)
        return _mark(values)
    except Exception:  # A property may raise anything.
        return None


def are_unchanging(arguments: Iterable[Operand]) -> bool:
    """Whether their keys say all that a helper could learn of them."""
    return all(
        are_unchanging(each)
        if isinstance(each, tuple)
        else each is None or isinstance(each, (Typed, int, float, str, *_OPAQUE)) or _is_plain(each)
        for each in arguments
    )


def _is_plain(operand: Operand) -> bool:
    """A function with no defaults, which could be changed in place."""
    return isinstance(operand, Function) and not any(
        each.source.function.__defaults__ or each.source.function.__kwdefaults__
        for each in operand._definitions
    )


def offer(helper: Helper, context: HelperContext) -> None:
    kept = helper.key[0].specialisations
    kept[helper.key, context if helper.uses_block else context._replace(block=None)] = helper
    for oldest in list(kept)[:-_MOST_KEPT]:
        kept.pop(oldest, None)


def offered(key: tuple[Any, ...], context: HelperContext) -> Helper | None:
    kept: dict[Hashable, Helper] = key[0].specialisations
    return kept.get((key, context)) or kept.get((key, context._replace(block=None)))
