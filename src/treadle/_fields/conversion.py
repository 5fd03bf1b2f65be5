"""Fields to and from xarray."""

import dataclasses
import importlib
from typing import Any

import numpy as np

from treadle._fields.construction import as_field
from treadle._fields.domains import Dimension, DimensionKind, Domain, Ticks, UnitRange
from treadle._fields.field import Field, operand

_COMPONENTS = ("component_0", "component_1")
# The attribute of a coordinate that holds its dimension's kind.
_KIND = "dimension_kind"


def to_xarray(field: Field) -> Any:
    """A `DataArray` with the field's coordinates, in which missing neighbours are NaN."""
    xarray, field = _xarray(), operand(field)
    coordinates = {
        dim.value: (dim.value, np.arange(size) + extent.start, {_KIND: dim.kind.value})
        for (dim, extent), size in zip(field.domain, field.shape, strict=True)
    }
    names = (*coordinates, *_COMPONENTS[: len(field._components)])
    return xarray.DataArray(field.filled(np.nan).asnumpy(), coordinates, names)


def from_xarray(data: Any, *dims: Dimension) -> Field:
    """A field of a `DataArray`. Its axes take the `dims` of their names, or new dimensions.

    Integer coordinates become the range. An axis with others, or none, counts from 0. It
    remembers those others, and refuses to meet a field in which they differ.
    """
    if not isinstance(data, _xarray().DataArray):
        raise TypeError(f"Expected an xarray.DataArray, not {type(data).__name__}.")
    known = {dim.value: dim for dim in dims}
    if unknown := known.keys() - set(data.dims):
        raise ValueError(f"The array has the axes {data.dims}, and no {min(unknown)!r}.")
    data = data.transpose(..., *(name for name in _COMPONENTS if name in data.dims))
    axes = []
    for name in (name for name in data.dims if name not in _COMPONENTS):
        kind = data[name].attrs.get(_KIND, DimensionKind.HORIZONTAL)
        dim, coordinates = known.get(name) or Dimension(name, kind), data[name].values
        ticks = None if coordinates.dtype.kind in "iu" else Ticks(data.get_index(name))
        axes.append((dataclasses.replace(dim, _ticks=ticks), _range(name, coordinates)))
    return as_field(Domain(*axes), data.data)


def _range(name: str, coordinates: Any) -> UnitRange:
    if coordinates.dtype.kind not in "iu" or not len(coordinates):
        return UnitRange(0, len(coordinates))
    if (np.diff(coordinates) != 1).any():
        raise ValueError(
            f"The coordinates of {name!r} do not rise in steps of 1, as a field's do. To count "
            f"from 0, pass `data.drop_vars({name!r})`."
        )
    return UnitRange(int(coordinates[0]), int(coordinates[-1]) + 1)


def _xarray() -> Any:
    try:
        return importlib.import_module("xarray")
    except ImportError as error:
        raise ImportError("This needs xarray: pip install xarray") from error
