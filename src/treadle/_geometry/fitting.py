"""Works up a tree from its leaves, in a fixed number of launches and with no atomics.

The sorted items are cut into blocks of 64, those into blocks of 64 blocks, and so on. Each block is
a *task* for one thread, and those of a size make a *tier*, which is one launch. A node belongs to
the smallest block that holds its run. The build lists each task's nodes with children first, so
that a refit has no branch to mispredict, and goes through the slots only once.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

from collections.abc import Mapping, Sequence
from typing import Any

from treadle._frontend import builtin
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._library.arrays import zeros
from treadle._library.meshes.layout import (
    END,
    INFINITY,
    LINK,
    Integers,
    Slots,
    box_in,
    greater,
    lesser,
)
from treadle._library.primitives import cast, min, prefetch, tid
from treadle._types import int32, uint32
from treadle._types.named import vec3

_BLOCK_BITS = 6


def tiers(count: int) -> list[int]:
    """How many tasks each tier has."""
    shifts = range(_BLOCK_BITS, max(count - 1, 1).bit_length() + _BLOCK_BITS, _BLOCK_BITS)
    return [((count - 1) >> shift) + 1 for shift in shifts]


@builtin
def task_of(first: Any, last: Any, count: Any) -> Any:
    before, shift = int32(0), int32(_BLOCK_BITS)
    while first >> shift != last >> shift:
        before, shift = before + ((count - 1) >> shift) + 1, shift + _BLOCK_BITS
    return before + (first >> shift)


@builtin
def for_leaves(slots: Any, count: Any, task: Any, by_item: Any, visit: Any, data: Any) -> None:
    """Calls `visit(slots, number, item, data)` for each leaf in a task of the first tier.

    That will read the array `by_item` in no order, so all its elements are asked for first.
    """
    numbers, items = zeros(1 << _BLOCK_BITS, uint32), zeros(1 << _BLOCK_BITS, int32)
    start = task << _BLOCK_BITS
    length = min(count - start, 1 << _BLOCK_BITS)
    for k in range(length):
        number = 2 * uint32(start + k) + 1
        number += uint32(slots[number][END] != start + k)
        numbers[k], items[k] = number, prefetch(by_item, ~slots[number][LINK])
    for k in range(length):
        visit(slots, numbers[k], items[k], data)


@builtin
def for_nodes(slots: Any, nodes: Any, starts: Any, task: Any, visit: Any, data: Any) -> None:
    """Calls `visit(slots, number, left child's number, data)` for each of a task's other nodes."""
    for k in range(starts[task], starts[task + 1]):
        number = uint32(nodes[uint32(k)])
        visit(slots, number, uint32(slots[number][LINK]), data)


@builtin
def set_box(slots: Any, number: Any, low: Any, high: Any) -> None:
    for k in range(3):
        slots[number][k], slots[number][k + 4] = cast(low[k], int32), cast(high[k], int32)


@builtin
def set_box_if(is_valid: Any, slots: Any, number: Any, low: Any, high: Any) -> None:
    """Otherwise it sets a box that nothing touches, and that adds nothing to another."""
    if is_valid:
        set_box(slots, number, low, high)
    else:
        set_box(slots, number, vec3(INFINITY), vec3(-INFINITY))


@builtin
def join_boxes(slots: Any, number: Any, left: Any, data: Any) -> None:
    (low, high), (other_low, other_high) = box_in(slots[left]), box_in(slots[left + 1])
    for k in range(3):
        low[k], high[k] = lesser(low[k], other_low[k]), greater(high[k], other_high[k])
    set_box(slots, number, low, high)


@kernel
def join_tier(slots: Slots, nodes: Integers, starts: Integers, first_task: int32):
    for_nodes(slots, nodes, starts, first_task + tid(), join_boxes, 0)


def run(
    tree: Mapping[str, Any],
    count: int,
    first: tuple[Kernel, Sequence[Any]],
    others: tuple[Kernel, Sequence[Any]] = (join_tier, ()),
) -> None:
    """Each kernel takes the slots, nodes and starts; then `count` for the first tier, or its first
    task for any other; and then the arguments that come with it."""
    shared, done = [tree["slots"], tree["nodes"], tree["starts"]], 0
    for tasks in tiers(count):
        function, arguments = others if done else first
        launch_beside(function, tasks, [*shared, done or count, *arguments])
        done += tasks
