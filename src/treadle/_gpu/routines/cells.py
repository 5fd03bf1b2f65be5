"""Numbers the cells of several arrays straight through, each given as a start and a count."""

from typing import Any

from treadle._frontend import builtin
from treadle._types import int64, uint64


@builtin
def position_of(address: int64, stretches: Any, size: Any) -> int64:
    """Where arrays overlap, the last that holds the cell decides."""
    position, before = int64(0), int64(0)
    for k, (start, cells) in enumerate(stretches):
        within = uint64(address - start) // size
        if k == 0 or within < uint64(cells):
            position = before + int64(within)
        before += cells
    return position


@builtin
def address_of(position: int64, stretches: Any, size: Any) -> int64:
    address = int64(0)
    for start, cells in stretches:
        if 0 <= position < cells:
            address = start + position * size
        position -= cells
    return address
