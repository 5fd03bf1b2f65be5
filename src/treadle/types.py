"""Making types, and asking questions about types and values."""

from treadle import _arrays as _arrays
from treadle import _types
from treadle._library import tile as _tile
from treadle._types import foreign as _foreign
from treadle._types import matrix, quaternion, transformation, vector
from treadle._types.indexed import IndexedPattern as _IndexedPattern
from treadle._types.indexed import is_indexed_type as _is_indexed
from treadle._types.tiles import TileType as _TileType

__all__ = [
    "is_array",
    "is_composite",
    "is_float",
    "is_int",
    "is_matrix",
    "is_quaternion",
    "is_scalar",
    "is_struct",
    "is_tile",
    "is_transformation",
    "is_value",
    "is_vector",
    "matrix",
    "quaternion",
    "transformation",
    "type_ctype",
    "type_is_array",
    "type_is_composite",
    "type_is_float",
    "type_is_int",
    "type_is_matrix",
    "type_is_quaternion",
    "type_is_scalar",
    "type_is_struct",
    "type_is_tile",
    "type_is_transformation",
    "type_is_value",
    "type_is_vector",
    "type_repr",
    "type_size",
    "type_size_in_bytes",
    "types_equal",
    "vector",
]


def type_size(dtype: object) -> int:
    """The number of components: 1 for a scalar, 9 for `mat33`."""
    return int(_types.concrete_type(dtype)._length_)


def type_size_in_bytes(dtype: object) -> int:
    """The bytes that a value takes in an array."""
    return int(_types.concrete_type(dtype)._size_)


def type_ctype(dtype: object) -> type:
    """The ctypes type with the same layout. For float16 it is an integer that holds the bits."""
    ctype: type = _foreign.ctype_of(_types.concrete_type(dtype))
    return ctype


def type_repr(t: object) -> str:
    """The type's name, as messages spell it."""
    return _types.type_name(t)


def types_equal(a: object, b: object) -> bool:
    """Whether two spellings mean one type, as `float` and `float32` do."""
    return bool((_types.canonical_type(a) or a) == (_types.canonical_type(b) or b))


def _in_family(t: object, family: type) -> bool:
    canonical = _types.canonical_type(t)
    if isinstance(canonical, _types.CompositePattern):
        canonical = canonical.family
    return isinstance(canonical, type) and issubclass(canonical, family)


def type_is_int(t: object) -> bool:
    """Whether `t` is an integer type."""
    return _types.canonical_type(t) in _types.INT_TYPES


def type_is_float(t: object) -> bool:
    """Whether `t` is a float type."""
    return _types.canonical_type(t) in _types.FLOAT_TYPES


def type_is_scalar(t: object) -> bool:
    """Whether `t` is an integer or float type. `bool` is neither."""
    return type_is_int(t) or type_is_float(t)


def type_is_value(t: object) -> bool:
    """Whether `t` is `bool`, a scalar type or a composite type."""
    return _in_family(t, _types.ScalarValue) or type_is_composite(t)


def type_is_array(t: object) -> bool:
    """Whether `t` is `array`, `indexedarray` or one of their annotations in brackets."""
    canonical = _types.canonical_type(t)
    is_kind = isinstance(canonical, _types.ArrayType | _IndexedPattern) or _is_indexed(canonical)
    return is_kind and not isinstance(t, _arrays.array | _arrays.indexedarray)


def type_is_vector(t: object) -> bool:
    """Whether `t` is a vector type."""
    return _in_family(t, _types.Vector)


def type_is_matrix(t: object) -> bool:
    """Whether `t` is a matrix type."""
    return _in_family(t, _types.Matrix)


def type_is_quaternion(t: object) -> bool:
    """Whether `t` is a quaternion type."""
    return _in_family(t, _types.Quaternion)


def type_is_transformation(t: object) -> bool:
    """Whether `t` is a transformation type."""
    return _in_family(t, _types.Transformation)


def type_is_composite(t: object) -> bool:
    """Whether `t` is a vector, matrix, quaternion or transformation type."""
    return _in_family(t, _types.Composite)


def type_is_struct(t: object) -> bool:
    """Whether `t` is a struct type."""
    return _types.is_struct_type(t) and not _is_indexed(t)


def is_int(x: object) -> bool:
    """Whether `x` is an integer."""
    return type_is_int(_types.type_of(x))


def is_float(x: object) -> bool:
    """Whether `x` is a float."""
    return type_is_float(_types.type_of(x))


def is_scalar(x: object) -> bool:
    """Whether `x` is an integer or a float."""
    return type_is_scalar(_types.type_of(x))


def is_value(x: object) -> bool:
    """Whether `x` is a bool, a scalar or a composite."""
    return type_is_value(_types.type_of(x))


def is_vector(x: object) -> bool:
    """Whether `x` is a vector."""
    return type_is_vector(_types.type_of(x))


def is_matrix(x: object) -> bool:
    """Whether `x` is a matrix."""
    return type_is_matrix(_types.type_of(x))


def is_quaternion(x: object) -> bool:
    """Whether `x` is a quaternion."""
    return type_is_quaternion(_types.type_of(x))


def is_transformation(x: object) -> bool:
    """Whether `x` is a transformation."""
    return type_is_transformation(_types.type_of(x))


def is_composite(x: object) -> bool:
    """Whether `x` is a vector, matrix, quaternion or transformation."""
    return type_is_composite(_types.type_of(x))


def is_struct(x: object) -> bool:
    """Whether `x` is an instance of a struct."""
    return isinstance(x, _types.Struct)


def is_array(x: object) -> bool:
    """Whether `x` is an array, an indexed array, or an annotation for either."""
    kinds = _arrays.array | _types.ArrayType | _arrays.indexedarray | _IndexedPattern
    return isinstance(x, kinds) or _is_indexed(x)


def is_tile(t: object) -> bool:
    """Whether `t` is a tile annotation, such as `tile[float, 4]`."""
    return isinstance(t, _TileType)


def type_is_tile(t: object) -> bool:
    """Whether `t` is `tile` or one of its annotations."""
    return t is _tile or is_tile(t)
