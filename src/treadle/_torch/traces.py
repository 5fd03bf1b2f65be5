"""A whole trace as one operation. So is its backward pass, where that can be a trace too."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from treadle._arrays.memory import address_of, allocate
from treadle._devices import recording
from treadle._functional.callables.function import TracedFunction
from treadle._pipeline.program import hashed
from treadle._runtime import sharing
from treadle._torch.binding import bind
from treadle._torch.launches import watch_shared_arrays
from treadle._torch.operation import Operation, ResultType
from treadle._torch.tensors import TORCH_DTYPES, as_tensor
from treadle._torch.unrolled import unrolled
from treadle._trace import native
from treadle._trace.coalesce import coalesced
from treadle._trace.fingerprint import fingerprint
from treadle._trace.nodes import Buffer, written_in
from treadle._trace.pullback import can_pull_back, pullback, without_prints
from treadle._trace.verifier import inspected


class TraceOperation(Operation):
    """Its operands have the shapes and types of the function's arguments."""

    is_composite = True

    def __init__(self, function: TracedFunction) -> None:
        self._function, self.name, self.has_effect = function, function.name, function.has_effect
        self.result_types = [ResultType(x.shape, TORCH_DTYPES[x.dtype]) for x in function.results]
        self._pullbacks: dict[tuple[bool, ...], tuple[TraceOperation, list[int]]] = {}
        self._loan = watch_shared_arrays([each.program for each in function.launches])

    @functools.cached_property
    def key(self) -> str:
        function = self._function
        content = fingerprint(function.steps, [*function.arguments, *function.results])
        return f"{self.name}#{hashed(content, len(function.arguments), self.has_effect)}"

    @functools.cached_property
    def _graph(self) -> "_Graph":
        return _Graph(self._function)

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        if device.type == "cpu":
            return self._graph.run(operands, addresses, device)
        with torch.no_grad():
            return unrolled(self._function, operands)

    def expanded(self, operands: Sequence[Any]) -> list[Any]:
        return unrolled(self._function, operands)

    @functools.cached_property
    def _can_pull_back(self) -> bool:
        return can_pull_back(self._function.steps)

    def cotangents(
        self,
        operands: Sequence[Any],
        results: Sequence[Any],
        is_wanted: tuple[bool, ...],
        cotangents: Sequence[Any],
    ) -> list[Any]:
        if not (seeds := [each for each in cotangents if each is not None]):
            return [None] * len(operands)
        is_seeded = tuple([each is not None for each in cotangents])
        if self._can_pull_back:
            if (key := is_wanted + is_seeded) not in self._pullbacks:
                self._pullbacks[key] = self._pullback(is_wanted, is_seeded)
            operation, positions = self._pullbacks[key]
            given = *operands, *seeds
            found = iter(bind(operation, [given[k] for k in positions]))
        else:
            found = iter(self._pull_back_unrolled(operands, is_wanted, is_seeded, seeds))
        return [next(found) if wanted else None for wanted in is_wanted]

    def _pullback(
        self, is_wanted: Sequence[bool], is_seeded: Sequence[bool]
    ) -> tuple["TraceOperation", list[int]]:
        """And which of the operands and seeds it takes."""
        function = self._function
        seeds = {
            x: Buffer(x.shape, x.dtype) for x in itertools.compress(function.results, is_seeded)
        }
        wanted = list(itertools.compress(function.arguments, is_wanted))
        steps, found = pullback(function.steps, seeds, wanted)
        name, offered = f"the transpose of {self.name}", [*function.arguments, *seeds.values()]
        whole = TracedFunction(
            name, steps, offered, found, function.settings, has_side_effect=False
        )
        backward = whole.only_for((True,) * len(found))
        return TraceOperation(backward), list(map(offered.index, backward.arguments))

    @functools.cached_property
    def _silent(self) -> TracedFunction:
        function = self._function
        steps = without_prints(function.steps)
        return dataclasses.replace(function, steps=steps, has_side_effect=False, _narrowed={})

    def _pull_back_unrolled(
        self,
        operands: Sequence[Any],
        is_wanted: Sequence[bool],
        is_seeded: Sequence[bool],
        seeds: Sequence[Any],
    ) -> Sequence[Any]:
        """Runs the steps again, one at a time, for autograd to reverse."""
        is_differentiated = torch.is_grad_enabled()
        with torch.enable_grad():
            # With a view of its own, each counts alone, even if it is another or comes from one.
            pairs = zip(operands, is_wanted, strict=True)
            given = [x.view_as(x) if wanted else x for x, wanted in pairs]
            results = itertools.compress(unrolled(self._silent, given), is_seeded)
            ends = [(x, seed) for x, seed in zip(results, seeds, strict=True) if x.requires_grad]
            sources = list(itertools.compress(given, is_wanted))
        if not ends:
            return [None] * len(sources)
        outputs, cotangents = zip(*ends, strict=True)
        found: Sequence[Any] = torch.autograd.grad(
            outputs, sources, cotangents, create_graph=is_differentiated, allow_unused=True
        )
        return found


class _Graph:
    """A function as the native runner takes it. Each call gives it the address of each buffer."""

    def __init__(self, function: TracedFunction) -> None:
        arguments = list(function.arguments)
        steps, self._results = coalesced(function.running, arguments, function.results)
        inspected("coalesce", steps, arguments)
        changing = {*written_in(steps), *self._results}
        self._copied = {x: k for k, x in enumerate(arguments) if x in changing}
        self._new = [x for x in self._results if x not in self._copied]
        layout = native.laid_out(steps, {*arguments, *self._new}, pools_values=True)
        with recording.replaced_by(None):
            self._pool = allocate(layout.pool.shape, layout.pool.dtype, None, zeroed=False)
        self._pool[:] = np.frombuffer(layout.constants, np.uint8)
        self._workspace_size = layout.workspace.size
        buffers = [*arguments, *self._new, layout.workspace, layout.pool]
        self._graph = native.linked(layout.steps, {x: k for k, x in enumerate(buffers)})

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        made = {}
        for buffer, position in self._copied.items():
            made[buffer] = as_tensor(operands[position], device).clone()
            addresses[position] = made[buffer].data_ptr()
        for buffer in self._new:
            made[buffer] = torch.empty(
                buffer.shape, dtype=TORCH_DTYPES[buffer.dtype], device=device
            )
            addresses.append(made[buffer].data_ptr())
        workspace = torch.empty(self._workspace_size, dtype=torch.uint8, device=device)
        addresses += workspace.data_ptr(), address_of(self._pool)
        sharing.run(self._graph.run_at, addresses)
        return [made[buffer] for buffer in self._results]
