"""Vectors, matrices, quaternions and transformations: their types, and their values in Python.

They are values, as in a kernel: a row, a slice or a transformation's `p` is a copy. But in the
target of an assignment, such as `pose.p[0] = x`, it is a view.
"""

import copyreg
import math
import operator
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from treadle._types.assignment import is_in_target
from treadle._types.c_arrays import ShapedArray, ShapedArrayType
from treadle._types.importing import find
from treadle._types.jax_values import copied_to_jax
from treadle._types.scalars import (
    Number,
    ScalarType,
    ScalarValue,
    plain_number,
)

_PLAIN = frozenset((int, float))

_INTERNED: dict[tuple[type, tuple[int, ...], ScalarType], type["Composite"]] = {}

# A kernel holds each component as a value of its own.
_MOST_COMPONENTS = 4096


class TooManyComponents(ValueError):
    """Inside a kernel, it becomes a `CompileError`."""


def _operate(name: str, *operands: object) -> Any:
    # The library defines each operator once, and Python's operators have no way to be given it.
    from treadle._pipeline.from_python import operate

    return operate(name, *operands)


def _arithmetic(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    def forward(a: object, b: object) -> Any:
        known = Composite | ScalarValue | int | float | np.number
        if isinstance(a, known) and isinstance(b, known):
            return _operate(name, a, b)
        return NotImplemented

    return forward, lambda b, a: forward(a, b)


class Composite(ShapedArray):
    """A fixed number of components of one scalar type."""

    _family_: ClassVar[type["Composite"]]
    _canonical_: ClassVar[type["Composite"]]
    _wp_scalar_type_: ClassVar[ScalarType]
    _shape_: ClassVar[tuple[int, ...]]
    _length_: ClassVar[int]
    _size_: ClassVar[int]
    _numpy_: ClassVar[np.dtype[Any]]
    _type_: ClassVar[Any]
    _format_: ClassVar[str]
    dtype: ClassVar[ScalarType]

    def __init_subclass__(
        cls, shape: tuple[int, ...] = (), dtype: ScalarType | None = None
    ) -> None:
        if Composite in cls.__bases__:
            cls._family_ = cls
        if dtype is not None:
            cls.dtype = cls._wp_scalar_type_ = dtype
            cls._numpy_, cls._shape_, length = dtype._numpy_, shape, math.prod(shape)
            if length > _MOST_COMPONENTS:
                raise TooManyComponents(
                    f"{cls.__name__} has more than the limit of {_MOST_COMPONENTS:,} components; "
                    "use an array with more axes"
                )
            cls._size_ = length * dtype._size_
            cls._format_ = f"{length}{dtype._numpy_.char}"
            cls._canonical_ = _INTERNED.setdefault((cls._family_, shape, dtype), cls)

    def __init__(self, *parts: Any) -> None:
        if not hasattr(self, "_canonical_"):
            name = type(self).__name__
            raise TypeError(f"{name} is a family of types; call one of them, such as vec3 or mat33")
        if len(parts) == self._length_ and _PLAIN.issuperset(map(type, parts)):
            # Launch loops make many such values. What `struct` refuses goes the long way.
            try:
                return struct.pack_into(self._format_, self, 0, *parts)
            except (struct.error, OverflowError):
                pass
        if not parts:
            return
        numbers = self._flatten_(parts)
        if len(parts) == 1 and plain_number(parts[0]) is not None:
            numbers *= self._length_
        elif len(numbers) != self._length_:
            raise ValueError(
                f"{type(self).__name__} has {self._length_} components, but got {len(numbers)}"
            )
        self._data[...] = np.array(numbers, self._numpy_).reshape(self._shape_)

    @classmethod
    def _from_components_(cls, numbers: Any) -> Self:
        """A value from a copy of row-major numbers, which must already fit the component type."""
        value = cls.__new__(cls)
        value._data[...] = np.asarray(numbers, cls._numpy_).reshape(cls._shape_)
        return value

    @classmethod
    def _component_(cls, number: Number) -> Number:
        converted = cls.dtype._cast_(number)
        if cls._numpy_.kind in "iu" and converted != number:
            complaint = f"{number} does not fit in the {cls.dtype.__name__} of a {cls.__name__}"
            if isinstance(number, float):
                raise TypeError(f"{complaint}; convert it first")
            # A bit pattern may be written signed or unsigned: -1 and 255 both fit a byte.
            bits = cls.dtype._size_ * 8
            if not -(1 << bits - 1) <= number < 1 << bits:
                raise OverflowError(complaint)
        return converted

    @classmethod
    def _flatten_(cls, parts: Iterable[Any]) -> list[Number]:
        """The numbers in nested `parts`, converted. Composites convert as they do in a kernel."""
        numbers: list[Number] = []
        for part in parts:
            if isinstance(part, Composite):
                own = part._data.ravel().tolist()
                numbers += own if part.dtype is cls.dtype else map(cls.dtype._cast_, own)
            elif (number := plain_number(part)) is not None:
                numbers.append(cls._component_(number))
            elif isinstance(part, Iterable) and not isinstance(part, str | bytes | dict | set):
                numbers += cls._flatten_(part)
            else:
                raise TypeError(f"the components of a {cls.__name__} are numbers, not {part!r}")
        return numbers

    def _index_(self, key: Any) -> tuple[int | slice, ...]:
        keys = key if isinstance(key, tuple) else (key,)
        name = type(self).__name__
        if not 0 < len(keys) <= len(self._shape_):
            raise IndexError(f"{len(keys)} indices for a {name}, whose shape is {self._shape_}")
        index = tuple(k if isinstance(k, slice) else operator.index(k) for k in keys)
        for position, extent in zip(index, self._shape_, strict=False):
            if isinstance(position, int) and not -extent <= position < extent:
                raise IndexError(f"index {key} is outside a {name}, whose shape is {self._shape_}")
        return index

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and len(self._shape_) == 1 and 0 <= key < self._length_:
            return self.dtype._to_python_(self._data.item(key))
        part = self._data[self._index_(key)]
        if part.ndim == 0:
            return self.dtype._to_python_(part.item())
        family = Vector if part.ndim == 1 else Matrix
        return self._taken_(family, part)

    def _taken_(self, family: type, part: np.ndarray[Any, Any]) -> Any:
        """A part for the caller's caller."""
        value = interned(family, part.shape, self.dtype)._from_components_(part)
        if is_in_target(sys._getframe(2)):
            value._data = part
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        index = self._index_(key)
        part = self._data[index]
        numbers = np.array(self._flatten_([value]), self._numpy_)
        if plain_number(value) is not None:
            self._data[index] = numbers[0]
        elif numbers.size == part.size and np.shape(value) in (part.shape, (part.size,)):
            self._data[index] = numbers.reshape(part.shape)
        else:
            raise ValueError(
                f"cannot assign a value of shape {np.shape(value)} to a part of a "
                f"{type(self).__name__} of shape {part.shape}"
            )

    def __len__(self) -> int:
        return self._shape_[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Composite):
            return bool(self._data.tolist() == other._data.tolist())
        if isinstance(other, tuple | list) or (isinstance(other, np.ndarray) and other.ndim):
            return len(other) == len(self) and all(map(operator.eq, self, other))
        return NotImplemented

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("sub")
    __mul__, __rmul__ = _arithmetic("mul")
    __truediv__, __rtruediv__ = _arithmetic("div")
    __mod__, __rmod__ = _arithmetic("mod")
    __matmul__, __rmatmul__ = _arithmetic("matmul")

    def __neg__(self) -> Any:
        return _operate("neg", self)

    def __pos__(self) -> Any:
        return _operate("pos", self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return self._data.astype(dtype or self._numpy_, copy=bool(copy))

    def __jax_array__(self) -> Any:
        return copied_to_jax(self._data)

    def __bytes__(self) -> bytes:
        return self._data.tobytes()

    def __copy__(self) -> Self:
        value = self._from_components_(self._data)
        value.__dict__.update(self.__dict__)
        return value

    def __str__(self) -> str:
        return str(self._data.tolist())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._data.tolist()})"


class _Named:
    """The attribute for one component."""

    def __init__(self, position: int) -> None:
        self._position = position

    def _check(self, value: Composite) -> int:
        if self._position >= len(value):
            name = "xyzw"[self._position]
            raise AttributeError(f"a {type(value).__name__} has no component `{name}`")
        return self._position

    def __get__(self, value: Composite | None, owner: type | None = None) -> Any:
        return self if value is None else value[self._check(value)]

    def __set__(self, value: Composite, number: Any) -> None:
        value[self._check(value)] = number


class Vector(Composite):
    """Made from nothing (zeros), one number (a fill), or numbers and sequences, end to end."""

    x, y, z, w = _Named(0), _Named(1), _Named(2), _Named(3)

    def __init__(self, *parts: Any, **named: Any) -> None:
        super().__init__(*parts, *_named_components(self, parts, named))


class Quaternion(Composite):
    """The components are x, y, z and then the real part, w. Made like a vector."""

    x, y, z, w = _Named(0), _Named(1), _Named(2), _Named(3)

    def __init__(self, *parts: Any, **named: Any) -> None:
        super().__init__(*parts, *_named_components(self, parts, named))


def _named_components(value: Composite, parts: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    if not named:
        return []
    missing = "xyzw"[len(value._flatten_(parts)) : len(value)]
    if named.keys() != set(missing):
        raise TypeError(
            f"{type(value).__name__}() got the keywords {', '.join(named)}, "
            f"but needs {', '.join(missing) or 'none'}"
        )
    return [named[name] for name in missing]


class Matrix(Composite):
    """Made from nothing (zeros), one number (a fill), row-major numbers, or rows."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        given = parts[0] if len(parts) == 1 else parts
        if isinstance(given, Iterator) or len(parts) == self._length_:
            return
        try:
            shape = np.shape(given)
        except ValueError:
            shape = None
        if shape not in ((), (0,), (self._length_,), self._shape_):
            raise ValueError(
                f"{type(self).__name__} needs {self._shape_[0]} rows of {self._shape_[1]} numbers, "
                f"but got {'uneven rows' if shape is None else f'the shape {shape}'}"
            )

    def get_row(self, r: int) -> Any:
        return self[r]

    def get_col(self, c: int) -> Any:
        return self[:, c]

    def set_row(self, r: int, v: Any) -> None:
        self[r] = v

    def set_col(self, c: int, v: Any) -> None:
        self[:, c] = v

    def __str__(self) -> str:
        return "[" + ",\n ".join(map(str, self._data.tolist())) + "]"


class Transformation(Composite):
    """A translation `p` and a rotation `q`, by default none. Also made from seven numbers."""

    def __init__(self, *parts: Any, p: Any = None, q: Any = None) -> None:
        if len(parts) == 1 and p is None and (q is not None or np.shape(parts[0]) == (3,)):
            p, parts = parts[0], ()
        elif len(parts) == 2 and p is None and q is None:
            (p, q), parts = parts, ()
        if parts and (p is not None or q is not None):
            raise TypeError(f"{type(self).__name__}() takes either `p` and `q` or seven numbers")
        if not parts and p is q is None:
            parts = 0, 0, 0, 0, 0, 0, 1
        elif not parts:
            p = self._part_("p", p, (0, 0, 0))
            parts = (*p, *self._part_("q", q, (0, 0, 0, 1)))
        super().__init__(*parts)

    def _part_(self, name: str, value: Any, default: tuple[int, ...]) -> Sequence[Number]:
        numbers = default if value is None else self._flatten_([value])
        if len(numbers) != len(default):
            raise ValueError(f"`{name}` has {len(default)} components, but got {len(numbers)}")
        return numbers

    @property
    def p(self) -> Any:
        return self._taken_(Vector, self._data[:3])

    @p.setter
    def p(self, value: Any) -> None:
        self[:3] = value

    @property
    def q(self) -> Any:
        return self._taken_(Quaternion, self._data[3:])

    @q.setter
    def q(self, value: Any) -> None:
        self[3:] = value


def spell(family: type, shape: tuple[int | None, ...], dtype: str) -> str:
    """The factory call that makes a type or pattern."""
    extents = ", ".join("Any" if extent is None else str(extent) for extent in shape)
    size = f"{extents}, " if family is Vector else f"({extents}), " if family is Matrix else ""
    return f"{family.__name__.lower()}({size}{dtype})"


def interned(family: type, shape: tuple[int, ...], dtype: ScalarType) -> type[Composite]:
    if (family, shape, dtype) not in _INTERNED:
        name = spell(family, shape, dtype.__name__)
        ShapedArrayType(name, (family,), {"__module__": __name__}, shape=shape, dtype=dtype)
        # cloudpickle asks `_reduce_type` only about a class that it can find by name.
        globals()[name] = _INTERNED[family, shape, dtype]
    return _INTERNED[family, shape, dtype]


def _reduce_type(cls: Any) -> Any:
    if vars(cls).get("_canonical_") is cls:
        return interned, (cls._family_, cls._shape_, cls.dtype)
    if not hasattr(cls, "_canonical_"):
        return cls.__qualname__
    return _subclass, (cls.__module__, cls.__qualname__, cls._canonical_)


def _subclass(module: str, name: str, canonical: Any) -> Any:
    """A user's subclass. A process that lacks it gets the type that it is to a kernel."""
    found = find(module, name)
    return found if getattr(found, "_canonical_", None) is canonical else canonical


# So that pickle can rebuild the classes that have no importable name.
copyreg.pickle(ShapedArrayType, _reduce_type)
