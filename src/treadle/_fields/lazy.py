"""As much of NumPy's interface as fields use, for expressions."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle._fields.expressions import (
    Constant,
    Counting,
    Expression,
    Foreign,
    Gathered,
    Given,
    Mapped,
    Moved,
    Padded,
    Patched,
    Reduced,
    Shape,
)
from treadle._fields.functions import FUNCTIONS, neutral
from treadle._types.brain_float import kind_of
from treadle._types.jax_values import is_jax_array

# A reduction over this many elements, or fewer, is written out.
_SHORT = 16
_NUMBERS = bool, int, float, complex


class NeedsJax(BaseException):
    """An expression by NumPy's rules has met a JAX array, so the operator must start again."""


def library_of(*values: Any) -> Any:
    libraries = {value.library for value in values if isinstance(value, Expression)}
    if np in libraries and (len(libraries) > 1 or any(map(is_jax_array, values))):
        raise NeedsJax
    return libraries.pop()


def lifted(library: Any, value: Any, components: int | None = None) -> Expression:
    """An array or a number as an expression."""
    if isinstance(value, Expression):
        return value
    if hasattr(getattr(value, "dtype", None), "_numpy_"):  # One of Treadle's arrays.
        shape, dtype = (*value.shape, *value.dtype._shape_), value.dtype._numpy_
        return Given(library, value, shape, dtype, len(value.dtype._shape_))
    if is_jax_array(value) and library is np:
        raise NeedsJax
    value = value if hasattr(value, "shape") else np.asarray(value)
    dtype = _canonical(library, value.dtype)
    _check_type(dtype)
    if isinstance(value, np.ndarray | np.generic) and not value.shape:
        return Constant(library, value.astype(dtype)[()])
    return Given(library, value, value.shape, dtype, components)


def _check_type(dtype: Any) -> None:
    if kind_of(dtype) not in "biuf":
        raise TypeError(f"A field operator takes booleans, integers and floats, not {dtype}.")


def _canonical(library: Any, dtype: Any) -> Any:
    return np.dtype(dtype) if library is np else sys.modules["jax"].dtypes.canonicalize_dtype(dtype)


def _outcome(library: Any, function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """Something with the type that `function` would give."""
    kinds: list[Any] = [
        type(x) if type(x) in _NUMBERS else (x.dtype, getattr(x, "weak_type", False))
        for x in values
    ]
    return _tried(library, function, tuple(kinds), _canonical(library, float))


@functools.lru_cache(maxsize=4096)
def _tried(library: Any, function: Callable[..., Any], kinds: tuple[Any, ...], widest: Any) -> Any:
    if library is np:
        with np.errstate(all="ignore"):
            return function(*[np.ones(1, x[0]) if isinstance(x, tuple) else x(1) for x in kinds])
    jax = sys.modules["jax"]
    samples = [
        jax.ShapeDtypeStruct((), x[0], weak_type=x[1]) if isinstance(x, tuple) else x(1)
        for x in kinds
    ]
    return jax.eval_shape(function, *samples)


class Lazy:
    """The namespace for expressions of one library. Other names are element-wise functions."""

    def __init__(self, library: Any) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Callable[..., Expression]:
        return functools.partial(self._elementwise, name)

    def asarray(self, value: Any, dtype: Any = None) -> Expression:
        library = self._library
        if dtype is not None and type(value) in _NUMBERS:
            return Constant(library, np.array(value, _canonical(library, dtype))[()])
        source = lifted(library, value)
        if dtype is None or (dtype := _canonical(library, dtype)) == source.dtype:
            return source
        if isinstance(source, Constant):
            return lifted(library, source.value.astype(dtype))
        _check_type(dtype)
        return Mapped("astype", [source], dtype)

    def result_type(self, a: Any, b: Any) -> Any:
        return _outcome(self._library, self._library.where, [True, a, b]).dtype

    def arange(self, count: int) -> Expression:
        return Counting(self._library, (count,), np.dtype(np.int32), ())

    def zeros_like(self, model: Any) -> Expression:
        return self.broadcast_to(self.asarray(0, model.dtype), model.shape)

    def broadcast_to(self, value: Any, shape: Shape) -> Expression:
        source = self.asarray(value)
        if source.shape == tuple(shape):
            return source
        pairs = enumerate(source.shape, len(shape) - source.ndim)
        return Moved(source, shape, [(k if n == shape[k] else None, 0) for k, n in pairs])

    def transpose(self, source: Expression, order: Sequence[int]) -> Expression:
        shape = tuple(source.shape[k] for k in order)
        return Moved(source, shape, [(order.index(k), 0) for k in range(source.ndim)])

    def expand_dims(self, source: Expression, axes: Sequence[int]) -> Expression:
        rank = source.ndim + len(axes)
        own = [k for k in range(rank) if k not in axes and k - rank not in axes]
        shape = tuple(source.shape[own.index(k)] if k in own else 1 for k in range(rank))
        return Moved(source, shape, [(k, 0) for k in own])

    def concatenate(self, values: Sequence[Any], axis: int) -> Expression:
        """They have one type."""
        *others, joined = map(self.asarray, values)
        for first in reversed(others):
            shape, length = list(joined.shape), first.shape[axis]
            shape[axis] += length
            axes = [(k, -length if k == axis % len(shape) else 0) for k in range(len(shape))]
            joined = Patched(Moved(joined, tuple(shape), axes), first, [0] * len(shape))
        return joined

    def stack(self, values: Sequence[Any], axis: int) -> Expression:
        return self.concatenate([self.expand_dims(self.asarray(x), [axis]) for x in values], axis)

    def pad(self, source: Expression, widths: Sequence[tuple[int, int]], mode: str) -> Expression:
        for axis, (before, after) in enumerate(widths):
            source = Padded(source, axis, before, after, mode) if before or after else source
        return source

    def updated(self, array: Any, where: Sequence[slice], method: str, values: Any) -> Expression:
        whole = self.asarray(array)
        part = whole[tuple(where)]
        values = self.asarray(self.add(part, values) if method == "add" else values, whole.dtype)
        starts = [cut.start or 0 for cut in where] + [0] * (whole.ndim - len(where))
        return Patched(whole, self.broadcast_to(values, part.shape), starts)

    def gathered(self, array: Any, index: Sequence[Any]) -> Expression:
        """As NumPy's indexing, by whole slices and then by arrays of positions."""
        source = self.asarray(array)
        tables = [self.asarray(each) for each in index if not isinstance(each, slice)]
        before, middle = len(index) - len(tables), np.broadcast_shapes(*[x.shape for x in tables])
        shape = (*source.shape[:before], *middle, *source.shape[len(index) :])
        after = range(before + len(middle), len(shape))
        spread = [
            self.broadcast_to(self.expand_dims(x, range(-len(after), 0)), shape) for x in tables
        ]
        return Gathered(source, shape, [*range(before), *spread, *after])

    def applied(self, function: Callable[..., Any], *values: Any) -> Expression:
        """Any element-wise function of real arrays."""
        outcome = _outcome(self._library, function, values)
        _check_type(outcome.dtype)
        arrays = [self.asarray(value) for value in values if type(value) not in _NUMBERS]

        def on_arrays(*given: Any) -> Any:
            remaining = iter(given)
            return function(*[x if type(x) in _NUMBERS else next(remaining) for x in values])

        if any(array.scans for array in arrays):
            name = getattr(function, "__name__", "this function").lstrip("_")
            raise TypeError(
                f"Kernels have no `{name}` for these types, so a scan's state cannot go to it."
            )
        return Foreign(on_arrays, self._alike(arrays), outcome.dtype)

    def _alike(self, operands: Sequence[Expression]) -> list[Expression]:
        shape = np.broadcast_shapes(*[operand.shape for operand in operands])
        return [self.broadcast_to(operand, shape) for operand in operands]

    def _elementwise(self, name: str, *values: Any) -> Expression:
        function = getattr(self._library, name)
        outcome, known = _outcome(self._library, function, values), FUNCTIONS.get(name)
        if known is None:
            return self.applied(function, *values)
        dtype = outcome.dtype
        if known.compares:
            dtype = self.result_type(values[0], values[-1])
        if kind_of(dtype) not in known.kinds:
            return self.applied(function, *values)
        if name == "power" and type(values[1]) in (int, float) and values[1] in (1, 2, 3, 4):
            base = self.asarray(values[0], dtype)
            return functools.reduce(self.multiply, [base] * int(values[1]))
        types = [bool, dtype, dtype] if name == "where" else [dtype] * len(values)
        made = Mapped(name, self._alike(list(map(self.asarray, values, types))), outcome.dtype)
        made.weak_type = getattr(outcome, "weak_type", False)
        return made

    def sum(self, array: Any, axis: int | Sequence[int]) -> Expression:
        dtype = _outcome(self._library, self._library.sum, [array]).dtype
        return self._reduced("sum", self.add, self.asarray(array, dtype), axis)

    def max(self, array: Any, axis: int | Sequence[int]) -> Expression:
        return self._reduced("max", self.maximum, array, axis)

    def min(self, array: Any, axis: int | Sequence[int]) -> Expression:
        return self._reduced("min", self.minimum, array, axis)

    def any(self, array: Any, axis: int | Sequence[int]) -> Expression:
        return self._reduced("max", self.logical_or, array, axis)

    def _reduced(self, name: str, combine: Any, source: Expression, axis: Any) -> Expression:
        axes = sorted([axis] if isinstance(axis, int) else axis)
        if 0 < np.prod([source.shape[k] for k in axes]) <= _SHORT:
            for k in reversed(axes):
                before = [slice(None)] * k
                source = functools.reduce(
                    combine, [source[*before, n] for n in range(source.shape[k])]
                )
            return source
        if source.scans:
            raise TypeError(f"A scan's state can be reduced over {_SHORT} elements at most.")
        if source.dtype == bool:
            return self.not_equal(
                self._reduced(name, None, self.asarray(source, np.int32), axes), 0
            )
        start = np.array(neutral(name, source.dtype), source.dtype)[()]
        reduced = Reduced(name, source, axes, start)
        if name == "sum" or kind_of(source.dtype) != "f":
            return reduced
        return self.where(self.any(self.isnan(source), axes), np.nan, reduced)
