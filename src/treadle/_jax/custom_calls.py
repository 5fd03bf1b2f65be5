"""Writes a call of the native handler, for a launch or for part of a trace."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.mlir import ir

from treadle import _native
from treadle._jax import attribute, deferral
from treadle._jax.platforms import Platform


class CustomCall(NamedTuple):
    name: str
    attribute: bytes
    aliases: Mapping[int, int]  # From operands to results.
    has_side_effect: bool
    hints: dict[str, Any] | None = None


class Route(NamedTuple):
    """How a call reaches the handler, and what it is given beyond its own buffers."""

    target: str
    workspace: int = 0  # Bytes.
    status: int = 0  # Bytes. With none, the call itself raises and prints.
    delivery_target: str = ""


def route_for(
    platform: Platform, context: Any, needs: _native.CudaNeeds | None, reads_flags: bool = False
) -> Route:
    """A call that only enqueues work may be traced into a command buffer."""
    if needs is None:
        return Route(platform.target)
    status = needs.status if deferral.is_possible(context) else 0
    # One that uses an id waits for our streams, and an export must name a target that is stored.
    is_exported = context.module_context.lowering_parameters.for_export
    waits = status < needs.status or reads_flags or needs.handles or is_exported
    # XLA refuses to trace a call that enqueues nothing.
    target = platform.traceable_target if needs.enqueues and not waits else platform.target
    return Route(target, needs.workspace, status, platform.target)


def emit(call: CustomCall, route: Route, context: Any, operands: Sequence[Any]) -> list[Any]:
    ins, outs = list(context.avals_in), list(context.avals_out)
    spare = (
        [jax.core.ShapedArray((route.workspace,), np.dtype(np.uint8))] if route.workspace else []
    )

    def write(call: CustomCall, statuses: list[Any], avals: list[Any]) -> list[Any]:
        rule = jax.ffi.ffi_lowering(
            route.target,
            operand_output_aliases=call.aliases,
            has_side_effect=call.has_side_effect,
            extra_attributes=call.hints,
        )
        inner = context.replace(avals_in=ins + avals, avals_out=outs + avals + spare)
        # XLA names the instruction after its location, and JAX's profiler shows that name.
        with ir.Location.name(re.sub(r"\W", "_", call.name, flags=re.ASCII)):
            results: Any = rule(inner, *operands, *statuses, launch=call.attribute)
        return list(results)[: len(outs + avals)]

    if not route.status:
        return write(call, [], [])
    deferring = call._replace(
        attribute=attribute.with_format(attribute.DEFERRING_FORMAT, call.attribute),
        aliases={**call.aliases, len(ins): len(outs)},
    )
    return deferral.with_status(
        route.status,
        route.delivery_target,
        context,
        lambda status, aval: write(deferring, [status], [aval]),
    )
