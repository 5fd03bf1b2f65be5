"""Drops the steps whose effect nothing sees, and the zeroing of what is overwritten at once.

    %1 = zeros float32[8]                  %1 = allocate float32[8]
    %2 = zeros float32[8]            ->    launch `double` over [8] (%0, &%1)
    launch `double` over [8] (%0, &%1)
    copy %2 <- %1

A buffer is *live* where a later step may see its contents.
"""

import dataclasses
from collections.abc import Iterable, Sequence

from treadle._trace.nodes import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    Custom,
    Fill,
    HostCall,
    Launch,
    Loop,
    Step,
    allocated_in,
    buffers_in,
    reads,
    writes,
)


def pruned(
    steps: Sequence[Step], results: Iterable[Buffer], keeps_launches: bool = False
) -> tuple[list[Step], set[Buffer]]:
    """Also gives the buffers that are live at the start."""
    live = set(results)
    return _block(steps, live, set(live), keeps_launches), live


def has_effect(launch: Launch) -> bool:
    """A kernel that writes nothing is there for what it prints or checks."""
    return launch.program.prints or not launch.program.written


def _block(steps: Sequence[Step], live: set[Buffer], used: set[Buffer], keeps: bool) -> list[Step]:
    """Takes `live` from the end of the steps to their start, and adds to `used`."""
    kept: list[Step] = []
    for step in reversed(steps):
        if type(step) is Allocate:
            if step.buffer in used:
                kept.append(Allocate(step.buffer, step.zeroed and step.buffer in live))
            live.discard(step.buffer)
            continue
        if type(step) is Branch:
            otherwise = set(live)
            arms = (
                _block(step.on_true, live, used, keeps),
                _block(step.on_false, otherwise, used, keeps),
            )
            live |= otherwise
            step, is_needed = Branch(step.condition, *arms), any(arms)
        elif type(step) is Loop:
            # Whatever the body mentions may be read by a later trip, unless each trip makes it
            # anew.
            live.add(step.condition.buffer)
            made = allocated_in(step.body)
            inside = live | (buffers_in(step) - made)
            step, is_needed = Loop(step.condition, _block(step.body, inside, used, keeps)), True
            live |= inside
        elif type(step) is Custom:
            if is_needed := any(view.buffer in live for view in step.targets):
                live |= {view.buffer for view in step.tangents}
            rule = _block(step.rule, live, used, keeps=False) if is_needed else []
            body = _block(step.body, live, used, keeps)
            step = dataclasses.replace(step, body=body, rule=rule)
            is_needed = is_needed or any(body)
        else:
            is_needed = any(view.buffer in live for view in writes(step)) or type(step) is HostCall
            is_needed = is_needed or (type(step) is Launch and (keeps or has_effect(step)))
        if is_needed:
            kept.append(step)
            _note_uses(step, live, used)
    return kept[::-1]


def _note_uses(step: Step, live: set[Buffer], used: set[Buffer]) -> None:
    read = [view.buffer for view in reads(step)]
    used.update(read, [view.buffer for view in writes(step)])
    live.update(read)
    if isinstance(step, Copy | Fill) and step.target.is_whole and step.target.buffer not in read:
        live.discard(step.target.buffer)
    elif type(step) is Launch and 0 not in step.extents:
        for position in step.program.filled:
            view, ndim = step.arguments[position], step.program.parameters[position].type.ndim
            if view is not None and view.shape[:ndim] == step.extents[:ndim] and view.is_whole:
                if read.count(view.buffer) == 1:
                    live.discard(view.buffer)
