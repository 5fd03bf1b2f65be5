"""Cuts a trace into the calls that a GPU gets.

XLA can keep a run of launches, copies and fills in a command buffer, but the host must read the
flag of each branch and loop. So long runs become calls of their own.
"""

import itertools
from collections.abc import Sequence

from treadle._trace.nodes import Branch, Loop, Step

# A command buffer would save less on fewer steps than another call costs.
_SHORTEST_RUN = 8


def reads_flags(steps: Sequence[Step]) -> bool:
    return any(type(step) in (Branch, Loop) for step in steps)


def segments(steps: Sequence[Step]) -> list[list[Step]]:
    """In order. There is at least one."""
    pieces = [list(each) for _, each in itertools.groupby(steps, lambda step: reads_flags([step]))]

    def is_long_run(piece: list[Step]) -> bool:
        return len(piece) >= _SHORTEST_RUN and not reads_flags(piece)

    joined = [list(itertools.chain(*each)) for _, each in itertools.groupby(pieces, is_long_run)]
    return joined or [[]]
