"""Gives a stretch of host code a forward derivative of its own."""

import functools
from collections.abc import Callable, Iterable, Sequence

from treadle._arrays import array
from treadle._arrays.contents import check_array
from treadle._arrays.creation import zeros_like
from treadle._devices import recording
from treadle._kernel import Kernel
from treadle._trace.nodes import Custom, Step, rewritten
from treadle._trace.taping import TapeRecorder
from treadle._types import type_name
from treadle._types.brain_float import kind_of

__all__ = ["custom_jvp"]


def custom_jvp(
    work: Callable[[], object],
    rule: Callable[..., object],
    inputs: Iterable[array],
    outputs: Iterable[array],
) -> None:
    """Do `work`, and have `rule` say how its `outputs` change with its `inputs`.

    The rule gets a tangent array for each input, then one of zeros for each output, and fills in
    the latter by work that is linear in the former. It sees other arrays as `work` left them.
    Reverse mode is its transpose. To a derivative, all else that `work` writes is constant.
    """
    for name, function in (("work", work), ("rule", rule)):
        if not callable(function) or isinstance(function, Kernel):
            raise TypeError(f"`{name}` must be a Python function, not {function!r}")
    sources, targets = _of_floats("inputs", inputs), _of_floats("outputs", outputs)
    tape, capture = recording.tape(), recording.capture()
    if tape is None and not recording.is_symbolic():
        work()
        return
    with recording.paused():
        tangents = [zeros_like(each, requires_grad=False) for each in (*sources, *targets)]
    derivative = functools.partial(rule, *tangents)
    if capture and capture.is_symbolic:
        work = functools.partial(capture.custom, work, derivative, sources, targets, tangents)
    if isinstance(tape, TapeRecorder):
        tape.record_custom(work, derivative, sources, targets, tangents)
    else:
        work()


def _of_floats(name: str, given: Iterable[array]) -> list[array]:
    if isinstance(given, array):
        raise TypeError(f"`{name}` must be a list of arrays, not one array")
    arrays = list(given)
    for each in arrays:
        check_array(name, each)
        if kind_of(each._memory.dtype) != "f":
            raise TypeError(f"`{name}` must hold arrays of floats, not of {type_name(each.dtype)}")
    return arrays


def without_rules(steps: Sequence[Step]) -> list[Step]:
    """For a trace that will only be run."""
    return rewritten(steps, lambda step: step.body if type(step) is Custom else [step])
