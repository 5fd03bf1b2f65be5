"""Reverse mode: from a trace, the steps that take its cotangents from its end to its start.

    launch `square` over [8] (&@0)              save %3 <- @0
    rewind @0 <- @2                      ->     copy @0 <- @2
                                                launch `the transpose…` over [8] (@0, &@1)
                                                restore @0 <- %3

The trace has no branches or loops, and a `Rewind` after each write to what a derivative reads. The
result undoes those writes as it goes, and leaves every array with the values that it found.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from treadle import _logs, _settings
from treadle._arrays import array, elementwise
from treadle._arrays.memory import Memory
from treadle._pipeline.footprint import footprint
from treadle._trace.adjoints import Adjoint, temporary
from treadle._trace.building import float_fields, for_each_number
from treadle._trace.cotangents import Cotangents
from treadle._trace.disguises import Disguises
from treadle._trace.held_floats import HeldFloats
from treadle._trace.nodes import (
    Buffer,
    Copy,
    Derivative,
    Fill,
    HostCall,
    Launch,
    Restore,
    Rewind,
    Save,
    Step,
    View,
    reads,
    writes,
)
from treadle._trace.verifier import inspected

# Adds the steps that undo one step's effect on the cotangents.
_Transpose = Callable[[list[Step], Cotangents], object]


def reverse(
    steps: Sequence[Step],
    cotangents: Cotangents,
    everything_matters: bool = False,
    unbound: Collection[Buffer] = (),
) -> list[Step]:
    """It finds every derivative, so whatever is refused is refused before a gradient changes.

    `unbound` has the buffers without addresses that will exist when the result runs.
    """
    disguises = Disguises(working := [step for step in steps if type(step) is not Rewind])
    seen = {step: disguises.as_floats(step) for step in working}
    held = HeldFloats([*seen.values(), *[step for step in steps if type(step) is Rewind]])
    cotangents.make_matter(held.written)
    mattering = []
    for original, step in reversed(seen.items()):
        if everything_matters or _matters(step, cotangents):
            cotangents.make_matter(reads(step))
            mattering.append(original)
    disguises.refuse_lost_derivatives(list(seen.values()), cotangents)
    transposes: dict[Step, _Transpose] = {}
    for original in reversed(mattering):
        step = seen[original]
        step = held.simplified(step, cotangents) if type(step) is Launch else step
        if transpose := _transpose_of(step, cotangents):
            transposes[original] = transpose

    backward, finals, retained = list[Step](), dict[object, Copy](), list[Step]()
    for step in reversed(steps):
        if not transposes:
            break
        if type(step) is Rewind:
            if (place := step.target.place) not in finals:
                finals[place] = Save(temporary(step.target, backward), step.target)
                backward.append(finals[place])
            backward.append(Copy(step.target, step.earlier))
        elif transpose := transposes.pop(step, None):
            retained += _retaining(seen[step], transpose, backward, cotangents)
    # Last first: where two overlap, the later one was taken after changes had begun.
    backward += [Restore(save.source, save.target) for save in reversed(finals.values())]
    return inspected("reverse", backward + retained, unbound)


def _matters(step: Step, cotangents: Cotangents) -> bool:
    if type(step) is Launch:
        if 0 in step.extents:
            return False
        if footprint(step.program).follows_addresses:
            return True
    elif type(step) is HostCall and step.pullback and not step.targets:
        return True
    return any(map(cotangents.matters, writes(step)))


def _transpose_of(step: Step, cotangents: Cotangents) -> _Transpose | None:
    """It also marks what the step makes active."""
    if type(step) is Launch:
        return _transpose_of_launch(step, cotangents)
    if type(step) is HostCall and step.pullback and not step.targets:
        return lambda steps, _: steps.append(HostCall(step.name, (), (), step.pullback))
    sources = [view if cotangents.is_active(view) else None for view in reads(step)]
    targets = [view for view in writes(step) if any(sources) or cotangents.is_active(view)]
    if type(step) is HostCall and any(sources) and step.pullback is None:
        raise NotImplementedError(
            f"{step.name} has no derivative, but the tape needs one; run it on a "
            "clone(…, requires_grad=False), or give it a rule with Tape.record_func"
        )
    if not targets:
        return None
    cotangents.activate(targets)
    if type(step) is HostCall and step.pullback:
        return functools.partial(_pull_back, step, sources)
    if type(step) is Copy and sources[0]:
        return functools.partial(_move_back, step)
    return lambda steps, _: steps.extend([_clear(cotangents.of(x, steps)) for x in targets])


def _transpose_of_launch(launch: Launch, cotangents: Cotangents) -> _Transpose | None:
    program = launch.program
    active = {k for k, view in launch.views.items() if cotangents.is_active(view)}
    if not active and not footprint(program).follows_addresses:
        return None
    if launch.derivative is Derivative.DISABLED:
        _logs.warn(
            f"kernel `{program.name}` has enable_backward=False, so the tape skips it, and the "
            "gradients may be incorrect",
            stacklevel=5,
        )
        return None
    adjoint = Adjoint(launch, active)
    cotangents.activate(adjoint.shadowed)
    return adjoint.add_to


def _clear(view: View) -> Fill:
    return Fill(view, np.zeros((), view.dtype))


def _move_back(copy: Copy, steps: list[Step], cotangents: Cotangents) -> None:
    terms, sums = cotangents.of(copy.target, steps), cotangents.of(copy.source, steps)
    last: list[Step] = [_clear(terms)]
    if terms.overlaps(sums) or terms.buffer.device is not sums.buffer.device or terms.repeats_cells:
        taken = temporary(sums, steps)
        steps += Copy(taken, terms), last.pop()
        terms = taken
    for pair in zip(float_fields(sums), float_fields(terms), strict=True):
        steps += for_each_number(elementwise.add_terms, _settings.in_force, *pair)
    steps += last


def _pull_back(
    call: HostCall, active: Sequence[View | None], steps: list[Step], cotangents: Cotangents
) -> None:
    views = [*active, *call.targets]

    def function(*memories: Memory) -> None:
        remaining, arrays = iter(memories), list[Any]()
        for view in views:
            is_given = view is not None and view.array is not None
            arrays.append(array._over(next(remaining), view.array.dtype) if is_given else None)  # type: ignore[union-attr]
        assert call.pullback
        call.pullback(*arrays)

    given = [cotangents.of(view, steps) for view in views if view]
    steps.append(HostCall(f"the transpose of {call.name}", (), given, function))


def _retaining(
    step: Step, transpose: _Transpose, steps: list[Step], cotangents: Cotangents
) -> list[Step]:
    """Adds the transpose. Gives the steps that put back, at the very end, the gradients that it
    zeroes but that should be kept. Any sooner, and the steps before would pass them on again."""
    kept = [x for x in writes(step) if x.array is not None and x.array.retain_grad]
    if not kept:
        transpose(steps, cotangents)
        return []
    fields = [
        field for x in kept if (grad := cotangents.visible(x)) for field in float_fields(grad)
    ]
    pairs, settings = [(field, temporary(field, steps)) for field in fields], _settings.in_force
    steps += [Copy(before, field) for field, before in pairs]
    transpose(steps, cotangents)
    last: list[Step] = []
    for field, before in pairs:
        steps += for_each_number(elementwise.clear_unless_zero, settings, before, field)
        last += for_each_number(elementwise.copy_where_zero, settings, field, before)
    return last
