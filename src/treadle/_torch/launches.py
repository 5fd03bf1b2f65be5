"""One launch as an operation. Its batches and derivatives are `_functional`'s."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from treadle._devices.loans import Loan
from treadle._functional import derivatives
from treadle._functional.carriers import carrier_of
from treadle._functional.derivatives import Zeros
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._pipeline import Program
from treadle._pipeline.footprint import footprint, reach_shared_arrays, takes_extrema
from treadle._pipeline.program import hashed
from treadle._torch.binding import bind
from treadle._torch.code import DenseCode
from treadle._torch.operation import Operation, ResultType
from treadle._torch.tensors import HOST, TORCH_DTYPES, as_tensor, detached, device_of


def bind_launch(launch: PureLaunch, operands: Sequence[Any]) -> list[Any]:
    return bind(operation_for(launch, operands), operands)


def operation_for(launch: PureLaunch, operands: Sequence[Any]) -> "LaunchOperation":
    shapes = tuple([tuple(each.shape) for each in operands])
    extents = itertools.chain(launch.batch, launch.extents, *launch.output_shapes, *shapes)
    is_known = all(type(each) is int for each in extents)  # Symbols cannot be hashed.
    return (_made_once if is_known else LaunchOperation)(launch, shapes)


class LaunchOperation(Operation):
    def __init__(self, launch: PureLaunch, operand_shapes: tuple[Shape, ...]) -> None:
        self._launch, program = launch, launch.program
        self.name, self.has_effect = program.name, launch.has_side_effect
        self._shapes = dict(zip(launch.operands, operand_shapes, strict=True))
        self.result_types = []
        # For each result, the operand that it is a copy of, or else what makes it.
        self._starts: list[Any] = []
        outputs = {index: shape for index, _, shape in launch.outputs()}
        for index in launch.results:
            element = program.parameters[index].type.dtype
            tail, unit = carrier_of(element._numpy_)
            if index in outputs:
                self._shapes[index] = (*outputs[index], *element._shape_, *tail)
                self._starts.append(
                    torch.empty if launch.is_filled(index, outputs[index]) else torch.zeros
                )
            else:
                self._starts.append(launch.operands.index(index))
            self.result_types.append(ResultType(self._shapes[index], TORCH_DTYPES[unit]))
        self._backward_plans: dict[tuple[bool, ...], _Plan] = {}
        self._loan = watch_shared_arrays([program])

    @functools.cached_property
    def key(self) -> str:
        launch = self._launch
        counts = len(launch.batch), len(launch.extents), launch.settings.shaping_machine_code
        flags = launch.roles, launch.mapped, launch.has_side_effect, launch.overwrites_outputs
        return f"{self.name}#{hashed(launch.program.digest, counts, flags)}"

    @property
    def sizes(self) -> list[Any]:
        launch = self._launch
        return list(itertools.chain(launch.batch, launch.extents, *launch.output_shapes))

    def resized(self, sizes: Sequence[Any], operands: Sequence[Any]) -> Operation:
        launch, remaining = self._launch, iter(sizes)
        batch, extents, *outputs = [
            tuple(itertools.islice(remaining, len(shape)))
            for shape in (launch.batch, launch.extents, *launch.output_shapes)
        ]
        resized = launch._replace(batch=batch, extents=extents, output_shapes=tuple(outputs))
        return operation_for(resized, operands)

    @functools.cached_property
    def _code(self) -> DenseCode | None:
        launch = self._launch
        if 0 in launch.batch + launch.extents:
            return None
        parameters = launch.program.parameters
        shapes = {k: shape[: parameters[k].type.ndim] for k, shape in self._shapes.items()}
        # An in-out parameter comes twice, and its result's address replaces its operand's.
        return DenseCode(launch, shapes, launch.operands + launch.results)

    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        results = []
        for start, (shape, dtype) in zip(self._starts, self.result_types, strict=False):
            if type(start) is int:
                result = as_tensor(operands[start], device).clone()
            else:
                result = start(shape, dtype=dtype, device=device)
            results.append(result)
            addresses.append(result.data_ptr())
        if (code := self._code) is None:
            return results
        if device is HOST or device.type == "cpu":
            code.run_on_cpu(addresses)
        else:
            stream = torch.cuda.current_stream(device)
            code.run_on_gpu(addresses, stream.device.index, stream.cuda_stream)
        return results

    def batched(self, size: Any, operands: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
        launch = self._launch
        mapped = [k for k, axis in zip(launch.operands, axes, strict=True) if axis is not None]
        outer, arranged = launch.batched(size, mapped), []
        for index, operand, axis in zip(launch.operands, operands, axes, strict=True):
            if axis is not None:
                operand = operand.movedim(axis, 0)
            elif outer.mapped[0][index]:
                operand = as_tensor(operand, device_of(operands)).expand(size, *operand.shape)
            arranged.append(operand)
        return bind_launch(outer, arranged)

    @functools.cached_property
    def reads_results(self) -> bool:  # type: ignore[override]
        return takes_extrema(self._launch.program)

    @functools.cached_property
    def _unread(self) -> dict[int, Zeros]:
        """The operands of which a derivative needs only the shapes."""
        program = self._launch.program
        if program.indirection:
            return {}
        read, pairs = footprint(program).read, enumerate(self._launch.operands)
        return {k: Zeros(self._shapes[index]) for k, index in pairs if index not in read}

    def to_save(self, operands: Sequence[Any]) -> list[Any]:
        kept = list(operands)
        for position, zeros in self._unread.items():
            kept[position] = zeros
        return kept

    def tangents(
        self, operands: Sequence[Any], results: Sequence[Any], tangents: Sequence[Any]
    ) -> list[Any]:
        launch = self._launch
        given = _nonzero(launch.operands, tangents)
        changes = derivatives.push_forward(_Tensors(), launch, operands, results, given)
        # A result's tangent can be changed in place, so it must not be an operand's.
        for index in changes.keys() & given.keys():
            if changes[index] is given[index]:
                changes[index] = given[index].clone()
        return [changes.get(index) for index in launch.results]

    def cotangents(
        self,
        operands: Sequence[Any],
        results: Sequence[Any],
        is_wanted: tuple[bool, ...],
        cotangents: Sequence[Any],
    ) -> list[Any]:
        if self.reads_results:
            return self._pull_back(_Tensors(), operands, results, is_wanted, cotangents)
        key = *is_wanted, *[each is None for each in cotangents]
        if (plan := self._backward_plans.get(key)) is None:
            plan = _Plan()
            slots = [each if type(each) is Zeros else plan.slot_like(each) for each in operands]
            seeds = [None if each is None else plan.slot_like(each) for each in cotangents]
            plan.results = self._pull_back(plan, slots, (), is_wanted, seeds)
            self._backward_plans[key] = plan
        return plan.run(
            [x for x in (*operands, *cotangents) if x is not None and type(x) is not Zeros]
        )

    def _pull_back(
        self,
        primitives: Any,
        operands: Sequence[Any],
        results: Sequence[Any],
        is_wanted: Sequence[bool],
        cotangents: Sequence[Any],
    ) -> list[Any]:
        launch = self._launch
        wanted = list(itertools.compress(launch.operands, is_wanted))
        seeds = _nonzero(launch.results, cotangents)
        found = derivatives.pull_back(primitives, launch, operands, results, wanted, seeds)
        return [found.get(index) for index in launch.operands]


_made_once = functools.lru_cache(maxsize=4096)(LaunchOperation)


def watch_shared_arrays(programs: Sequence[Program]) -> Loan | None:
    """While it lasts, a write to an array that a resource shares counts as a build of that."""
    if reach_shared_arrays(programs):
        return Loan([], _nothing_is_pending, of_resources=True)
    return None


def _nothing_is_pending() -> None:
    """An operation that uses a resource has finished by the time that it returns."""


def _nonzero(indices: Sequence[int], tangents: Sequence[Any]) -> dict[int, Any]:
    return {k: each for k, each in zip(indices, tangents, strict=True) if each is not None}


class _Tensors:
    """The `derivatives.Primitives` that do the work."""

    bind: Any = staticmethod(bind_launch)
    without_tangent: Any = staticmethod(detached)
    where: Any = staticmethod(torch.where)
    keeping: Any = contextlib.nullcontext


class _Slot(NamedTuple):
    position: int
    shape: Shape
    is_detached: bool = False


class _Plan:
    """Primitives that only note what a rule launches. Doing that again is faster than the rule."""

    def __init__(self) -> None:
        self.results: list[_Slot | None] = []
        self._steps: list[tuple[Operation, Sequence[_Slot]]] = []
        self._positions = itertools.count()

    def slot_like(self, value: Any) -> _Slot:
        return _Slot(next(self._positions), tuple(value.shape))

    def bind(self, launch: PureLaunch, operands: Sequence[_Slot]) -> list[_Slot]:
        self._steps.append((operation := operation_for(launch, operands), operands))
        return list(map(self.slot_like, operation.result_types))

    def without_tangent(self, value: _Slot) -> _Slot:
        return value._replace(is_detached=True)

    def run(self, values: list[Any]) -> list[Any]:
        """There is a value for each slot that was asked for."""
        for operation, slots in self._steps:
            operands = [
                detached(values[k]) if is_detached else values[k] for k, _, is_detached in slots
            ]
            values += bind(operation, operands)
        return [None if each is None else values[each.position] for each in self.results]
