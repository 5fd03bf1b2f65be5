"""Neighbour tables, and gathering through them."""

from typing import Any, Self

import numpy as np

from treadle._fields import layout, masks
from treadle._fields.domains import Dimension, DimensionKind, Domain, UnitRange
from treadle._fields.field import Field
from treadle._fields.lazy import Lazy
from treadle._fields.masks import Masks


class Connectivity(Field):
    """A field whose entries are coordinates along `codomain`. See `as_connectivity`."""

    codomain: Dimension
    skip_value: int | None
    _static = (*Field._static, "codomain", "skip_value")

    def _facts(self) -> list[str]:
        return [f"codomain={self.codomain}", f"skip_value={self.skip_value}"]

    def _like(self, domain: Domain, array: Any, present: Masks) -> Self:
        """A table has no mask: its skip value says the same."""
        if present and self.skip_value is None:
            raise ValueError(
                f"The table on {self.domain} would get missing entries, so it needs a `skip_value`."
            )
        return super()._like(domain, masks.filled(array, present, (), self.skip_value), {})

    def _gather(self, source: Field) -> Field:
        self._labelled()
        own, dim = source.domain, self.codomain
        if dim not in own.dims:
            raise ValueError(f"The table points along {dim!r}, which a field on {own} lacks.")
        shared = [other for other in self.domain.dims if other in own.dims and other != dim]
        if local := [other for other in shared if other.kind is DimensionKind.LOCAL]:
            raise ValueError(
                f"The field on {own} already has the table's {local[0]}. Reduce over it first, or "
                "give the second table a local dimension of another name."
            )
        result = own._replacing(dim, *(axis for axis in self.domain if axis.dim not in shared))
        result = layout.intersection([result, Domain(*(self.domain[other] for other in shared))])
        table = self._on(Domain(*(axis for axis in result if axis.dim in self.domain.dims)))
        positions, found = table._positions(own[dim].unit_range)
        index: tuple[Any, ...] = (*[slice(None)] * own.dim_index(dim), positions)
        if shared:
            index = tuple(
                layout.aligned(positions, table.domain, result)
                if other == dim
                else _positions_along(
                    other, own, result, layout.namespace(source.ndarray, positions)
                )
                for other in own.dims
            )
        are_checked = layout.is_concrete(table.ndarray)
        present = {key: _take(mask, index, are_checked) for key, mask in source._masks().items()}
        if found is not None:
            local = [other for other in self.domain.dims if other.kind is DimensionKind.LOCAL]
            key = local[-1] if local else None
            found = layout.aligned(found, table.domain, result)
            present = masks.merged([present, dict.fromkeys([*present, key], found)])
        array = masks.filled(
            _take(source._labelled(), index, are_checked), present, source._components, 0
        )
        return source._like(result, array, present)

    def _positions(self, extent: UnitRange) -> tuple[Any, Any]:
        """Where the entries are in an array on `extent`, and which of them are not skipped."""
        xp = layout.namespace(table := self._labelled())
        if layout.is_concrete(table):
            self._check_within(extent)
        found = None
        if self.skip_value is not None:
            found = xp.not_equal(table, table.dtype.type(self.skip_value))
        if not extent.is_finite():
            return xp.zeros_like(table), found
        if extent.start:  # Narrow and unsigned types would wrap.
            wide = xp.asarray(table, int if table.dtype != np.int32 else np.int32)
            table = xp.subtract(wide, extent.start)
        return (table if found is None else xp.where(found, table, 0)), found

    def _check_within(self, extent: UnitRange) -> None:
        table = np.asarray(self.ndarray)
        outside = (table < extent.start) | (table >= extent.stop)
        if self.skip_value is not None:
            outside &= table != self.skip_value
        if outside.any():
            first = tuple(np.argwhere(outside)[0])
            place = ", ".join(
                f"{dim}({own.start + i})" for (dim, own), i in zip(self.domain, first, strict=True)
            )
            raise IndexError(
                f"The table's entry {table[first]} at [{place}] is not within the field's "
                f"{self.codomain}={extent}. If it marks a missing neighbour, pass "
                f"`skip_value={table[first]}` to `as_connectivity`."
            )


def _positions_along(dim: Dimension, own: Domain, result: Domain, xp: Any) -> Any:
    axis = own.dim_index(dim)
    positions = (xp if isinstance(xp, Lazy) else np).arange(layout.stored_shape(own)[axis])
    return layout.aligned(positions, Domain(own[dim]), result)


def _take(array: Any, index: tuple[Any, ...], are_checked: bool) -> Any:
    xp = layout.namespace(array, *index)
    if xp is np:
        return array[index]
    if isinstance(xp, Lazy):
        return xp.gathered(array, index)
    # A traced entry cannot raise. Outside the array it gives NaN, and never a wrapped neighbour.
    mode = "promise_in_bounds" if are_checked else "fill"
    return xp.asarray(array).at[index].get(mode=mode, wrap_negative_indices=False)
