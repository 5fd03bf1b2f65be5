"""Identities that hold bit for bit, for operations with a constant operand."""

from collections.abc import Sequence

from treadle._ir.arithmetic import (
    ADD,
    AND,
    CONVERT,
    DIV,
    LT,
    MUL,
    NE,
    OR,
    SHL,
    SHR,
    SUB,
    XOR,
    Arithmetic,
)
from treadle._ir.nodes import Const, Instr, Value

_COMMUTATIVE = (ADD, MUL, AND, OR, XOR)


def simplified(op: Arithmetic, args: Sequence[Value]) -> Value | None:
    """An existing value that equals `op(*args)`, if there is one."""
    if len(args) != 2:
        return None
    value, constant = args
    if op in _COMMUTATIVE and isinstance(value, Const):
        value, constant = constant, value
    if not isinstance(constant, Const):
        return None
    type, number = constant.type, constant.number
    if op in (MUL, DIV) and number == 1:
        return value
    if type.is_float:
        # Adding +0.0 is not among them: it turns -0.0 into 0.0.
        neutral = -0.0 if op is ADD else 0.0
        return value if op in (ADD, SUB) and constant == Const(type, neutral) else None
    if number == 0:
        if op in (ADD, SUB, OR, XOR, SHL, SHR):
            return value
        return constant if op in (MUL, AND) else None
    if number == type.cast(-1):
        return value if op is AND else constant if op is OR else None
    return None


def as_shift(instr: Instr) -> tuple[Value, int] | None:
    """`a` and `k`, if this is the last instruction of `a // 2 ** k`. LLVM does not find that."""
    quotient = instr.args[0].source if instr.op is SUB else None
    if not (quotient and quotient.op is DIV and instr.args[0].type.kind == "i"):
        return None
    a, b = quotient.args
    if not isinstance(b, Const) or b.number < 1 or int(b.number).bit_count() != 1:
        return None
    inexact, negative = (NE, (MUL, instr.args[0], b), a), (LT, (XOR, a, b), Const(b.type, 0))
    is_floor = _is(instr.args[1], (CONVERT, (AND, inexact, negative)))
    return (a, int(b.number).bit_length() - 1) if is_floor else None


def _is(value: Value, pattern: object) -> bool:
    """A pattern is a value, or a tuple of an operation and the patterns of its operands."""
    if not isinstance(pattern, tuple):
        return value == pattern
    source = value.source
    return bool(source and source.op is pattern[0] and all(map(_is, source.args, pattern[1:])))
