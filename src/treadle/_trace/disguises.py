"""Sees through floats that steps handle as integers, by way of `.view()`.

A copy or a fill of them is one of floats. Any other way from floats through integers back to floats
would lose a derivative, and is refused.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from treadle._arrays import gradient_owners
from treadle._ir.arithmetic import BITCAST
from treadle._trace.addresses import view_of
from treadle._trace.cotangents import Cotangents, has_floats
from treadle._trace.nodes import Buffer, Copy, Fill, HostCall, Launch, Step, View, reads, writes
from treadle._types import scalar_from_numpy
from treadle._types.brain_float import kind_of


class Disguises:
    def __init__(self, steps: Sequence[Step]) -> None:
        views = dict.fromkeys(view for step in steps for view in (*reads(step), *writes(step)))
        floats = defaultdict(list)
        for view in views:
            if has_floats(view.dtype):
                floats[view.buffer].append(view)
        # For each view of integers that lies on floats, those floats or some that it overlaps.
        self._floats: dict[View, View] = {}
        for view in views:
            if not has_floats(view.dtype) and (found := _floats_of(view, floats[view.buffer])):
                self._floats[view] = found

    def _is_exact(self, view: View) -> bool:
        return view in self._floats and self._floats[view].place == view.place

    def as_floats(self, step: Step) -> Step:
        if type(step) is Fill and self._is_exact(step.target):
            return Fill(self._floats[step.target], step.values)
        if type(step) is Copy and self._is_exact(step.target):
            target, source = self._floats[step.target], step.source
            is_alike = self._is_exact(source) and self._floats[source].dtype == target.dtype
            return Copy(target, self._floats[source] if is_alike else source)
        return step

    def refuse_lost_derivatives(self, steps: Sequence[Step], cotangents: Cotangents) -> None:
        """For steps from `as_floats`, once it is known which views matter."""
        varying: set[Buffer] = set()  # These may hold floats that depend on an array with a `grad`,
        in_bits: set[Buffer] = set()  # and these may hold such floats as integers.

        def varies(view: View) -> bool:
            floats = self._floats.get(view, view)
            return has_floats(floats.dtype) and bool(
                cotangents.visible(floats) or view.buffer in varying
            )

        if not self._floats:
            return
        for step in steps:
            integers = [view for view in reads(step) if not has_floats(view.dtype)]
            has_bits = any(view.buffer in in_bits or varies(view) for view in integers)
            is_varying = any(map(varies, reads(step)))
            may_cast = type(step) is Launch and BITCAST in step.program.function.ops
            for view in writes(step):
                if view in self._floats:
                    is_lost = has_bits or varies(view) or (is_varying and may_cast)
                else:
                    is_lost = has_bits and has_floats(view.dtype) and type(step) is Copy
                if is_lost and cotangents.matters(self._floats.get(view, view)):
                    raise NotImplementedError(
                        f"{_subject(step)} writes floats as integers, through `.view()`, which "
                        "has no derivative; write them as floats, or do it outside the tape"
                    )
                if has_floats(view.dtype) and is_varying:
                    varying.add(view.buffer)
                elif has_bits and not has_floats(view.dtype):
                    in_bits.add(view.buffer)


def _floats_of(view: View, neighbours: Sequence[View]) -> View | None:
    near = next((each for each in neighbours if each.overlaps(view)), None)
    if (given := view.array) is None or view.memory is None:
        return near
    if near is None and (owner := gradient_owners.floats_under(view.memory)) is not None:
        near = dataclasses.replace(view_of(owner._memory), array=owner)
    if near is None or kind_of(dtype := near.dtype) != "f" or kind_of(view.dtype) == "V":
        return near
    if dtype.itemsize != view.dtype.itemsize:
        return near
    retyped = given._view(lambda memory: memory.view(dtype), scalar_from_numpy(dtype))
    return dataclasses.replace(view, dtype=dtype, memory=view.memory.view(dtype), array=retyped)


def _subject(step: Step) -> str:
    if type(step) is Launch:
        return f"kernel `{step.program.name}`"
    return step.name if type(step) is HostCall else "a copy or a fill"
