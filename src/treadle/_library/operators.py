"""The operators, as functions. Each takes whatever its operator takes."""

from typing import Any

from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.operators import truth
from treadle._frontend.values import scalar

__all__ = [
    "add",
    "bit_and",
    "bit_or",
    "bit_xor",
    "div",
    "div_approx",
    "floordiv",
    "invert",
    "lshift",
    "mod",
    "mul",
    "neg",
    "pos",
    "rshift",
    "sub",
    "unot",
]


@intrinsic
def add(caller: Caller, a: Any, b: Any) -> Any:
    """`a + b`."""
    return caller.binary("+", a, b)


@intrinsic
def sub(caller: Caller, a: Any, b: Any) -> Any:
    """`a - b`."""
    return caller.binary("-", a, b)


@intrinsic
def mul(caller: Caller, a: Any, b: Any) -> Any:
    """`a * b`: for two matrices, quaternions or transforms, their composition."""
    return caller.binary("*", a, b)


@intrinsic
def div(caller: Caller, a: Any, b: Any) -> Any:
    """`a / b`. Integers truncate."""
    return caller.binary("/", a, b)


@intrinsic
def div_approx(caller: Caller, a: Any, b: Any) -> Any:
    """`a / b`. It is not approximated, so that all devices give the same bits."""
    return caller.binary("/", a, b)


@intrinsic
def floordiv(caller: Caller, a: Any, b: Any) -> Any:
    """`a // b`: the quotient, rounded down."""
    return caller.binary("//", a, b)


@intrinsic
def mod(caller: Caller, a: Any, b: Any) -> Any:
    """`a % b`, which has the sign of `a`."""
    return caller.binary("%", a, b)


@intrinsic
def bit_and(caller: Caller, a: Any, b: Any) -> Any:
    """`a & b`."""
    return caller.binary("&", a, b)


@intrinsic
def bit_or(caller: Caller, a: Any, b: Any) -> Any:
    """`a | b`."""
    return caller.binary("|", a, b)


@intrinsic
def bit_xor(caller: Caller, a: Any, b: Any) -> Any:
    """`a ^ b`."""
    return caller.binary("^", a, b)


@intrinsic
def lshift(caller: Caller, a: Any, b: Any) -> Any:
    """`a << b`."""
    return caller.binary("<<", a, b)


@intrinsic
def rshift(caller: Caller, a: Any, b: Any) -> Any:
    """`a >> b`, which keeps the sign of a signed type."""
    return caller.binary(">>", a, b)


@intrinsic
def neg(caller: Caller, x: Any) -> Any:
    """`-x`."""
    return caller.unary("-", x)


@intrinsic
def pos(caller: Caller, x: Any) -> Any:
    """`+x`."""
    return caller.unary("+", x)


@intrinsic
def invert(caller: Caller, a: Any) -> Any:
    """`~a`."""
    return caller.unary("~", a)


@intrinsic
def unot(caller: Caller, a: Any) -> bool:
    """`not a`: whether a number is zero, or an array is absent or empty."""
    return scalar(caller.builder.negate(truth(caller.builder, a)))
