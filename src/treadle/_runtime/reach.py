"""Which of a launch's arguments the arrays that it reaches by address do overlap.

A program assumes that they may overlap any, which can put its atomics in thread order. An address
is taken to stay within the allocation that it starts in.
"""

from collections.abc import Sequence
from typing import Any

from treadle._arrays import array, holdings
from treadle._arrays.memory import Memory, bounds
from treadle._devices.devices import Device
from treadle._pipeline import Program
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import INDIRECT
from treadle._runtime import sharing
from treadle._runtime.arguments import convert_argument
from treadle._types import ArrayType
from treadle._types.conversion import COMPLAINTS


@memoised
def overlap_candidates(program: Program, for_races: bool) -> frozenset[int]:
    """The parameters whose overlapping such an array would change the code."""
    if program.indirection is None or program.indirection.anywhere:
        return frozenset()
    return frozenset(k for first, k in program.pairs_that_matter(for_races) if first == INDIRECT)


def overlapped(
    program: Program, arguments: Sequence[Any], candidates: frozenset[int], device: Device
) -> frozenset[int]:
    """Those of the `candidates` that such an array may overlap."""
    assert program.indirection
    pointers, holders, _, wraps_holders, in_resources = program.indirection
    memories: dict[int, Memory] = {}
    addresses: list[int] = []
    # Only an address makes the other arguments matter.
    for k in pointers | holders | (program.accessed if pointers else candidates & program.accessed):
        type, value = program.parameters[k].type, arguments[k]
        try:
            if not isinstance(type, ArrayType):
                converted: Any = convert_argument(value, type, False, device)
                addresses += map(int, converted) if type._shape_ else [int(converted)]
            elif value is not None:
                own: Any = (
                    value
                    if isinstance(value, array)
                    else convert_argument(value, type, False, device)
                )
                memories[k] = own._memory
        except COMPLAINTS:
            return candidates  # The launch says what is wrong.
    allocations = {k: bounds(holdings.allocation_of(x)) for k, x in memories.items()}
    followed = [
        k
        for k, (start, end) in allocations.items()
        if k in pointers or any(start <= address <= end for address in addresses)
    ]
    holding = [memories[k] for k in {*holders, *followed} if k in memories]
    if addresses and wraps_holders:
        return candidates  # Structs at an address may hold anything.
    found = set()
    for k in candidates & memories.keys():
        low, high = bounds(memories[k])
        is_followed = any(allocations[j][0] < high and low < allocations[j][1] for j in followed)
        is_shared = in_resources and sharing.meets(low, high)
        if is_followed or is_shared or holdings.holds_any_of(holding, low, high):
            found.add(k)
    return frozenset(found)
