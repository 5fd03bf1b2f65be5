"""Operands cannot overlap, so a launch whose arguments do is given a program that takes fewer."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from treadle._functional.callables.cells import unit_for
from treadle._functional.callables.programs import Window, merged, windowed
from treadle._functional.carriers import BYTE, CarrierOf, float_types
from treadle._pipeline import Program
from treadle._trace.nodes import Buffer, Launch, View
from treadle._types import ArrayType, scalar_from_numpy


def without_overlaps(step: Launch, carrier_of: CarrierOf) -> tuple[Program, list[Any], bool]:
    """An array that is passed twice is taken once, and arrays that otherwise share memory become
    windows on one. It also says whether floats may then travel unseen, and lose their
    derivative."""
    program, arguments, given = step.program, list(step.arguments), step.views
    arrays = {k: x for k, x in given.items() if isinstance(program.parameters[k].type, ArrayType)}
    written = [arrays[k] for k in program.written & arrays.keys()]
    is_opaque = any(len(float_types(view.dtype)) > 1 for view in written)
    firsts: dict[object, int] = {}
    same = {
        k: firsts.setdefault((x.place, program.parameters[k].type), k) for k, x in arrays.items()
    }
    targets = {same[k] for k in program.written & arrays.keys()}
    if pairs := tuple((k, first) for k, first in same.items() if k != first and first in targets):
        program = merged(program, pairs)
        arrays = {k: view for k, view in arrays.items() if k not in dict(pairs)}
    for group in _sharing_groups(program, arrays):
        buffer, parts = arrays[group[0]].buffer, [arrays[k] for k in group]
        unit = unit_for(carrier_of, buffer, *parts)
        unit, size = (BYTE if unit.kind == "b" else unit), unit.itemsize
        low, high = _hull(program, arrays, group)
        windows = []
        for k, view in zip(group, parts, strict=True):
            ndim, start = program.parameters[k].type.ndim, (view.offset - low) // size
            steps = tuple(stride // size for stride in view.strides[:ndim])
            windows.append(Window(k, start, view.shape[:ndim], steps))
        program = windowed(program, ArrayType(scalar_from_numpy(unit), 1), tuple(windows))
        arguments.append(View(buffer, low, ((high - low) // size,), (size,), unit))
        is_opaque |= any(float_types(view.dtype) != float_types(unit) for view in parts)
    return program, arguments, is_opaque


def _hull(program: Program, arrays: dict[int, View], group: Sequence[int]) -> tuple[int, int]:
    """An address that a kernel takes may lead anywhere in its buffer."""
    if program.indirection and program.indirection.pointers.intersection(group):
        return 0, arrays[group[0]].buffer.size
    lows, highs = zip(*[arrays[k].span for k in group], strict=True)
    return min(lows), max(highs)


def _sharing_groups(program: Program, arrays: dict[int, View]) -> list[list[int]]:
    """The parameters that need windows. No two groups' hulls meet."""
    pointers = program.indirection.pointers if program.indirection else frozenset()
    written = program.written & arrays.keys()
    groups = [
        {k}
        for k, x in arrays.items()
        if (k in written and x.repeats_cells) or (k in pointers and not x.is_whole)
    ]
    for j, k in itertools.product(written, arrays):
        if j != k and (
            arrays[j].overlaps(arrays[k])
            or (j in pointers and arrays[j].buffer is arrays[k].buffer)
        ):
            groups.append({j, k})
    joined: list[tuple[Buffer, int, set[int]]] = []
    hull = functools.partial(_hull, program, arrays)
    for group in sorted(groups, key=lambda each: hull(sorted(each))):
        buffer, (low, high) = arrays[min(group)].buffer, hull(sorted(group))
        last = next((k for k in reversed(range(len(joined))) if joined[k][0] is buffer), None)
        if last is not None and low < joined[last][1]:
            joined[last] = buffer, max(high, joined[last][1]), joined[last][2] | group
        else:
            joined.append((buffer, high, group))
    return [sorted(group) for _, _, group in joined]
