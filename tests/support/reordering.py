"""Runs a reordered launch in the interpreter, as the native runner would run its machine code."""

import numpy as np

from support.oracle import interpreted_arguments
from treadle import _settings
from treadle._ir import interpreter
from treadle._pipeline import STRIDED, Variant
from treadle._pipeline.executable import code_options
from treadle._pipeline.stages import scheduled


def schedule_of(kernel, extents, args, forced="reordered"):
    """For arguments that the compiler takes not to overlap."""
    pairs = zip(kernel._program().parameters, args, strict=True)
    layouts = tuple(
        STRIDED
        if isinstance(x, np.ndarray) and x.strides[type.ndim - 1] != type.dtype._size_
        else 0
        for (_, type), x in pairs
    )
    options = code_options(_settings.in_force)._replace(forced=forced, lanes=None)
    return scheduled(kernel._program(), Variant(len(extents), False, layouts, ()), options)


def planned(schedule, extents, values, workers=2):
    """The planner's results."""
    machine = interpreter.Machine("the planner", lambda origin: False)
    machine.extents = extents
    return machine.run(schedule.reordering.planner.body, [*values, workers], {})


def interpret_reordered(kernel, extents, args):
    """Says how it ran."""
    schedule, values = schedule_of(kernel, extents, args), interpreted_arguments(kernel, args)
    applies, size, _, *rest = planned(schedule, extents, values) if schedule.reordering else [0] * 3
    if not applies:
        interpreter.launch(schedule.direct.kernel, extents, values)
        return "declined" if schedule.reordering else "left as it is"
    scratch = np.full(size, 0xFF, np.uint8)
    values += [scratch.ctypes.data, 0, *rest[len(rest) - schedule.reordering.facts :]]
    for step in schedule.reordered:
        own, rest = rest[: len(step.axes)], rest[len(step.axes) :]
        interpreter.launch(step.kernel, own, values[: len(step.kernel.body.params)])
    first, *others = schedule.reordered
    kinds = sorted({type(step.job).__name__ for step in others})
    return ", ".join(["turned", *kinds] if first.axes != schedule.direct.axes else kinds)
