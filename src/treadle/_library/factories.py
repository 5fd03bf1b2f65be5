"""Constructors that work out their result's type from their arguments."""

from collections.abc import Sequence
from typing import Any

from treadle import _types
from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import Operand, Typed, constant_of, describe, is_literal
from treadle._types import SCALAR_TYPES, canonical_type, float32, int32, type_name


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
def quaternion(caller: Caller, *args: Any, dtype: Any = None) -> Any:
    """A quaternion from x, y, z and w, from a vector and w, or from another; by default zero."""
    return caller.call(_types.quaternion(component_type(dtype, args, float32)), args)
