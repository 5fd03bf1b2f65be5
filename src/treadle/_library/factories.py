"""Constructors that work out their result's type from their arguments."""

from collections.abc import Sequence
from typing import Any

from treadle import _types
from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import (
    Operand,
    Typed,
    constant_of,
    describe,
    flatten,
    is_composite,
    is_literal,
)
from treadle._types import (
    FLOAT_TYPES,
    SCALAR_TYPES,
    Vector,
    canonical_type,
    float32,
    int32,
    type_name,
)

__all__ = [
    "identity",
    "matrix",
    "matrix_from_cols",
    "matrix_from_rows",
    "quaternion",
    "transformation",
    "vector",
]


def component_type(dtype: Operand, parts: Sequence[Operand], default: Any = None) -> Any:
    """`dtype` if it is given; else the one type of the components in `parts`."""
    if dtype is not None:
        if canonical_type(dtype) not in SCALAR_TYPES:
            raise CompileError(f"`dtype` must be a scalar type, not {describe(dtype)}")
        return canonical_type(dtype)
    types = {getattr(x.type, "_wp_scalar_type_", x.type) for x in parts if isinstance(x, Typed)}
    if len(types) > 1:
        names = " and ".join(sorted(map(type_name, types)))
        raise CompileError(f"the components must have one type, not {names}", hint="give `dtype`")
    if odd := types - set(SCALAR_TYPES):
        raise CompileError(f"the components must be scalars, not {type_name(odd.pop())}")
    if types:
        return types.pop()
    if default or any(map(is_literal, parts)):
        return default or (float32 if any(isinstance(x, float) for x in parts) else int32)
    raise CompileError("`dtype` must be given when there are no components")


def extent(operand: Operand, name: str) -> int:
    number = constant_of(operand)
    if type(number) is not int or number < 1:
        raise CompileError(f"`{name}` must be a positive integer that is known at compile time")
    return number


@intrinsic
def vector(caller: Caller, *args: Any, length: Any = None, dtype: Any = None) -> Any:
    """A vector of the given components, or of `length` copies of one, or of zeros."""
    if length is None:
        length = sum(len(x.parts) if isinstance(x, Typed) else 1 for x in args) or None
    type = _types.vector(extent(length, "length"), component_type(dtype, args))
    return caller.call(type, args)


@intrinsic
def matrix(caller: Caller, *args: Any, shape: Any = None, dtype: Any = None) -> Any:
    """A matrix of the given components, row by row, or of copies of one, or of zeros."""
    if shape is None and len(args) == 1 and isinstance(args[0], Typed):
        shape = getattr(args[0].type, "_shape_", None)
    if not isinstance(shape, tuple) or len(shape) != 2:
        raise CompileError("`shape` must be a pair of integers")
    rows, columns = (extent(each, "shape") for each in shape)
    return caller.call(_types.matrix((rows, columns), component_type(dtype, args)), args)


@intrinsic
def identity(caller: Caller, n: Any, dtype: Any) -> Any:
    """The identity matrix of `n` rows."""
    size = extent(n, "n")
    type = _types.matrix((size, size), component_type(dtype, ()))
    entries = [int(row == column) for row in range(size) for column in range(size)]
    return caller.call(type, entries)


def _vector_type(name: str, vectors: Sequence[Operand]) -> Any:
    if not vectors or not all(
        is_composite(x, Vector) and x.type is vectors[0].type for x in vectors
    ):
        given = ", ".join(map(describe, vectors)) or "nothing"
        raise CompileError(f"`{name}` takes vectors of one type, not {given}")
    return vectors[0].type


@intrinsic
def matrix_from_rows(caller: Caller, *args: Vector) -> Any:
    """The matrix whose rows are the given vectors."""
    row = _vector_type("matrix_from_rows", args)
    return Typed(_types.matrix((len(args), row._length_), row.dtype), flatten(args))


@intrinsic
def matrix_from_cols(caller: Caller, *args: Vector) -> Any:
    """The matrix whose columns are the given vectors."""
    column = _vector_type("matrix_from_cols", args)
    parts = [each.parts[row] for row in range(column._length_) for each in args]
    return Typed(_types.matrix((column._length_, len(args)), column.dtype), parts)


def _float_type(dtype: Operand, parts: Sequence[Operand]) -> Any:
    type = component_type(dtype, parts, float32)
    if type not in FLOAT_TYPES:
        raise CompileError(f"the components must be floats, not {type_name(type)}")
    return type


@intrinsic
def quaternion(caller: Caller, *args: Any, dtype: Any = None, **parts: Any) -> Any:
    """A quaternion from `x, y, z, w`, from a vector `ijk` and `real`, or from another, `quat`.

    With no components it is zero.
    """
    type = _types.quaternion(_float_type(dtype, (*args, *parts.values())))
    for names in (("quat",), ("ijk", "real")):
        if parts.keys() == set(names[len(args) :]):
            return caller.call(type, (*args, *[parts[name] for name in names[len(args) :]]))
    return caller.call(type, args, parts)


@intrinsic
def transformation(
    caller: Caller, *args: Any, p: Any = None, q: Any = None, dtype: Any = None
) -> Any:
    """A transform from a translation `p` and a rotation `q`, from seven numbers, or from one.

    With no components it is zero, which is not the identity.
    """
    parts = {name: part for name, part in (("p", p), ("q", q)) if part is not None}
    type = _types.transformation(_float_type(dtype, (*args, *parts.values())))
    return caller.call(type, args if args or parts else (0,), parts)
