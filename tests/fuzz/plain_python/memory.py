"""Arrays, and the places that can be assigned to. Other values never change, so need no copies."""

import operator
import types

import numpy as np

from fuzz.cases import Skip
from support.exact import exact_sum


class Struct(types.SimpleNamespace):
    pass


def value_in(view):
    if view.dtype.names:
        return Struct(**{name: value_in(view[name]) for name in view.dtype.names})
    return view.copy() if view.ndim else view[()]


class Place:
    """Each kind has a `value`, which can be read and set."""

    def item(self, index):
        value = self.value
        return value.at(index) if isinstance(value, Array) else _Component(self, index)

    def field(self, name):
        return _Field(self, name)


class Temporary(Place):
    def __init__(self, value):
        self.value = value


class Variable(Place):
    def __init__(self, frame, name):
        self._frame, self._name = frame, name

    @property
    def value(self):
        return getattr(self._frame, self._name)

    @value.setter
    def value(self, new):
        setattr(self._frame, self._name, new)


class _Component(Place):
    def __init__(self, whole, index):
        self._whole, self._index = whole, index

    @property
    def value(self):
        return self._whole.value[self._index]

    @value.setter
    def value(self, new):
        changed = self._whole.value.copy()
        changed[self._index] = new
        self._whole.value = changed


class _Field(Place):
    def __init__(self, whole, name):
        self._whole, self._name = whole, name

    @property
    def value(self):
        return getattr(self._whole.value, self._name)

    @value.setter
    def value(self, new):
        self._whole.value = Struct(**vars(self._whole.value) | {self._name: new})


class Cell(Place):
    """An element of an array, or a part of one. Its `watcher` hears of each access."""

    def __init__(self, view, watcher):
        self._view, self._watcher = view, watcher

    def item(self, index):
        return Cell(self._view[index, ...], self._watcher)

    def field(self, name):
        if self._view.dtype == object:
            return super().field(name)
        return Cell(self._view[name], self._watcher)

    @property
    def value(self):
        self._watcher.loading(self._view)
        return value_in(self._view)

    @value.setter
    def value(self, new):
        if self._view.dtype.names:
            for name in self._view.dtype.names:
                self.field(name).value = getattr(new, name)
        else:
            self._view[...] = new
            self._watcher.stored(self._view)

    def update(self, combine, *operands):
        """An atomic. Gives the old value."""
        old = value_in(self._view)
        self._view[...] = combine(old, *operands)
        self._watcher.updated(self._view, old, combine, operands[-1])
        return old


class Watcher:
    def loading(self, view):
        pass

    def stored(self, view):
        pass

    def updated(self, view, old, combine, operand):
        self.stored(view)


class _Block(Watcher):
    """One allocation. It keeps the terms of its float sums, in case they are exact."""

    def __init__(self, memory):
        self.memory, self.start = memory, memory.ctypes.data
        self.sums = {}  # By offset: the starting value, and the terms.
        self.has_added = False  # Whether the present thread has.
        self.stores_after_adding = False
        self._atomic_types, self._nan_types = set(), set()

    def loading(self, view):
        self._hide_nan(view.dtype)

    def stored(self, view):
        self.stores_after_adding |= self.has_added
        if view.itemsize < self.memory.itemsize:
            self._hide_nan(view.dtype)
        self._note_nan(view)

    def _note_nan(self, view):
        if view.dtype.kind == "f" and not self.memory.dtype.names and np.isnan(view).any():
            self._nan_types.add(view.dtype)
            self._hide_nan(self.memory.dtype)

    def _hide_nan(self, dtype):
        """The bits of a NaN are unspecified, so it must not be read as another type."""
        if self._nan_types - {dtype}:
            raise Skip("it may see the bits of a NaN")

    def updated(self, view, old, combine, operand):
        self._hide_nan(view.dtype)
        self._note_nan(view)
        self._atomic_types.add(view.dtype)
        if view.dtype.kind == "f" and combine in (operator.add, operator.sub):
            self.has_added = True
            terms = np.ravel(operand if combine is operator.add else -operand)
            for k, (start, term) in enumerate(zip(np.ravel(old), terms, strict=True)):
                offset = view.ctypes.data + k * view.itemsize - self.start
                self.sums.setdefault(offset, [start]).append(term)

    def with_exact_sums(self):
        if len(self._atomic_types) > 1:
            raise Skip("atomics of two types may meet in a float sum")
        copy = self.memory.copy()
        for offset, terms in self.sums.items():
            dtype = terms[0].dtype
            np.ndarray((), dtype, copy, offset)[...] = exact_sum(terms, dtype)
        return copy


class Array:
    """An array or a view. The last `inner` axes of its memory are those of one element."""

    def __init__(self, memory, inner, watcher):
        self.memory, self.inner, self.watcher = memory, inner, watcher

    @classmethod
    def of_objects(cls, shape, value):
        return cls(np.full(shape, value, object), 0, Watcher())

    @property
    def extents(self):
        return self.memory.shape[: self.memory.ndim - self.inner]

    @property
    def shape(self):
        return tuple(map(np.int32, self.extents))

    @property
    def ptr(self):
        return np.uint64(self.memory.ctypes.data)

    def view(self, memory):
        return type(self)(memory, self.inner, self.watcher)

    def at(self, index):
        part = self.memory[*index, ...] if isinstance(index, tuple) else self.memory[index, ...]
        return Cell(part, self.watcher) if part.ndim == self.inner else self.place_of(part)

    def place_of(self, part):
        return Temporary(self.view(part))

    def __getitem__(self, index):
        return self.at(index).value

    def __iter__(self):
        return (self[k] for k in range(len(self.memory)))


def extents_of(shape):
    return tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)


class Memory:
    """All that has an address: the arguments' blocks, and the present thread's local arrays."""

    def __init__(self, blocks):
        self._shared, self._locals = {name: _Block(x) for name, x in blocks.items()}, []

    def _block_at(self, address):
        blocks = (*self._locals, *self._shared.values())
        (block,) = [x for x in blocks if 0 <= address - x.start < x.memory.nbytes]
        return block

    def array(self, memory, inner):
        return Array(memory, inner, self._block_at(memory.ctypes.data))

    def local(self, shape, type):
        self._locals.append(_Block(np.zeros((*extents_of(shape), *type.shape), type.dtype)))
        return Array(self._locals[-1].memory, len(type.shape), self._locals[-1])

    def at_address(self, ptr, shape, dtype):
        """NumPy refuses an array that would reach past its block."""
        block, type = self._block_at(int(ptr)), dtype.type
        extents = (*extents_of(shape), *type.shape)
        memory = np.ndarray(extents, type.dtype, block.memory, int(ptr) - block.start)
        return Array(memory, len(type.shape), block)

    def end_thread(self):
        self._locals.clear()
        for block in self._shared.values():
            block.has_added = False

    def with_exact_sums(self):
        blocks = [(name, x) for name, x in self._shared.items() if not x.stores_after_adding]
        return {name: x.with_exact_sums() for name, x in blocks if x.sums}
