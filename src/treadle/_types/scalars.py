"""The thirteen scalar types, whose values behave in Python as they do in a kernel."""

import ctypes
import math
import operator
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from treadle._types import brain_float
from treadle._types.jax_values import refuse_tracer

Number = bool | int | float


def is_foreign_enum(value: object) -> bool:
    """Whether it is an integer that is not an `int`, as the enums of C++ libraries are."""
    return hasattr(type(value), "__index__") and hasattr(type(value), "__members__")


def plain_number(value: object) -> Number | None:
    """The Python number that a Python, NumPy or Treadle scalar holds, else None."""
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, ScalarValue):
        value = value.value
    elif getattr(value, "shape", None) == () and hasattr(value, "item"):
        refuse_tracer(value)
        value = value.item()
    elif is_foreign_enum(value):
        value = operator.index(value)  # type: ignore[arg-type]
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float | np.floating) else None


def _binary(name: str, symbol: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: "ScalarValue", other: object) -> Any:
        function = self._operations_.get(name)
        if function is None or not isinstance(other, ScalarValue | int | float | np.number):
            return NotImplemented
        operands = self.value, self._operand_(other, symbol)
        return self._to_python_(function(*(operands[::-1] if reflected else operands)))

    return method


def _operator(name: str, symbol: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return _binary(name, symbol), _binary(name, symbol, reflected=True)


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(self: "ScalarValue", other: object) -> Any:
        number = plain_number(other)
        if number is None:
            return NotImplemented
        if type(other) in (int, float) and isinstance(self, _Float):
            number = self._cast_(number)
        return function(self.value, number)

    return method


class ScalarValue:
    """A number of a machine type. `value` is the Python number, already rounded or wrapped.

    Calling a scalar type converts as in a kernel: floats round to nearest, integers wrap, and a
    float becomes an integer by truncating and saturating. In arithmetic, a plain Python number
    takes the type of the scalar that it meets.
    """

    __slots__ = ("value",)

    _numpy_: ClassVar[np.dtype[Any]]
    _type_: ClassVar[Any]
    _size_: ClassVar[int]
    _length_: ClassVar[int] = 1
    _is_half_: ClassVar[bool] = False  # Whether it is a float of 16 bits.
    _shape_: ClassVar[tuple[int, ...]] = ()
    _wp_scalar_type_: ClassVar[type["ScalarValue"]]
    _operations_: ClassVar[dict[str, Callable[[Any, Any], Any]]]

    def __init_subclass__(cls, numpy: str | None = None, ctype: object = None) -> None:
        if numpy is not None:
            cls._numpy_ = np.dtype(numpy)
            cls._type_ = ctype
            cls._size_ = cls._numpy_.itemsize
            cls._wp_scalar_type_ = cls

    def __init__(self, value: Any = 0) -> None:
        number = plain_number(value)
        if number is None:
            raise TypeError(f"{type(self).__name__}() takes a number, not {type(value).__name__}")
        self.value: Any = self._cast_(number)

    @classmethod
    def _cast_(cls, number: Number) -> Number:
        """The language's conversion of `number` to this type."""
        raise NotImplementedError

    @classmethod
    def _to_python_(cls, number: Number) -> Any:
        """`number` as a result of this type: bare where `type_of` would still know the type."""
        scalar = cls._wp_scalar_type_
        return cls._cast_(number) if scalar in (float32, int32, bool_) else scalar(number)

    def _operand_(self, other: Any, symbol: str) -> Number:
        mine = self._wp_scalar_type_
        if isinstance(other, ScalarValue) and other._wp_scalar_type_ is not mine:
            raise TypeError(
                f"`{symbol}` cannot mix {mine.__name__} and {type(other).__name__}; convert one"
            )
        number = plain_number(other)
        if number is None or (isinstance(number, float) and not isinstance(self, _Float)):
            raise TypeError(f"`{symbol}` cannot mix {mine.__name__} and {other!r}; convert one")
        converted = self._cast_(number)
        if converted != number and not isinstance(self, _Float):
            raise OverflowError(f"{number} does not fit in {mine.__name__}")
        return converted

    __add__, __radd__ = _operator("add", "+")
    __sub__, __rsub__ = _operator("sub", "-")
    __mul__, __rmul__ = _operator("mul", "*")
    __truediv__, __rtruediv__ = _operator("div", "/")
    __floordiv__, __rfloordiv__ = _operator("floordiv", "//")
    __mod__, __rmod__ = _operator("mod", "%")
    __pow__, __rpow__ = _operator("pow", "**")
    __and__, __rand__ = _operator("and", "&")
    __or__, __ror__ = _operator("or", "|")
    __xor__, __rxor__ = _operator("xor", "^")
    __lshift__, __rlshift__ = _operator("lshift", "<<")
    __rshift__, __rrshift__ = _operator("rshift", ">>")

    __eq__ = _comparison(operator.eq)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self.value)

    def __pos__(self) -> Any:
        return self._to_python_(self.value)

    def __neg__(self) -> Any:
        return self._to_python_(-self.value)

    def __abs__(self) -> Any:
        return self._to_python_(abs(self.value))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.value, digits)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self._numpy_.type(self.value), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.value,)

    def __str__(self) -> str:
        return str(self._numpy_.type(self.value))

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        base, exponent = _truncated_quotient(1, base), -exponent
    return pow(base, exponent, 1 << 64)


def _ieee(function: Callable[[float, float], Any]) -> Callable[[float, float], float]:
    """A NumPy function that gives infinity or NaN where Python's operator would raise."""

    def quiet(a: float, b: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(a, b))

    return quiet


_RING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class _Integer(ScalarValue):
    __slots__ = ()

    _lowest_: ClassVar[int]
    _highest_: ClassVar[int]

    def __init_subclass__(cls, **layout: Any) -> None:
        super().__init_subclass__(**layout)
        bits = cls._size_ * 8
        cls._lowest_ = -(1 << bits - 1) if cls._numpy_.kind == "i" else 0
        cls._highest_ = cls._lowest_ + (1 << bits) - 1
        cls._operations_ = {
            **_RING,
            **_BITWISE,
            "div": _truncated_quotient,
            "floordiv": operator.floordiv,
            "mod": lambda a, b: a - _truncated_quotient(a, b) * b,
            "pow": _integer_power,
            "lshift": lambda a, b: a << b % bits,
            "rshift": lambda a, b: a >> b % bits,
        }

    @classmethod
    def _cast_(cls, number: Number) -> int:
        if isinstance(number, float):
            return 0 if math.isnan(number) else int(max(cls._lowest_, min(cls._highest_, number)))
        return (number - cls._lowest_) % (1 << cls._size_ * 8) + cls._lowest_

    def __index__(self) -> int:
        return int(self.value)

    def __invert__(self) -> Any:
        return self._to_python_(~self.value)


class _Float(ScalarValue):
    __slots__ = ()

    _format_: ClassVar[struct.Struct | brain_float.Format]

    def __init_subclass__(cls, **layout: Any) -> None:
        super().__init_subclass__(**layout)
        if layout:
            cls._format_ = struct.Struct("=" + cls._numpy_.char)
        cls._is_half_ = cls._size_ == 2
        # One operation on narrower floats rounds the same by way of float64 as it would directly.
        cls._operations_ = {
            **_RING,
            "div": _ieee(np.divide),
            "floordiv": _ieee(lambda a, b: np.floor(cls._cast_(float(np.divide(a, b))))),
            "mod": _ieee(np.fmod),
            "pow": _ieee(np.power),
        }

    @classmethod
    def _cast_(cls, number: Number) -> float:
        if cls._size_ < 8 and isinstance(number, int) and (excess := number.bit_length() - 53) > 0:
            # Keep a sticky bit, or the stop at float64 would round twice.
            number = (number >> excess | bool(number % (1 << excess))) << excess
        try:
            rounded: float = cls._format_.unpack(cls._format_.pack(float(number)))[0]
        except OverflowError:
            return math.inf if number > 0 else -math.inf
        return rounded


class bool_(ScalarValue, numpy="?", ctype=ctypes.c_bool):
    """True or false, in one byte. Python's `bool` stands for it."""

    __slots__ = ()

    _operations_ = _BITWISE

    @classmethod
    def _cast_(cls, number: Number) -> bool:
        return bool(number)


bool_.__name__ = "bool"


class int8(_Integer, numpy="i1", ctype=ctypes.c_int8):
    """A signed 8-bit integer."""

    __slots__ = ()


class uint8(_Integer, numpy="u1", ctype=ctypes.c_uint8):
    """An unsigned 8-bit integer."""

    __slots__ = ()


class int16(_Integer, numpy="i2", ctype=ctypes.c_int16):
    """A signed 16-bit integer."""

    __slots__ = ()


class uint16(_Integer, numpy="u2", ctype=ctypes.c_uint16):
    """An unsigned 16-bit integer."""

    __slots__ = ()


class int32(_Integer, numpy="i4", ctype=ctypes.c_int32):
    """A signed 32-bit integer. Python's `int` stands for it."""

    __slots__ = ()


class uint32(_Integer, numpy="u4", ctype=ctypes.c_uint32):
    """An unsigned 32-bit integer."""

    __slots__ = ()


class int64(_Integer, numpy="i8", ctype=ctypes.c_int64):
    """A signed 64-bit integer."""

    __slots__ = ()


class uint64(_Integer, numpy="u8", ctype=ctypes.c_uint64):
    """An unsigned 64-bit integer."""

    __slots__ = ()


class float16(_Float, numpy="f2", ctype=ctypes.c_uint16):
    """An IEEE half-precision float."""

    __slots__ = ()


class _LateDtype:
    def __get__(self, value: object, owner: type) -> np.dtype[Any]:
        return brain_float.numpy_dtype()


class bfloat16(_Float):
    """A float with the range of float32 and 8 significant bits. NumPy gets `ml_dtypes.bfloat16`."""

    __slots__ = ()

    _numpy_: Any = _LateDtype()  # type: ignore[misc]
    _type_, _size_, _format_ = ctypes.c_uint16, 2, brain_float.Format()

    def __str__(self) -> str:
        return str(np.float32(self.value))


bfloat16._wp_scalar_type_ = bfloat16


class float32(_Float, numpy="f4", ctype=ctypes.c_float):
    """An IEEE single-precision float. Python's `float` stands for it."""

    __slots__ = ()


class float64(_Float, numpy="f8", ctype=ctypes.c_double):
    """An IEEE double-precision float."""

    __slots__ = ()


ScalarType = type[ScalarValue]

INT_TYPES: tuple[ScalarType, ...] = (int8, uint8, int16, uint16, int32, uint32, int64, uint64)
FLOAT_TYPES: tuple[ScalarType, ...] = (float16, bfloat16, float32, float64)
SCALAR_TYPES: tuple[ScalarType, ...] = (bool_, *INT_TYPES, *FLOAT_TYPES)

_BY_NUMPY = {scalar._numpy_: scalar for scalar in SCALAR_TYPES if scalar is not bfloat16}
_BY_PYTHON: dict[type, ScalarType] = {bool: bool_, int: int32, float: float32}


def _with_layout(dtype: np.dtype[Any]) -> ScalarType | None:
    return bfloat16 if brain_float.is_bfloat16(dtype) else _BY_NUMPY.get(dtype)


def scalar_from_numpy(dtype: Any) -> ScalarType:
    """The scalar type with the layout of a NumPy dtype. Raises TypeError if there is none."""
    scalar = _with_layout(np.dtype(dtype))
    if scalar is None:
        raise TypeError(
            f"Treadle has no type for NumPy's {np.dtype(dtype)}; convert the data to bool, an "
            "integer type, float16, bfloat16, float32 or float64, in native byte order"
        )
    return scalar


def canonical_scalar(annotation: object) -> ScalarType | None:
    """The scalar type that a Python, NumPy or Treadle type stands for, else None."""
    if isinstance(annotation, np.dtype):
        return _with_layout(annotation)
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, ScalarValue):
        return getattr(annotation, "_wp_scalar_type_", None)
    if annotation in np.sctypeDict.values() or annotation.__module__ == "ml_dtypes":
        return _with_layout(np.dtype(annotation))
    return _BY_PYTHON.get(annotation)
