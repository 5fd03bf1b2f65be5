"""What an expression is while it is being compiled: an *operand*.

An operand is one of four things.
- `Typed`: a value of a language type, taken apart into IR values.
- A literal: a Python `int` or `float`, which has no type until it meets one.
- A tuple of operands.
- Any other Python object, such as a module, a type or a function, known at compile time.
"""

import enum
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np

from treadle._diagnostics import CompileError
from treadle._ir import limits, nodes
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.scalars import ALL, BF16, BOOL, I32, Scalar, scalar_type
from treadle._types import (
    SCALAR_TYPES,
    ArrayType,
    Composite,
    ScalarValue,
    Struct,
    bfloat16,
    bool_,
    canonical_type,
    float32,
    int32,
    is_struct_type,
    type_name,
    type_of,
)
from treadle._types.indexed import is_indexed_type
from treadle._types.jax_values import is_jax_array
from treadle._types.scalars import is_foreign_enum
from treadle._types.tiles import TileType

Operand = Any


class Typed:
    __slots__ = ("parts", "type")

    def __init__(self, type: Any, parts: Sequence[Value]) -> None:
        self.type = type
        self.parts = tuple(parts)

    @property
    def value(self) -> Value:
        return self.parts[0]


class Defaulted(Typed):
    """A literal held by a variable. It reads as its default type, but a merge may retype it."""

    __slots__ = ("literal",)

    def __init__(self, literal: int | float) -> None:
        default = typed(literal)
        super().__init__(default.type, default.parts)
        self.literal = literal


class Quotient(int):
    """An integer literal that a `/` truncated on the way. As a float, it is the true value."""

    true_value: float

    @staticmethod
    def of(truncated: int, true_value: float) -> int:
        if truncated == true_value:
            return truncated
        made = Quotient(truncated)
        made.true_value = true_value
        return made

    def __float__(self) -> float:
        return self.true_value


class ThreadId(Typed):
    """The result of `tid()`: the first coordinate, or as many as it is unpacked into."""

    __slots__ = ()


class Shape(tuple[Typed, ...]):
    """An array's extents. Axes past the last read as 0."""


class Transient:
    """A compile-time object that holds IR values, and so cannot leave its region."""


class Identity:
    """A key for a compile-time object, which may be unhashable or have an `==` of its own."""

    def __init__(self, target: object) -> None:
        self._target = target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other._target is self._target


_MACHINE_TYPES = {
    cls: BF16 if cls is bfloat16 else scalar_type(cls._numpy_.kind, cls._size_ * 8)
    for cls in SCALAR_TYPES
}
_LANGUAGE_TYPES = {machine: cls for cls, machine in _MACHINE_TYPES.items()}
assert len(_LANGUAGE_TYPES) == len(ALL)


def machine_type(type: Any) -> Scalar:
    """The IR type of a scalar type, or of a composite's components."""
    return _MACHINE_TYPES[type._wp_scalar_type_]


@functools.cache
def part_types(type: Any) -> tuple[nodes.Type, ...]:
    if isinstance(type, ArrayType):
        return (Buffer(type.dtype._size_, type.ndim or 0),)
    if isinstance(type, TileType):
        return Buffer(type.dtype._size_, 1), I32  # And where in the buffer the tile starts.
    if is_struct_type(type):
        return tuple(part for field in type._fields_.values() for part in part_types(field.type))
    length: int = type._length_
    return (machine_type(type),) * length


_LITERAL_TYPES = frozenset({int, float, Quotient})


def is_literal(operand: Operand) -> TypeGuard[int | float]:
    return type(operand) in _LITERAL_TYPES


def is_kind(type: Any, family: type) -> bool:
    return isinstance(type, _CLASS) and issubclass(type, family)


_CLASS = type


def members(value: Typed) -> dict[str, Typed]:
    """The fields of a struct."""
    parts = iter(value.parts)
    return {
        name: Typed(field.type, [next(parts) for _ in part_types(field.type)])
        for name, field in value.type._fields_.items()
    }


def is_scalar(operand: Operand) -> bool:
    if isinstance(operand, Typed):
        return operand.type in _MACHINE_TYPES
    return type(operand) in _LITERAL_TYPES


def is_composite(operand: Operand, family: type = Composite) -> TypeGuard[Typed]:
    return isinstance(operand, Typed) and is_kind(operand.type, family)


def is_array(operand: Operand) -> TypeGuard[Typed]:
    return isinstance(operand, Typed) and isinstance(operand.type, ArrayType)


# The arrays that a kernel can name but not read, by what messages call them.
OUTSIDE_ARRAYS: dict[str, Callable[[Operand], bool]] = {
    "a NumPy array": lambda operand: isinstance(operand, np.ndarray),
    "a JAX array": is_jax_array,
    "an array from outside the kernel": lambda operand: hasattr(operand, "_descriptor"),
}


def is_tile(operand: Operand) -> TypeGuard[Typed]:
    return isinstance(operand, Typed) and isinstance(operand.type, TileType)


def scalar(value: Value) -> Typed:
    return Typed(_LANGUAGE_TYPES[value.type], (value,))


def zero(type: Any) -> Typed:
    return Typed(type, [Const(part, 0) for part in part_types(type)])


def unknown(type: Any) -> Typed:
    """A value made of new IR parameters."""
    return Typed(type, [Value(part) for part in part_types(type)])


_AS_THEY_ARE = frozenset({int, float, str, type, types.ModuleType})


def lift(value: object) -> Operand:
    """The operand for a Python object."""
    if isinstance(value, Quotient) or _CLASS(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, bool | np.bool_):
        return scalar(Const(BOOL, bool(value)))
    if isinstance(value, enum.Enum) and isinstance(value.value, int | float):
        return lift(value.value)
    # NumPy's default types stand for plain numbers: `np.sqrt(2.0)` is no choice of precision.
    if isinstance(value, int | np.int64) or is_foreign_enum(value):
        return int(value)  # type: ignore[call-overload]
    if isinstance(value, float):
        return float(value)
    if isinstance(value, tuple | list):
        return tuple(map(lift, value))
    if isinstance(value, Struct):
        fields = [
            coerce(lift(getattr(value, name)), field.type, f"the constant's field `{name}`")
            for name, field in value._fields_.items()
        ]
        return Typed(type_of(value), flatten(tuple(fields)))
    if isinstance(value, ScalarValue | Composite | np.generic) and (type := type_of(value)):
        if isinstance(value, Composite):
            numbers = value._data.ravel().tolist()
        else:
            numbers = [value.value if isinstance(value, ScalarValue) else value.item()]
        return Typed(type, [Const(machine_type(type), number) for number in numbers])
    return value


def describe(operand: Operand) -> str:
    """How messages name an operand."""
    if isinstance(operand, Typed):
        return type_name(operand.type)
    if is_literal(operand):
        return f"the {'float' if isinstance(operand, float) else 'integer'} {operand!r}"
    if isinstance(operand, tuple):
        return f"a tuple of {len(operand)}"
    if isinstance(operand, _CLASS | ArrayType):
        return f"the type {type_name(operand)}"
    for name, is_one in OUTSIDE_ARRAYS.items():
        if is_one(operand):
            return name
    return "None" if operand is None else f"a Python {type(operand).__name__}"


def default_type(operand: Operand) -> Any:
    """The type that an operand has if it meets no other; None if it is not a value."""
    if is_literal(operand):
        return float32 if isinstance(operand, float) else int32
    return operand.type if isinstance(operand, Typed) else None


def typed(operand: Operand) -> Typed:
    if _CLASS(operand) is Typed:
        return operand
    if type := default_type(operand):
        return coerce(operand, type)
    raise CompileError(f"expected a value, not {describe(operand)}")


def fits(literal: int | float, type: Any) -> bool:
    machine = _MACHINE_TYPES.get(type)
    if machine is None or machine is BOOL:
        return False
    if machine.is_float:
        return True
    return isinstance(literal, int) and machine.lowest <= literal <= machine.highest


def coerce(operand: Operand, type: Any, what: str = "the value") -> Typed:
    """`operand`, which must have `type` already or be a literal that can take it."""
    if isinstance(operand, Typed) and operand.type is type:
        return operand if _CLASS(operand) is Typed else Typed(type, operand.parts)
    if is_literal(operand) and fits(operand, type):
        return Typed(type, (Const(machine_type(type), operand),))
    if operand is None and (isinstance(type, ArrayType) or is_indexed_type(type)):
        return zero(type)
    name = type_name(type)
    if isinstance(operand, int) and type in _MACHINE_TYPES and type is not bool_:
        raise CompileError(f"{operand} does not fit in {name}", hint="use a wider type, or a cast")
    hint = f"convert it with `wp.{name}(...)`" if is_scalar(operand) else None
    if is_kind(type, Composite) and (isinstance(operand, tuple) or is_composite(operand)):
        hint = f"make one with `wp.{name}(...)`"
    raise CompileError(f"{what} must be {name}, not {describe(operand)}", hint=hint)


def constant_of(operand: Operand) -> Any:
    """The number in a scalar operand, if it is known at compile time; else None."""
    if is_literal(operand):
        return int(operand) if isinstance(operand, Quotient) else operand
    if is_scalar(operand) and isinstance(operand.value, Const):
        return operand.value.number
    return None


def constant_slice(index: slice) -> slice | None:
    """A slice of operands as one of integers; None unless it is constant and its step is not 0."""
    bounds = index.start, index.stop, index.step
    numbers = [None if bound is None else constant_of(bound) for bound in bounds]
    pairs = zip(bounds, numbers, strict=True)
    is_constant = all(bound is None or isinstance(number, int) for bound, number in pairs)
    return slice(*numbers) if is_constant and numbers[2] != 0 else None


def materialised(operand: Operand) -> Operand:
    """`operand` with each literal in it given its default type."""
    if isinstance(operand, tuple):
        return tuple(map(materialised, operand))
    return typed(operand) if default_type(operand) else operand


def made_tuple(items: Iterable[Operand]) -> tuple[Operand, ...]:
    """Checked, since a few lines such as `t = t, t` would otherwise exhaust memory."""
    made = tuple(items)
    pending = list(made)
    for item in pending:
        if len(pending) > limits.TUPLE_ITEMS:
            raise limits.too_many_items()
        if isinstance(item, tuple):
            pending += item
    return made


def flatten(operand: Operand) -> list[Value]:
    if isinstance(operand, tuple):
        return [value for item in operand for value in flatten(item)]
    return list(operand.parts) if isinstance(operand, Typed) else []


def refill(template: Operand, values: Iterator[Value]) -> Operand:
    """An operand like `template`, made of the next of `values`."""
    if isinstance(template, tuple):
        # A named tuple's constructor takes its items one by one.
        return tuple.__new__(type(template), [refill(item, values) for item in template])
    if isinstance(template, Typed):
        return Typed(template.type, [next(values) for _ in template.parts])
    return template


def tiles_in(operand: Operand) -> list[Typed]:
    if isinstance(operand, tuple):
        return [tile for item in operand for tile in tiles_in(item)]
    return [operand] if is_tile(operand) else []


def with_tiles(template: Operand, tiles: Iterator[Operand]) -> Operand:
    """`template` with each of its tiles replaced by the next of `tiles`."""
    if isinstance(template, tuple):
        return tuple.__new__(type(template), [with_tiles(item, tiles) for item in template])
    return next(tiles) if is_tile(template) else template


def static_equal(a: object, b: object) -> bool:
    """Equality of compile-time objects, under which `float` is `float32`."""
    if a is b:
        return True
    if canonical_type(a) or canonical_type(b):
        return bool(canonical_type(a) == canonical_type(b))
    return isinstance(a, str) and isinstance(b, str) and a == b


def unify(a: Operand, b: Operand) -> tuple[Operand, Operand] | None:
    """Two operands in one form, so that control flow can choose between them."""
    if _CLASS(a) is _CLASS(b) is Typed and a.type is b.type:
        return a, b
    if isinstance(a, tuple) and isinstance(b, tuple):
        pairs = [pair for x, y in zip(a, b, strict=False) if (pair := unify(x, y))]
        if not len(a) == len(b) == len(pairs):
            return None
        return tuple(x for x, _ in pairs), tuple(y for _, y in pairs)
    if not (default_type(a) and default_type(b)):
        return (a, b) if static_equal(a, b) and not isinstance(a, Transient) else None
    a, b = (x.literal if isinstance(x, Defaulted) else x for x in (a, b))
    literals = [x for x in (a, b) if is_literal(x)]
    if len(literals) == 2:
        type = float32 if float in map(_CLASS, literals) else int32
    else:
        type = b.type if is_literal(a) else a.type
    if all(fits(x, type) if is_literal(x) else x.type is type for x in (a, b)):
        return coerce(a, type), coerce(b, type)
    return None
