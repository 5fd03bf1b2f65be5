"""What the shared code asks of JAX and of PyTorch. A *value* is one of that library's arrays."""

import abc
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._fields.field import Field
from treadle._pipeline import Program
from treadle._types import ArrayType, Composite, ScalarValue, type_name, type_of
from treadle._types.conversion import describe
from treadle._types.jax_values import unpacking_remedy


class Framework(abc.ABC):
    """Each subclass has one instance, a global with its name in capitals.

    `blame` is always the start of an error message.
    """

    # For messages.
    name: str
    module: str
    array: str
    why_inputs_stay: str

    def to_operand(self, argument: Any, declared: Any, blame: str) -> Any:
        """A value or a NumPy array of exactly the `declared` type."""
        if isinstance(argument, Field):
            raise TypeError(
                f"{blame}: a field would lose its coordinates here; pass its `.ndarray`"
            )
        if isinstance(declared, ArrayType):
            return self._array_operand(argument, declared, blame)
        return self._value_operand(argument, declared, blame)

    @abc.abstractmethod
    def _array_operand(self, argument: Any, declared: ArrayType, blame: str) -> Any: ...

    @abc.abstractmethod
    def _value_operand(self, argument: Any, declared: Any, blame: str) -> Any: ...

    @abc.abstractmethod
    def holds_values(self, argument: Any) -> bool:
        """Whether it is a value, or a list with some among its items."""

    @abc.abstractmethod
    def inferred_type(self, pattern: Any, argument: Any) -> Any:
        """The type that a generic parameter takes from its argument."""

    @abc.abstractmethod
    def clock_for(self, program: Program, arguments: Sequence[Any], operands: Sequence[Any]) -> Any:
        """A reading of the handle table's clock, as a `uint64` operand."""

    def extent(self, given: Any, subject: str) -> Any:
        """An extent that the user stated, as an int or a symbol, or None if it is neither."""
        try:
            return operator.index(given)
        except TypeError:
            return None

    def check_element(self, dtype: np.dtype[Any], blame: str) -> None:  # noqa: B027
        """Refuses a type of number that a result cannot have."""

    def check_symbols(self, subject: str, shape: Sequence[Any]) -> None:  # noqa: B027
        """Refuses a shape whose symbolic extents cannot be those of a launch."""

    def check_fields(self, subject: str) -> None:  # noqa: B027
        """Refuses fields and domains, if a field cannot hold a value."""

    def __reduce__(self) -> str:
        return self.name.upper()

    def _host_array(self, argument: Any, declared: ArrayType, blame: str) -> np.ndarray[Any, Any]:
        """An array argument that is no value, with its shape checked."""
        is_array = hasattr(argument, "__array__") or hasattr(argument, "__array_interface__")
        if isinstance(argument, Composite | ScalarValue) or not is_array:
            remedy = unpacking_remedy(argument) or f"pass a {self.name} or NumPy array"
            raise TypeError(
                f"{blame}: expected an {declared}, but got {describe(argument)}; {remedy}"
            )
        # One of ours is copied, since the framework may read it after it has changed.
        is_ours = isinstance(type_of(argument), ArrayType)
        array = np.array(argument) if is_ours else np.asarray(argument)
        self._check_array_shape(array.shape, declared, blame)
        return array

    def _check_array_shape(self, shape: tuple[Any, ...], declared: ArrayType, blame: str) -> None:
        ndim, components = declared.ndim, declared.dtype._shape_
        assert ndim is not None
        if len(shape) >= ndim and shape[ndim:] == components:
            return
        expected = ", ".join([*"ijkl"[:ndim], *map(str, components)])
        remedy = "reshape it"
        if len(shape) > ndim + len(components):
            remedy += f", or map over the extra axes with `{self.module}.vmap`"
        raise TypeError(
            f"{blame}: an {declared} is a {ndim + len(components)}-D {self.array} of shape "
            f"({expected}), but got shape {shape}; {remedy}"
        )


def wrong_value(actual: str, declared: Any, blame: str) -> TypeError:
    """For an argument that is passed by value."""
    wanted = f"numbers of shape {declared._shape_}" if declared._shape_ else "one number"
    return TypeError(f"{blame}: expected {type_name(declared)}, but got {actual}; pass {wanted}")
