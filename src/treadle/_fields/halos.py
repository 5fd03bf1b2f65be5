"""Gives a field the cells beyond its edges."""

from collections.abc import Mapping
from typing import Any

from treadle._fields import layout
from treadle._fields.domains import Dimension, UnitRange, integer
from treadle._fields.field import Field, operand

# With the names that `numpy.pad` has for them.
_MODES = {"periodic": "wrap", "edge": "edge", "mirror": "reflect", "symmetric": "symmetric"}


def with_halo(
    field: Field,
    widths: int | Mapping[Dimension, int | tuple[int, int]],
    /,
    mode: str = "periodic",
    value: Any = None,
) -> Field:
    """The field on a wider domain. Its own cells keep their coordinates.

    Args:
        widths: For each dimension, the number of cells on both sides, or before and after. One
            number is for all of the field's dimensions.
        mode: For cells `a b c`, with two more on each side:

            "periodic"    b c | a b c | a b
            "edge"        a a | a b c | c c
            "mirror"      c b | a b c | b a
            "symmetric"   b a | a b c | c b
            "constant"    `value`, which is zero by default
    """
    field = operand(field)
    if mode not in (*_MODES, "constant"):
        raise ValueError(f"`mode` is one of {[*_MODES, 'constant']}, not {mode!r}.")
    if value is not None and mode != "constant":
        raise ValueError(f"A `value` goes with the mode 'constant', not {mode!r}.")
    if not isinstance(widths, Mapping):
        widths = dict.fromkeys(field.domain.dims, widths)
    wider, margins = field.domain, [(0, 0)] * field.domain.ndim
    for dim, width in widths.items():
        (dim, extent), (before, after) = field.domain[dim], _sides(dim, width)
        if not extent.is_finite() or not (before or after):
            continue
        if not extent:
            raise ValueError(f"{dim} is empty in {field.domain}, so it has no edge for a halo.")
        wider = wider._replacing(dim, (dim, UnitRange(extent.start - before, extent.stop + after)))
        margins[field.domain.dim_index(dim)] = before, after

    def padded(array: Any, mode: str) -> Any:
        return layout.namespace(array).pad(
            array, [*margins, *[(0, 0)] * (array.ndim - len(margins))], mode
        )

    if not margins:
        return field
    present = {key: padded(x, _MODES.get(mode, "edge")) for key, x in field._masks().items()}
    if mode in _MODES:
        return field._like(wider, padded(field._labelled(), _MODES[mode]), present)
    xp = layout.namespace(field.ndarray)
    blank = field._like(wider, xp.asarray(0, field.dtype), present)
    filled = blank if value is None else blank.at[...].set(value)
    return filled.at[field.domain].set(field)


def _sides(dim: Dimension, width: Any) -> tuple[int, int]:
    sides = list(map(integer, width if isinstance(width, tuple | list) else (width, width)))
    if len(sides) != 2 or min(sides) < 0:
        raise ValueError(f"The halo of {dim} is a count, or one for each side, not {width!r}.")
    return sides[0], sides[1]
