"""Python objects as values of a declared type. Floats may round; nothing else changes."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from treadle._types.annotations import ArrayType, type_name, type_of
from treadle._types.composites import Composite
from treadle._types.indexed import IndexedValue
from treadle._types.jax_values import refuse_tracer
from treadle._types.patterns import StructBase
from treadle._types.scalars import INT_TYPES, ScalarType, ScalarValue, plain_number

COMPLAINTS = TypeError, ValueError, OverflowError


class _Brief(reprlib.Repr):
    def repr_array(self, x: Any, level: int) -> str:
        """`reprlib` goes by a class's name, and would take our arrays for Python's."""
        return type_name(type_of(x)) if type_of(x) else self.repr_instance(x, level)


def restated(error: Exception, subject: str) -> Exception:
    """One of `COMPLAINTS`, with what it is about in front."""
    kind = next(kind for kind in COMPLAINTS if isinstance(error, kind))
    return kind(f"{subject}: {error}")


def is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping | Set)


def describe(value: object) -> str:
    if isinstance(type_of(value), ArrayType) or isinstance(value, IndexedValue):
        return f"an {type_name(type_of(value))}"
    if isinstance(value, StructBase):
        return f"an instance of {type(value).__name__}"
    if isinstance(value, np.ndarray):
        return f"a NumPy array of shape {value.shape}"
    return _Brief().repr(value)


def as_value(value: Any, expected: Any) -> Any:
    """`value` as a scalar, composite or struct of the `expected` type."""
    if issubclass(expected, StructBase):
        if type_of(value) is expected:
            return value
        if value is None and expected._is_optional_:
            return expected._zeros_()
        name = expected.__name__
        if type(value).__name__ == name:
            raise TypeError(f"expected {name}, but got another type of that name; define it once")
        remedy = f"make one with {name}() and set its fields"
        remedy = "pass one, or None" if expected._is_optional_ else remedy
        raise TypeError(f"expected {name}, but got {describe(value)}; {remedy}")
    if issubclass(expected, Composite):
        return _composite(value, expected)
    return _scalar(value, expected)


def _scalar(value: object, expected: ScalarType) -> ScalarValue:
    name = expected.__name__
    number = plain_number(value)
    if number is None:
        raise TypeError(f"expected {name}, but got {describe(value)}; pass one number")
    if expected in INT_TYPES:
        if isinstance(number, float):
            raise TypeError(f"expected {name}, but got the float {number}; convert it with int()")
        limits = np.iinfo(expected._numpy_)
        if not limits.min <= number <= limits.max:
            raise OverflowError(
                f"{number} does not fit in {name}, which holds {limits.min} to {limits.max}; "
                "pass a value in that range, or declare a wider type"
            )
    return expected(number)


def _leaves(value: Any) -> Iterable[object]:
    if isinstance(value, Composite):
        return list(value._data.ravel().tolist())
    if plain_number(value) is None and is_list(value):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _composite(value: Any, expected: type[Composite]) -> Composite:
    refuse_tracer(value)
    shape = None
    if is_list(value) and not isinstance(type_of(value), ArrayType):
        try:
            shape = np.shape(value)
        except ValueError:
            pass  # Rows of different lengths.
        except TypeError:
            _leaves(value)  # This explains a tracer among the numbers better than JAX does.
            raise
    if shape not in (expected._shape_, (expected._length_,)):
        name = type_name(expected)
        raise TypeError(
            f"expected {name}, but got {describe(value)}; "
            f"pass a {name}, or numbers of shape {expected._shape_}"
        )
    if isinstance(value, np.ndarray | Composite):
        numbers = np.asarray(value)
        if np.can_cast(numbers.dtype, expected._numpy_):
            return expected._from_components_(numbers)
        if numbers.dtype.kind in "iuf" and expected._numpy_.kind == "f":
            with np.errstate(over="ignore"):
                return expected._from_components_(numbers)
    scalar = expected._wp_scalar_type_
    return expected._from_components_([_scalar(leaf, scalar).value for leaf in _leaves(value)])
