"""The function that `torch_callable` returns."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.on_host import run_on_host
from treadle._functional.callables.tracer import NeedsHost, Recording
from treadle._functional.callables.wrapper import CallableFunction
from treadle._functional.signature import Role
from treadle._functional.wrapper import Function
from treadle._pipeline import Parameter
from treadle._torch.binding import bind
from treadle._torch.compiling import call_in_graph, handle_for, is_compiling
from treadle._torch.framework import PYTORCH, plain_number
from treadle._torch.operation import ResultType
from treadle._torch.outside import CLOCK, Callback, ReadArray
from treadle._torch.tensors import TORCH_DTYPES, device_of, on_device
from treadle._torch.traces import TraceOperation
from treadle._types import ArrayType


class TorchCallable(CallableFunction):
    """Runs a function on tensors, and returns a list of its in-out arguments and outputs."""

    framework = PYTORCH

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._handle = handle_for(self, self._declared)

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        if is_compiling():
            return call_in_graph(self._handle, args, kwargs)
        return super().__call__(*args, **kwargs)

    def _classified(self, parameter: Parameter, value: Any) -> tuple[Any, Any]:
        return super()._classified(parameter, plain_number(value))

    def _run(self, operands: list[Any], given: list[Any], stated: Any) -> list[Any]:
        device, signature = device_of(operands), self._signature
        for k, parameter in enumerate(signature.passed):
            if operands[k] is not None and isinstance(parameter.type, ArrayType):
                operands[k] = on_device(operands[k], device, signature.blame(parameter))
        return super()._run(operands, given, plain_number(stated))

    def _record(self, function: Callable[..., object], given: list[Any]) -> Recording:
        """The function may use tensors of its own, which no transformation must take."""
        with _disable_current_modes(), torch._C._DisableFuncTorch():
            return super()._record(function, given)

    def _runner_of_trace(self, function: TracedFunction, made: Recording) -> Function:
        needed = function.only_for((True,) * len(function.results))
        operation = TraceOperation(needed)
        reads = {buffer: ReadArray(memory) for buffer, memory in made.outside.items()}

        def run(*operands: Any) -> list[Any]:
            given = _leaves(operands)
            values, taken = dict(zip(function.arguments, given, strict=False)), []
            for buffer in needed.arguments:
                value = (
                    values[buffer] if buffer in values else reads.get(buffer, CLOCK).after(given)
                )
                taken.append(value if value.shape == buffer.shape else value.reshape(buffer.shape))
            return bind(operation, taken)

        return run

    def _runner_on_host(
        self, function: Callable[..., object], given: Sequence[Any], why: NeedsHost
    ) -> Function:
        signature = self._signature
        types = [
            ResultType(each.shape + type.dtype._shape_, TORCH_DTYPES[type.dtype._numpy_])
            for (_, type), role, each in zip(
                signature.parameters, signature.roles, given, strict=True
            )
            if role is not Role.INPUT and each is not None
        ]

        @functools.cache
        def operation_for(outline: tuple[Any, ...]) -> Callback:
            def call(*leaves: Any) -> list[Any]:
                return run_on_host(function, signature, given, *_filled(outline, iter(leaves)))

            return Callback(self.__name__, types, call, why.reason, why.has_side_effect)

        return lambda *operands: bind(operation_for(_outline(operands)), _leaves(operands))


def _leaves(operands: Sequence[Any]) -> list[Any]:
    """A resource has a list of operands, and what is static or absent has None."""
    lists = [each if isinstance(each, list) else [each] for each in operands]
    return [leaf for each in lists for leaf in each if leaf is not None]


def _outline(operands: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(_outline(x) if isinstance(x, list) else x is not None for x in operands)


def _filled(outline: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(outline, tuple):
        return [_filled(each, leaves) for each in outline]
    return next(leaves) if outline else None
