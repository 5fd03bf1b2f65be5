"""Atomic updates of array elements. Each takes the array, an index for each axis, and a value."""

from collections.abc import Mapping
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import hints, intrinsic, operators, references
from treadle._frontend.atomics import update
from treadle._frontend.calls import Caller
from treadle._frontend.indexed import is_indexed
from treadle._frontend.values import Operand, coerce, describe, is_array, is_composite
from treadle._ir.ops import Update


def _atomic(
    caller: Caller,
    name: str,
    kind: Update,
    array: Operand,
    args: tuple[Operand, ...],
    keywords: Mapping[str, Operand],
) -> Any:
    if not is_array(array) and not is_indexed(array):
        hint = "pass the array and the index apart, as in `wp.atomic_add(a, i, 1.0)`"
        raise CompileError(f"`{name}` takes an array first, not {describe(array)}", hint=hint)
    ndim = array.type.ndim
    names = [*"ijkl"[:ndim], *(["compare"] if kind is Update.CAS else []), "value"]
    if len(args) > len(names) or set(keywords) != set(names[len(args) :]):
        hint = hints.for_index(args[0]) if args[1:] and is_composite(args[0]) else None
        raise CompileError(
            f"for {describe(array)}, `{name}` takes (arr, {', '.join(names)})", hint=hint
        )
    args = (*args, *[keywords[each] for each in names[len(args) :]])
    cell = references.element(caller.builder, array, args[:ndim], caller.subject)
    values = [coerce(value, cell.type, f"the value for `{name}`") for value in args[ndim:]]
    if name == "atomic_sub":
        values = [operators.unary(caller.builder, "-", values[0])]
    return update(caller.builder, cell, kind, *values)


@intrinsic
def atomic_add(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_add(arr, i, …, value)`: add to an element, and give its old value.

    If that is not used, a float sum is exact. If it is, threads take their turns in order.
    """
    return _atomic(caller, "atomic_add", Update.ADD, arr, args, keywords)


@intrinsic
def atomic_sub(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_sub(arr, i, …, value)`: as `atomic_add`, with `-value`."""
    return _atomic(caller, "atomic_sub", Update.ADD, arr, args, keywords)


@intrinsic
def atomic_min(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_min(arr, i, …, value)`: lower an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """
    return _atomic(caller, "atomic_min", Update.MIN, arr, args, keywords)


@intrinsic
def atomic_max(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_max(arr, i, …, value)`: raise an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """
    return _atomic(caller, "atomic_max", Update.MAX, arr, args, keywords)


@intrinsic
def atomic_and(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_and(arr, i, …, value)`: apply `&` to an integer element, and give its old value."""
    return _atomic(caller, "atomic_and", Update.AND, arr, args, keywords)


@intrinsic
def atomic_or(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_or(arr, i, …, value)`: apply `|` to an integer element, and give its old value."""
    return _atomic(caller, "atomic_or", Update.OR, arr, args, keywords)


@intrinsic
def atomic_xor(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_xor(arr, i, …, value)`: apply `^` to an integer element, and give its old value."""
    return _atomic(caller, "atomic_xor", Update.XOR, arr, args, keywords)


@intrinsic
def atomic_exch(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_exch(arr, i, …, value)`: replace an element, and give its old value.

    Threads take their turns in order.
    """
    return _atomic(caller, "atomic_exch", Update.EXCHANGE, arr, args, keywords)


@intrinsic
def atomic_cas(caller: Caller, arr: Any, *args: Any, **keywords: Any) -> Any:
    """`atomic_cas(arr, i, …, compare, value)`: replace an element whose bits equal `compare`'s.

    It gives the old value either way. Threads take their turns in order.
    """
    return _atomic(caller, "atomic_cas", Update.CAS, arr, args, keywords)
