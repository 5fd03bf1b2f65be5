"""Tiles, as NumPy arrays that names share. An operation reads its operands before it writes."""

import functools
import itertools
import operator

import numpy as np

from fuzz.cases import Skip
from fuzz.plain_python import numbers
from fuzz.plain_python.memory import Array, Place, Watcher, extents_of

_STRANDS = 32


class _Claim(Watcher):
    """A variable that a loop assigns to may hold a copy of its tile, or go on sharing it.

    So at each edge of an iteration it gets a claim of its own. A write through one claim on a
    tile leaves open what the others see.
    """

    def __init__(self, current):
        self.current = current  # The claims on this tile that have missed no write.

    def split(self):
        other = _Claim(self.current)
        if self in self.current:
            self.current.add(other)
        return other

    def loading(self, view):
        if self not in self.current:
            raise Skip("it depends on whether a loop has copied a tile")

    def stored(self, view):
        self.loading(view)
        self.current.intersection_update({self})


class _Part(Place):
    def __init__(self, tile):
        self._tile = tile

    @property
    def value(self):
        return self._tile

    @value.setter
    def value(self, new):
        self._tile.write(new.read())


def _new(elements, inner=0):
    claim = _Claim(set())
    claim.current.add(claim)
    return Tile(np.array(elements, order="C"), inner, claim)


def _operator(combine):
    return lambda *operands: _new(combine(*map(_elements, operands)), operands[0].inner)


def _elements(operand):
    return operand.read() if isinstance(operand, Tile) else operand


class Tile(Array):
    __array_ufunc__ = None
    __add__, __sub__ = _operator(operator.add), _operator(operator.sub)
    __mul__ = __rmul__ = _operator(operator.mul)
    __neg__ = _operator(operator.neg)

    def __matmul__(self, other):
        return _matmul(self, other)

    def place_of(self, part):
        return _Part(self.view(part))

    def read(self):
        self.watcher.loading(self.memory)
        return self.memory.copy()

    def flat(self):
        return self.read().reshape(-1, *self.memory.shape[len(self.extents) :])

    def write(self, elements):
        self.watcher.stored(self.memory)
        self.memory[...] = elements


def maybe_copied(value):
    if isinstance(value, tuple):
        return tuple(map(maybe_copied, value))
    if isinstance(value, Tile):
        return Tile(value.memory, value.inner, value.watcher.split())
    return value


def zeros_like(tile):
    return _new(np.zeros_like(tile.memory), tile.inner)


def _like(tile, elements):
    return _new(np.reshape(elements, (*tile.extents, *np.shape(elements[0]))), np.ndim(elements[0]))


def _full(shape, value):
    return _new(np.broadcast_to(value, (*extents_of(shape), *value.shape)), value.ndim)


def _zeros(shape, dtype):
    return _full(shape, np.zeros(dtype.type.shape, dtype.type.dtype))


def _cells(array, extents, offset):
    """Each index of a tile whose cell lies inside the array, with that cell."""
    for index in np.ndindex(extents):
        at = tuple(map(operator.add, index, extents_of(offset)))
        if all(0 <= k < extent for k, extent in zip(at, array.extents, strict=True)):
            yield index, array.at(at)


def _load(array, shape, offset=0):
    made = _full(shape, np.zeros(array.memory.shape[len(array.extents) :], array.memory.dtype))
    for index, cell in _cells(array, made.extents, offset):
        made.memory[index] = cell.value
    return made


def _store(array, tile, offset=0):
    for index, cell in _cells(array, tile.extents, offset):
        cell.value = tile[index]


def _atomic_add(array, tile, offset=0):
    for index, cell in _cells(array, tile.extents, offset):
        cell.update(operator.add, tile[index])


def _map(function, *tiles):
    return _like(tiles[0], [function(*x) for x in zip(*[t.flat() for t in tiles], strict=True)])


def _reduce(combine, tile, axis=None):
    if axis is not None:
        return _new(functools.reduce(combine, np.moveaxis(tile.read(), axis, 0)), tile.inner)
    flat = tile.flat()
    strands = [
        functools.reduce(combine, flat[k::_STRANDS]) for k in range(min(len(flat), _STRANDS))
    ]
    return _new([functools.reduce(combine, strands)], tile.inner)


def _scan(combine, tile):
    return _like(tile, list(itertools.accumulate(tile.flat(), combine)))


def _matmul(a, b):
    def product(row, column):
        total = row.dtype.type(0)
        for x, y in zip(row, column, strict=True):
            total = numbers.multiply_add(x, y, total)
        return total

    return _new([[product(row, column) for column in b.read().T] for row in a.read()])


def _sort(keys, values):
    order, unsorted = np.argsort(keys.flat(), kind="stable"), values.flat()
    keys.write(keys.flat()[order].reshape(keys.memory.shape))
    values.write(unsorted[order].reshape(values.memory.shape))


def _view(tile, offset, shape):
    pairs = zip(extents_of(offset), extents_of(shape), strict=True)
    view = tile[tuple(slice(start, start + extent) for start, extent in pairs)]
    if view.extents != extents_of(shape):
        raise IndexError("the view does not fit")
    return view


def _assign(target, source, offset=None):
    _view(target, offset or (0,) * len(target.extents), source.extents).write(source.read())


def _with_extents(change):
    def view(tile, shape):
        inner = tile.memory.shape[len(tile.extents) :]
        return tile.view(change(tile.memory, (*extents_of(shape), *inner)))

    return view


BUILTINS = {
    "tile_zeros": _zeros,
    "tile_full": _full,
    "tile_load": _load,
    "tile_store": _store,
    "tile_atomic_add": _atomic_add,
    "tile_map": _map,
    "tile_astype": lambda tile, dtype: _map(dtype, tile),
    "tile_sum": functools.partial(_reduce, operator.add),
    "tile_min": functools.partial(_reduce, numbers.least),
    "tile_max": functools.partial(_reduce, numbers.greatest),
    "tile_scan_inclusive": functools.partial(_scan, operator.add),
    "tile_sort": _sort,
    "tile_view": _view,
    "tile_assign": _assign,
    "tile_transpose": lambda tile: tile.view(tile.memory.swapaxes(0, 1)),
    "tile_reshape": _with_extents(np.reshape),
    "tile_broadcast": _with_extents(np.broadcast_to),
}
