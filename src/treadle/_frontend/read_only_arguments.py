"""Refuses a call from Python that may write read-only memory, as the interpreter would try to."""

from collections.abc import Mapping, Sequence
from typing import Any

from treadle._analysis.effects import OUTSIDE, effects_of
from treadle._diagnostics import CompileError
from treadle._frontend.lowering import lone_caller
from treadle._frontend.prelude import Prelude
from treadle._frontend.values import flatten, lift, part_types, unknown
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._types import is_struct_type, leaves, type_of
from treadle._types.structs import holds_arrays, leaf_getters


def check_writes(
    prelude: Prelude, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    objects = [*args, *keywords.values()]
    holders = {k: value for k, value in enumerate(objects) if holds_arrays(type_of(value))}
    parts = [part for value in holders.values() for part in _parts_of(value)]
    if not any(hasattr(x, "_reaches_read_only") and x._reaches_read_only() for x in parts):
        return
    operands = [unknown(type_of(x)) if k in holders else lift(x) for k, x in enumerate(objects)]
    caller = lone_caller(prelude, flatten(tuple(operands[k] for k in holders)))
    named = dict(zip(keywords, operands[len(args) :], strict=True))
    try:
        caller.call(function, operands[: len(args)], named)
    except CompileError:
        return  # The call itself meets the error.
    written = effects_of(Function("", caller.builder.finish())).by(ops.STORE, *ops.ATOMICS)
    read_only = [k for k, part in enumerate(parts) if not getattr(part, "_writable", True)]
    if written & OUTSIDE or any(written >> k & 1 for k in read_only):
        raise ValueError(
            f"`{function.key}` may write to an array that is read-only; pass a copy of that array"
        )


def _parts_of(value: Any) -> list[Any]:
    """For each IR value of an array or a struct, the object that it comes from."""
    type = type_of(value)
    found = [get(value) for get in leaf_getters(type)] if is_struct_type(type) else [value]
    pairs = zip(found, leaves(type, ""), strict=True)
    return [each for each, (_, leaf) in pairs for _ in part_types(leaf)]
