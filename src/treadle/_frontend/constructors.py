"""Calls of types: conversions of scalars, and the making of vectors, matrices and the rest."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from treadle._diagnostics import CompileError, suggest
from treadle._frontend.python_floats import Weak
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    constant_of,
    describe,
    flatten,
    is_composite,
    is_kind,
    is_literal,
    is_scalar,
    lift,
    machine_type,
    members,
    zero,
)
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import F64
from treadle._types import (
    Composite,
    Matrix,
    Quaternion,
    Transformation,
    Vector,
    canonical_type,
    is_struct_type,
    type_name,
)

_KEYWORDS: dict[type, tuple[str, ...]] = {
    Vector: ("x", "y", "z", "w"),
    Quaternion: ("x", "y", "z", "w"),
    Transformation: ("p", "q"),
    Matrix: (),
}


def construct(
    builder: Builder, type: Any, args: Sequence[Operand], keywords: Mapping[str, Operand]
) -> Typed:
    if is_kind(type, Composite):
        return _composite(builder, type, _in_order(type, args, _without_restated(type, keywords)))
    if is_struct_type(type):
        return _struct(type, args, keywords)
    if keywords or len(args) > 1 or not all(map(is_scalar, args)):
        given = ", ".join(map(describe, [*args, *keywords.values()]))
        raise CompileError(f"`{type_name(type)}` converts one scalar, not {given}")
    return Typed(type, _converted(builder, type, args[0])) if args else zero(type)


def _struct(type: Any, args: Sequence[Operand], keywords: Mapping[str, Operand]) -> Typed:
    """Fields that are not given have their defaults, or else are zero."""
    fields, name = members(zero(type)), type_name(type)
    if len(args) > len(fields):
        raise CompileError(f"{name} has {len(fields)} fields, not {len(args)}")
    for keyword in keywords:
        if keyword not in list(fields)[len(args) :]:
            problem = "is given twice" if keyword in fields else f"is not a field of {name}"
            raise CompileError(f"`{keyword}` {problem}", hint=suggest(keyword, fields))
    given = {**dict(zip(fields, args, strict=False)), **keywords}
    for field, blank in fields.items():
        if field in given:
            fields[field] = coerce(given[field], blank.type, f"`{name}.{field}`")
        elif field in type._defaults_:
            default = lift(type._defaults_[field]())
            fields[field] = coerce(default, blank.type, f"the default of `{name}.{field}`")
        elif is_struct_type(blank.type):
            fields[field] = _struct(blank.type, (), {})
    return Typed(type, flatten(tuple(fields.values())))


def _converted(builder: Builder, type: Any, operand: Operand) -> list[Value]:
    """The scalars in an operand, each cast to the component type of `type`."""
    if is_literal(operand):
        return [Const(machine_type(type), operand)]
    if isinstance(operand, Weak) and machine_type(type) is F64:
        return [operand.wide]
    if isinstance(operand, tuple):
        return [part for item in operand for part in _converted(builder, type, item)]
    if not (is_scalar(operand) or is_composite(operand)):
        raise CompileError(f"{type_name(type)} cannot be made from {describe(operand)}")
    return [builder.convert(part, machine_type(type)) for part in operand.parts]


def _without_restated(type: Any, keywords: Mapping[str, Operand]) -> dict[str, Operand]:
    """A call may say again what the type says already, as in `mat22(x, shape=(2, 2))`."""
    rest = dict(keywords)
    shape = rest.pop("shape", (rest.pop("length"),) if "length" in rest else type._shape_)
    dtype = canonical_type(rest.pop("dtype", type._wp_scalar_type_))
    extents = tuple(map(constant_of, shape)) if isinstance(shape, tuple) else None
    if extents != type._shape_ or dtype is not type._wp_scalar_type_:
        raise CompileError(f"the given shape or `dtype` is not that of {type_name(type)}")
    return rest


def _in_order(type: Any, args: Sequence[Operand], keywords: Mapping[str, Operand]) -> list[Operand]:
    if type._family_ is Transformation and (keywords or any(map(is_composite, args[:1]))):
        if len(args) > 1 or not args or args[0].type._family_ is not Transformation:
            defaults = {"p": (0, 0, 0), "q": (0, 0, 0, 1)}
            keywords = {**dict(list(defaults.items())[len(args) :]), **keywords}
    is_spatial = type._family_ is Vector and type._length_ == 6
    names = (("w", "v") if is_spatial else _KEYWORDS[type._family_])[len(args) :][: len(keywords)]
    if set(names) != set(keywords):
        raise CompileError(f"{type_name(type)} cannot take the keywords {', '.join(keywords)} here")
    return [*args, *[keywords[name] for name in names]]


def _composite(builder: Builder, type: Any, args: Sequence[Operand]) -> Typed:
    length, family = type._length_, type._family_
    if not args:
        return zero(type)
    pieces = [_converted(builder, type, arg) for arg in args]
    if len(args) == 1 and is_scalar(args[0]):
        return Typed(type, pieces[0] * length)
    if family is Matrix and all(is_composite(arg, Vector) for arg in args):
        raise CompileError(
            f"it is unclear whether these vectors are the rows or the columns of {type_name(type)}",
            hint="use `wp.matrix_from_rows` or `wp.matrix_from_cols`",
        )
    matrices = [arg.type._shape_ for arg in args if is_composite(arg, Matrix)]
    if sum(map(len, pieces)) != length or matrices not in ([], [type._shape_]):
        given = ", ".join(map(describe, args))
        raise CompileError(
            f"{type_name(type)} has {math.prod(type._shape_)} components, "
            f"and cannot be made from {given}"
        )
    return Typed(type, [part for piece in pieces for part in piece])
