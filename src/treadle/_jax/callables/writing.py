"""Lowers a trace to calls of the native handler: one, or on a GPU one for each segment."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from treadle import _native
from treadle._arrays.memory import ALIGNMENT
from treadle._functional.callables.function import TracedFunction
from treadle._jax import attribute, custom_calls, lending, package, stored_trace
from treadle._jax.attribute import Source
from treadle._jax.callables.segments import reads_flags, segments
from treadle._jax.platforms import Platform
from treadle._trace import native
from treadle._trace.coalesce import coalesced
from treadle._trace.nodes import Buffer, Step, buffers_in, written_in
from treadle._trace.verifier import inspected


def write_calls(
    platform: Platform, context: Any, operands: Sequence[Any], function: TracedFunction
) -> list[Any]:
    steps, results = coalesced(function.running, function.arguments, function.results)
    inspected("coalesce", steps, function.arguments)
    changing = {*written_in(steps), *results}
    avals: dict[Buffer, Any] = dict(zip(results, context.avals_out, strict=True))
    avals |= dict(zip(function.arguments, context.avals_in, strict=True))
    layout = native.laid_out(steps, avals, pools_values=True)
    # Rows, since an axis has at most 2**31 - 1 elements. XLA gives an empty buffer no address.
    constants = np.frombuffer(
        layout.constants + bytes(ALIGNMENT - layout.pool.size % ALIGNMENT), np.uint8
    ).reshape(-1, ALIGNMENT)
    avals[layout.pool] = jax.core.ShapedArray(constants.shape, constants.dtype)
    avals[layout.workspace] = jax.core.ShapedArray(
        (layout.workspace.size // ALIGNMENT + 1, ALIGNMENT), constants.dtype
    )

    values = dict(zip(function.arguments, operands, strict=True))
    values[layout.pool] = mlir.ir_constant(constants)
    writer = _CallWriter(platform, context, function, avals, values)
    is_whole = writer.is_exported or platform.name == "cpu"
    first, *rest = [layout.steps] if is_whole else segments(layout.steps)
    writer.call(first, [*values, *results, layout.workspace], changing)
    order = {buffer: position for position, buffer in enumerate(avals)}
    for steps in rest:
        used = sorted({layout.workspace}.union(*map(buffers_in, steps)), key=order.__getitem__)
        writer.call(steps, used, {layout.workspace, *written_in(steps)})
    return [values[buffer] for buffer in results]


class _CallWriter:
    """Writes the calls for one trace, and keeps in `values` what each buffer holds so far."""

    def __init__(
        self,
        platform: Platform,
        context: Any,
        function: TracedFunction,
        avals: dict[Buffer, Any],
        values: dict[Buffer, Any],
    ) -> None:
        self._platform, self._context, self._function = platform, context, function
        self._avals, self._values, self._status = avals, values, 0
        self.is_exported = context.module_context.lowering_parameters.for_export
        programs = {each.program for each in function.launches}
        if not self.is_exported and (loan := lending.table_loan(programs)):
            context.module_context.add_keepalive(loan)

    def call(self, steps: list[Step], buffers: Sequence[Buffer], changing: set[Buffer]) -> None:
        function, avals, values = self._function, self._avals, self._values
        sources = {x: _source(x in values, x in changing) for x in buffers}
        ins = [buffer for buffer in sources if buffer in values]
        outs = [buffer for buffer, source in sources.items() if source is not Source.OPERAND]
        words = itertools.accumulate([1 + 2 * avals[buffer].ndim for buffer in sources], initial=0)
        key, content, needs = self._registered(steps, dict(zip(sources, words, strict=False)))
        layouts = [
            (source, avals[x].ndim, avals[x].dtype.itemsize) for x, source in sources.items()
        ]
        encoded = attribute.encoded(
            attribute.TRACE_FORMAT, function.name, key, [], layouts, content
        )

        kernels = {each.program.name for each in function.launches}
        name = kernels.pop() if len(kernels) == 1 else function.name
        aliases = {k: outs.index(buffer) for k, buffer in enumerate(ins) if buffer in changing}
        call = custom_calls.CustomCall(name, encoded, aliases, function.has_effect)
        route = custom_calls.route_for(self._platform, self._context, needs, reads_flags(steps))
        # A loop must see an earlier failure, after which its flag may never clear.
        self._status = max(self._status, route.status)
        inner = self._context.replace(
            avals_in=[avals[x] for x in ins], avals_out=[avals[x] for x in outs]
        )
        made = custom_calls.emit(
            call, route._replace(status=self._status), inner, [values[x] for x in ins]
        )
        values.update(zip(outs, made, strict=True))

    def _registered(
        self, steps: list[Step], bases: dict[Buffer, int]
    ) -> tuple[str, bytes, _native.CudaNeeds | None]:
        """The handler's key for the steps, an export's package, and what a GPU needs."""
        function, platform = self._function, self._platform.name
        if self.is_exported:
            content = package.content_of_trace(function.name, steps, bases, platform)
            return hashlib.sha256(content).hexdigest(), content, None
        rows, programs = stored_trace.write(steps, bases)
        shaping, digests = function.settings.shaping_machine_code, [x.digest for x in programs]
        key = hashlib.sha256(repr((function.name, platform, shaping, rows, digests)).encode())
        is_for_gpu = platform == "cuda"
        graph = native.linked(steps, bases, is_for_gpu)
        _native.register_plan(key.hexdigest(), graph.as_plan(function.name, is_for_gpu))
        return key.hexdigest(), b"", _native.cuda_needs(graph) if is_for_gpu else None


def _source(has_value: bool, is_changed: bool) -> Source:
    if not has_value:
        return Source.RAW_RESULT
    return Source.UPDATED_OPERAND if is_changed else Source.OPERAND
