"""Operations that reach beyond their operands: reads of other memory, and calls back to Python."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from treadle import _settings
from treadle._arrays import array
from treadle._arrays.memory import Memory
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._kernel import kernel
from treadle._library.handles import builds_so_far
from treadle._torch.binding import bind
from treadle._torch.launches import operation_for
from treadle._torch.operation import Operation, ResultType
from treadle._torch.tensors import HOST, TORCH_DTYPES, as_numpy, as_tensor, detached
from treadle._types import uint64


class _InThisProcess(Operation):
    def __init__(self, name: str, result_types: Sequence[ResultType]) -> None:
        self.name, self.result_types, self._key = name, result_types, f"{name}#{uuid.uuid4().hex}"

    @property
    def key(self) -> str:
        return self._key


class _Read(_InThisProcess):
    """Gives what something holds each time that it runs. A graph would freeze a constant."""

    def after(self, operands: Sequence[Any]) -> Any:
        """It takes one of them, to be on their device and to run no sooner."""
        tensors = [each for each in operands if isinstance(each, torch.Tensor)]
        tensors.sort(key=lambda each: each.device == HOST)
        return bind(self, list(map(detached, tensors[:1])))[0]

    def batched(self, size: Any, operands: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
        read = self.after(operands)
        return [read.expand(size, *read.shape)]


class ReadArray(_Read):
    def __init__(self, memory: Memory) -> None:
        super().__init__(
            "an array from outside", [ResultType(memory.shape, TORCH_DTYPES[memory.dtype])]
        )
        self._memory = memory

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        return [as_tensor(self._memory.copy(), device)]


@kernel
def _read_clock(out: array[uint64]) -> None:
    out[0] = builds_so_far()


class _ReadClock(_Read):
    """A kernel that finds a resource by its id checks it against this reading of the handle table's
    clock. So a backward pass cannot see a later build than its forward pass did."""

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        launch = PureLaunch(
            _read_clock._program(), (Role.OUTPUT,), (1,), ((1,),), _settings.in_force
        )
        (reading,) = operation_for(launch, ()).run((), [], device)
        return [reading.reshape(())]


CLOCK = _ReadClock("the table's clock", [ResultType((), torch.uint64)])


class Callback(_InThisProcess):
    """`function` takes NumPy arrays, and gives new ones."""

    def __init__(
        self,
        name: str,
        result_types: Sequence[ResultType],
        function: Callable[..., Sequence[np.ndarray[Any, Any]]],
        reason: str,
        has_effect: bool,
    ) -> None:
        super().__init__(name, result_types)
        self._function, self._reason, self.has_effect = function, reason, has_effect

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        # The function may keep its arrays, and write to them later.
        return [as_tensor(x.copy(), device) for x in self._function(*map(as_numpy, operands))]

    def batched(self, size: Any, operands: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
        pairs = list(zip(operands, axes, strict=True))
        members = [
            bind(self, [x if axis is None else x.select(axis, k) for x, axis in pairs])
            for k in range(size)
        ]
        if not members:
            like = next(x for x, axis in pairs if axis is not None)
            return [like.new_empty((0, *shape), dtype=dtype) for shape, dtype in self.result_types]
        return [torch.stack(each) for each in zip(*members, strict=True)]

    def to_save(self, operands: Sequence[Any]) -> list[Any]:
        return []

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotImplementedError(
            f"`{self.name}` runs through a callback, which has no derivatives, because "
            f"{self._reason}; change that, or give it a rule in a `torch.autograd.Function`"
        )

    tangents: Any = _refuse
    cotangents: Any = _refuse
