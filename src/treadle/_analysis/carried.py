"""What the trips of a loop do to a value that it carries."""

import enum
from collections.abc import Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Instr, Value


class Change(enum.Flag):
    KEPT = enum.auto()  # The next value is made from the last.
    ADDED = enum.auto()
    EXTREMUM = enum.auto()  # A minimum, a maximum, a bitwise `and` or `or`, or a constant.
    SOUGHT = enum.auto()  # A cursor, which an inner loop moves on until it finds something.
    REPLACED = enum.auto()


_EXTREMA = op.MIN, op.MAX, op.AND, op.OR


def changes_to(loop: Instr, param: Value) -> Change:
    """All that may happen, on any path through the body."""
    (body,) = loop.regions
    return _change_in(body.yields[body.params.index(param)], {param: Change.KEPT})


def _change_in(last: Value, known: dict[Value, Change]) -> Change:
    """How `last` is made from the carried value, which is in `known` from the start."""
    pending = [last]
    while pending:
        value = pending.pop()
        if value not in known:
            parts = _parts(value)
            if missing := [part for part in parts if part not in known]:
                pending += value, *missing
            else:
                known[value] = _change(value, [known[part] for part in parts])
    return known[last]


def _parts(value: Value) -> Sequence[Value]:
    """The values through which the carried one may reach it."""
    if (source := value.source) is None:
        return ()
    k, args = source.results.index(value), source.args
    if source.op is ops.IF:
        return [arm.yields[k] for arm in source.regions]
    if source.op is ops.LOOP:
        return [args[k + 2]]
    through = {ops.SELECT: args[1:], op.ADD: args, op.SUB: args[:1], op.FMA: args[2:]}
    return args if source.op in (*_EXTREMA, ops.CALL) else through.get(source.op, ())


def _is_read_at(test: Value, position: Value) -> bool:
    """Whether the test is of an element that the position picks."""
    seen, pending = set(), [(test, False)]
    while pending:
        value, is_index = state = pending.pop()
        if value is position and is_index:
            return True
        if (source := value.source) and state not in seen:
            seen.add(state)
            pending += [(x, is_index or source.op is ops.LOAD) for x in source.args]
    return False


def _change(value: Value, parts: Sequence[Change]) -> Change:
    if (source := value.source) is None:
        return Change.EXTREMUM if isinstance(value, Const) else Change.REPLACED
    if source.op in (ops.IF, ops.SELECT):
        return parts[0] | parts[1]
    if source.op is ops.LOOP:
        (body,), k = source.regions, source.results.index(value) + 1
        changes = changes_to(source, body.params[k]) & ~Change.KEPT
        is_cursor = changes is Change.ADDED and _is_read_at(body.yields[0], body.yields[k])
        return parts[0] | (Change.SOUGHT if is_cursor else changes)
    if source.op is ops.CALL and any(Change.KEPT in part for part in parts):
        callee = source.attr.body
        given = dict(zip(callee.params, parts, strict=True))
        return _change_in(callee.yields[source.results.index(value)], given)
    for part in parts:
        if Change.KEPT in part:
            return part | (Change.EXTREMUM if source.op in _EXTREMA else Change.ADDED)
    return Change.REPLACED
