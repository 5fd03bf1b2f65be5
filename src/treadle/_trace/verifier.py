"""Checks that a trace is well formed. `TREADLE_VERIFY=1` runs it after each stage."""

import functools
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from treadle._diagnostics import InternalError
from treadle._pipeline.inspection import dump
from treadle._trace.nodes import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    Fill,
    Launch,
    Loop,
    Step,
    View,
    blocks_of,
    reads,
    writes,
)
from treadle._trace.printer import to_text
from treadle._types import ArrayType


def inspected(stage: str, steps: list[Step], arguments: Collection[Buffer] = ()) -> list[Step]:
    dump(stage, functools.partial(to_text, steps), asked_as="trace")
    if os.environ.get("TREADLE_VERIFY"):
        verify(steps, arguments, stage)
    return steps


def verify(steps: Sequence[Step], arguments: Collection[Buffer], stage: str) -> None:
    """`arguments` are the buffers that are neither bound nor allocated."""
    for step, problem in _problems(steps, set(arguments)):
        raise InternalError(f"after {stage}, {problem}: {to_text([step]).splitlines()[0]}")


def _problems(steps: Sequence[Step], alive: set[Buffer]) -> Iterator[tuple[Step, str]]:
    for step in steps:
        if type(step) is Allocate:
            alive.add(step.buffer)
        for view in (view for view in (*reads(step), *writes(step)) if view.size):
            low, high = view.span
            if view.buffer.address is None and view.buffer not in alive:
                yield step, "a buffer is used outside its life"
            if low < 0 or high > view.buffer.size:
                yield step, "a view leaves its buffer"
        if not _is_well_typed(step):
            yield step, "a step has operands of the wrong types"
        for block in blocks_of(step):
            yield from _problems(block, set(alive))


def _is_well_typed(step: Step) -> bool:
    if isinstance(step, Copy):
        target, source = step.target, step.source
        return target.shape == source.shape and target.dtype.itemsize == source.dtype.itemsize
    if isinstance(step, Fill):
        return step.values.itemsize == step.target.dtype.itemsize
    if isinstance(step, Branch | Loop):
        return step.condition.size == 1 and step.condition.dtype.kind in "iub"
    if isinstance(step, Launch):
        parameters = step.program.parameters
        pairs = zip(parameters, step.arguments, strict=False)
        return len(parameters) == len(step.arguments) and all(_fits(x, p.type) for p, x in pairs)
    return True


def _fits(argument: object, type: Any) -> bool:
    if not isinstance(argument, View):
        return argument is None or not isinstance(type, ArrayType)
    element, ndim = (type.dtype, type.ndim) if isinstance(type, ArrayType) else (type, 0)
    return bool(argument.dtype == element._numpy_ and argument.shape[ndim:] == element._shape_)
