"""Identities that hold bit for bit, for operations with a constant operand."""

from collections.abc import Sequence

from treadle._ir.arithmetic import ADD, AND, DIV, MUL, OR, SHL, SHR, SUB, XOR, Arithmetic
from treadle._ir.nodes import Const, Value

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
