"""Lets a GPU wait once for a run of calls that may fail or print.

The calls pass a *status* along, and only enqueue work, so XLA may trace them into a command buffer.
A *delivery* after the last of them waits, prints and raises. That call's results go through it, so
that whatever uses them comes later.

    a, s1 = launch(x, zeros)            a, s1 = launch(x, zeros)
    a2 = deliver(a, s1)         ->      b, s2 = launch(a, s1)
                                        b2 = deliver(b, s2)

JAX lowers one equation at a time, so each call takes away the delivery that it finds in its block,
and leaves another. It leaves the first alone if a loop or a callback is waiting for it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from treadle._jax import attribute, sharding

_BYTE = np.dtype(np.uint8)
_DELIVERY = attribute.bare(attribute.DELIVERY_FORMAT)


def is_possible(context: Any) -> bool:
    """An export keeps to the formats that are stored, and XLA cannot partition a side effect."""
    is_exported = context.module_context.lowering_parameters.for_export
    return not is_exported and sharding.is_for_one_device(context)


def with_status(
    size: int, target: str, context: Any, emit: Callable[[Any, Any], list[Any]]
) -> list[Any]:
    """`emit` takes a status of at least `size` bytes, and its type. It gives the context's
    results, and then the status."""
    zero, status = _join_run(context.module_context.symbol_table) or _start_run(size)
    if (lacking := size - status.type.shape[0]) > 0:
        status = stablehlo.pad(status, zero, _integers(0), _integers(lacking), _integers(0))
    aval = jax.core.ShapedArray(tuple(status.type.shape), _BYTE)
    *results, status = emit(status, aval)

    avals = list(context.avals_out)
    aliases = {position: position for position in range(len(avals))}
    deliver = jax.ffi.ffi_lowering(target, operand_output_aliases=aliases, has_side_effect=True)
    inner = context.replace(avals_in=[*avals, aval, jax.core.ShapedArray((), _BYTE)])
    with ir.Location.name("treadle_checks"):
        delivered: Any = deliver(inner, *results, status, zero, launch=_DELIVERY)
    # JAX keeps these values, so they must outlast the delivery.
    return [stablehlo.reshape(value.type, value) for value in delivered]


def _start_run(size: int) -> tuple[Any, Any]:
    """The zero opens its block, and the delivery uses it, so the next call finds that at once."""
    with ir.InsertionPoint.at_block_begin(ir.InsertionPoint.current.block):
        zero: Any = mlir.ir_constant(np.zeros((), _BYTE))
    type = ir.RankedTensorType.get((size,), zero.type.element_type)
    return zero, stablehlo.broadcast_in_dim(type, zero, _integers())


def _join_run(functions: Any) -> tuple[Any, Any] | None:
    """Takes away the block's last delivery if it can, and gives its zero and its status."""
    block: Any = ir.InsertionPoint.current.block
    first = next(iter(block.operations), None)
    delivery = next(filter(_is_delivery, _users(first.results)), None) if first else None
    if delivery is None or _is_awaited(delivery, functions):
        return None
    *given, status, zero = delivery.operands
    for result, operand in zip(delivery.results, given, strict=True):
        result.replace_all_uses_with(operand)
    delivery.erase()
    return zero, status


def _users(values: Sequence[Any]) -> Iterator[Any]:
    return (use.owner.operation for value in values for use in value.uses)


def _is_delivery(operation: Any) -> bool:
    if "mhlo.backend_config" not in operation.attributes:
        return False
    settings = operation.attributes["mhlo.backend_config"]
    return "launch" in settings and settings["launch"].value_bytes == _DELIVERY


def _is_awaited(delivery: Any, functions: Any) -> bool:
    """Whether something that must not see a failed call's results depends on it."""
    seen, pending = set(), [delivery]
    while pending:
        for user in _users(pending.pop().results):
            if user.parent != delivery.parent or _loops_or_acts(user, functions):
                return True
            if user not in seen:
                seen.add(user)
                pending.append(user)
    return False


def _loops_or_acts(operation: Any, functions: Any) -> bool:
    attributes = operation.attributes
    if operation.name == "func.call":
        operation = functions[attributes["callee"].value].operation
    has_side_effect = "has_side_effect" in attributes and attributes["has_side_effect"].value
    inside = (x.operation for region in operation.regions for block in region for x in block)
    return (
        operation.name == "stablehlo.while"
        or has_side_effect
        or any(_loops_or_acts(each, functions) for each in inside)
    )


def _integers(*values: int) -> Any:
    return ir.DenseI64ArrayAttr.get(list(values))
