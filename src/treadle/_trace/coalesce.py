"""Gives a copy's target the buffer of its source, where nothing could tell the difference.

    %2 = allocate float32[8]
    copy %2 <- %1                  ->    launch `square` over [8] (&%1)
    launch `square` over [8] (&%2)

That is so if the source is never used again, or if neither is ever written again.
"""

from collections.abc import Collection, Sequence

from treadle._trace.nodes import (
    Allocate,
    Buffer,
    Copy,
    Step,
    View,
    buffers_in,
    with_views,
    written_in,
)


def coalesced(
    steps: Sequence[Step], arguments: Collection[Buffer], results: Sequence[Buffer]
) -> tuple[list[Step], list[Buffer]]:
    """No buffer may be bound. An argument may come to be written, or to be one of the results."""
    first_use, last_use, last_write = dict[Buffer, int](), dict[Buffer, int](), dict[Buffer, int]()
    for position, step in enumerate(steps):
        for buffer in buffers_in(step):
            first_use.setdefault(buffer, position)
            last_use[buffer] = position
        last_write.update(dict.fromkeys(written_in([step]), position))
    last_use.update(dict.fromkeys(results, end := len(steps)))
    given, names, dropped = set(arguments), dict[Buffer, Buffer](), set[Step]()
    for position, step in enumerate(steps):
        if type(step) is not Copy or not (step.target.is_whole and step.source.is_whole):
            continue
        target, source = step.target.buffer, names.get(step.source.buffer, step.source.buffer)
        if target is source or target in given or first_use[target] < position:
            continue
        if last_use[target] == end and (last_use[source] == end or _differ(target, source)):
            continue
        is_still = last_write.get(source, -1) < position == last_write[target]
        if is_still or last_use[source] == position:
            names[target] = source
            dropped.add(step)
            last_use[source] = max(last_use[source], last_use[target])
            if not is_still:
                last_write[source] = last_write[target]

    def renamed(view: View) -> View:
        return view.moved(names[view.buffer]) if view.buffer in names else view

    kept = [
        x for x in steps if x not in dropped and not (type(x) is Allocate and x.buffer in names)
    ]
    return with_views(kept, renamed) if names else kept, [names.get(x, x) for x in results]


def _differ(a: Buffer, b: Buffer) -> bool:
    return (a.shape, a.dtype) != (b.shape, b.dtype)
