"""Structs: named fields of any of the language's types, laid out in memory as C would."""

import copy
import dataclasses
import functools
import inspect
import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, overload

import numpy as np

from treadle._diagnostics import suggest
from treadle._types import struct_versions
from treadle._types.annotations import ArrayType, canonical_type, is_generic, type_name, type_of
from treadle._types.composites import Composite
from treadle._types.conversion import COMPLAINTS, as_value, describe, restated
from treadle._types.indexed import IndexedValue, is_indexed_type
from treadle._types.jax_values import StandIn, is_jax_array
from treadle._types.patterns import StructBase
from treadle._types.redefinitions import origin_of, previous_version
from treadle._types.scalars import ScalarValue
from treadle._types.struct_classes import StructType, metaclass_for
from treadle._types.torch_values import is_only_numbers, is_read_by_dynamo, is_tensor

T = TypeVar("T")

# A kernel holds each scalar in a struct as a value of its own.
_LARGEST = 256 * 1024


class Field(NamedTuple):
    type: Any
    offset: int


def numpy_dtype_of(type: Any) -> np.dtype[Any]:
    """In memory an array is its descriptor: a word for its address, each extent and each stride."""
    if isinstance(type, ArrayType):
        axes = np.dtype((np.int64, (type.ndim or 0,)))
        return np.dtype([("data", np.uint64), ("shape", axes), ("strides", axes)], align=True)
    return np.dtype((type._numpy_, type._shape_))


def size_of(type: Any) -> int:
    return numpy_dtype_of(type).itemsize


class Struct(StructBase, metaclass=StructType):
    """Made with the values of any fields, in order or by name.

    The others have the defaults that the class gives them, or else are zero or None.

    It is a value, as in a kernel: a field takes a copy of a vector or struct, but shares an array.
    """

    key: ClassVar[str]
    cls: ClassVar[type]  # The class that was decorated.
    _fields_: ClassVar[Mapping[str, Field]]
    _defaults_: ClassVar[Mapping[str, Callable[[], Any]]]  # Each makes a new value.
    _numpy_: ClassVar[np.dtype[Any]]
    _size_: ClassVar[int]
    _alignment_: ClassVar[int]
    _holds_arrays_: ClassVar[bool]
    _shape_: ClassVar[tuple[int, ...]] = ()
    _length_: ClassVar[int] = 1

    # JAX rebuilds trees around any leaves, such as the axes for `vmap`.
    _from_tree_ = False
    _static_fields_: ClassVar[tuple[str, ...]] = ()  # Part of a pytree's structure, not leaves.
    _is_optional_: ClassVar[bool] = False  # Whether None stands for one that is all zeros.

    def __init__(self, /, *values: Any, **named: Any) -> None:
        if not values and not named:
            vars(self).update({name: self._initial_(name) for name in self._fields_})
            return
        given = dict(zip(self._fields_, values, strict=False))
        if len(given) < len(values) or given.keys() & named.keys():
            raise TypeError(
                f"{type(self).__name__}() takes at most one value for each of its fields "
                f"({', '.join(self._fields_)})"
            )
        given |= named
        for name in self._fields_:
            vars(self)[name] = None if name in given else self._initial_(name)
        for name, value in given.items():
            setattr(self, name, value)

    @staticmethod
    def _derived_(c: type, types: Mapping[str, Any]) -> Any:
        """The struct that has the attributes of the class `c`, and fields of these types."""
        made = metaclass_for(type(c))(c.__name__, (c, Struct), _class_attributes(c, types))
        made.cls = c
        return made

    @classmethod
    def _initial_(cls, name: str) -> Any:
        default = cls._defaults_.get(name)
        return default() if default else blank_value(cls._fields_[name].type)

    @classmethod
    def _zeros_(cls) -> Self:
        """An instance without the defaults."""
        made = object.__new__(cls)
        for name, (type, _) in cls._fields_.items():
            is_nested = is_struct_type(type) and not is_indexed_type(type)
            vars(made)[name] = type._zeros_() if is_nested else blank_value(type)
        return made

    @classmethod
    def _from_fields_(cls, fields: Mapping[str, Any]) -> Any:
        """The value that has these, which are not checked."""
        made = object.__new__(cls)
        vars(made).update(fields)
        return made

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._fields_:
            if isinstance(getattr(type(self), name, None), property):
                return super().__setattr__(name, value)
            hint = suggest(name, self._fields_) or f"its fields are ({', '.join(self._fields_)})"
            raise AttributeError(f"{type(self).__name__} has no field `{name}`; {hint}")
        declared = self._fields_[name].type
        if value is None and not self._from_tree_:
            is_array = isinstance(declared, ArrayType) or is_indexed_type(declared)
            value = None if is_array else self._initial_(name)
        elif not (self._from_tree_ and (value is None or type(value) is int)):
            try:
                value = _field_value(value, declared)
            except COMPLAINTS as error:
                raise restated(error, f"the field `{type(self).__name__}.{name}`") from None
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete `{type(self).__name__}.{name}`; set it to None")

    def __copy__(self) -> Self:
        made = object.__new__(type(self))
        vars(made).update((name, _fresh(value)) for name, value in vars(self).items())
        return made

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={vars(self)[name]!r}" for name in self._fields_)
        return f"{type(self).__name__}({fields})"

    def assign(self, value: Self) -> None:
        """Set every field from another instance."""
        vars(self).update(vars(copy.copy(as_value(value, type(self)))))

    def to(self, device: Any) -> Self:
        """A copy whose arrays are on `device`. Those that are there already are shared."""
        made = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Struct):
                vars(made)[name] = Struct.to(value, device)
            elif isinstance(type_of(value), ArrayType) or isinstance(value, IndexedValue):
                vars(made)[name] = value.to(device)
        return made

    @classmethod
    def numpy_dtype(cls) -> np.dtype[Any]:
        """The structured dtype that has this struct's layout."""
        return cls._numpy_

    def numpy_value(self) -> tuple[Any, ...]:
        """The fields as an element of a NumPy array of `numpy_dtype()`."""
        return record_of(self, _own_array)


def blank_value(type: Any) -> Any:
    """Zero, an absent array, or a struct with its defaults."""
    if is_indexed_type(type):
        return None
    if getattr(type, "_is_optional_", False):
        return type._zeros_()
    return None if isinstance(type, ArrayType) else type()


def _field_value(value: Any, expected: Any) -> Any:
    """Other libraries' arrays are checked by the launch: under `vmap` they have more axes."""
    if value is None:
        return blank_value(expected)
    if is_read_by_dynamo() and (is_tensor(value) or type(value) in (bool, int, float, tuple)):
        return value  # It could not follow a conversion, and the launch makes the same checks.
    if is_tensor(value) and not (isinstance(expected, ArrayType) or is_struct_type(expected)):
        if not is_only_numbers(value, expected._shape_):
            return value.clone()
    if (is_jax_array(value) or isinstance(value, StandIn)) and not is_struct_type(expected):
        return value
    if isinstance(expected, ArrayType):
        protocols = "__dlpack__", "__array_interface__", "__cuda_array_interface__"
        shareable = any(hasattr(value, protocol) for protocol in protocols)
        shareable |= getattr(value, "_is_labelled_", False)
        if type_of(value) is expected or (shareable and type_of(value) is None):
            return value
        raise TypeError(
            f"expected {expected}, but got {describe(value)}; assign such an array, or None"
        )
    converted = as_value(value, expected)
    if isinstance(converted, IndexedValue):
        return converted
    if not isinstance(converted, ScalarValue):
        return copy.copy(converted) if converted is value else converted
    if isinstance(value, ScalarValue):
        return converted
    # A Python number reads back as it was written, and is rounded on its way to a kernel.
    return value if type(value) is type(converted.value) else converted.value


def _own_array(value: Any, expected: ArrayType) -> Any:
    if type_of(value) is not expected:
        raise TypeError(f"expected {expected}, but got {describe(value)}; wrap it in an array")
    value._note_described()
    return value


def record_of(instance: Struct, as_array: Callable[[Any, ArrayType], Any]) -> tuple[Any, ...]:
    """What NumPy can assign to an element. `as_array` gives each array that has to be described."""
    record = []
    for name, (declared, _) in type_of(instance)._fields_.items():
        try:
            record.append(_stored(vars(instance)[name], declared, as_array))
        except COMPLAINTS as error:
            raise restated(error, f"the field `{type(instance).__name__}.{name}`") from None
    return tuple(record)


def _stored(value: Any, declared: Any, as_array: Callable[[Any, ArrayType], Any]) -> Any:
    if isinstance(declared, ArrayType):
        words = bytes(size_of(declared)) if value is None else as_array(value, declared)._words
        address, *axes = np.frombuffer(words, np.int64).tolist()
        return address, axes[: declared.ndim], axes[declared.ndim :]
    value = as_value(value, declared)
    if is_struct_type(declared):
        return record_of(value, as_array)
    return value._data.tolist() if isinstance(value, Composite) else value.value


def is_struct_type(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, Struct)


def holds_arrays(type: Any) -> bool:
    """Whether a value of any type is an array or has one among its leaves."""
    return isinstance(type, ArrayType) or getattr(type, "_holds_arrays_", False)


def leaves(type: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The dotted name and type of each scalar, composite and array in a value of any type."""
    if is_struct_type(type):
        for member, field in type._fields_.items():
            yield from leaves(field.type, f"{name}.{member}")
    else:
        yield name, type


def leaf_getters(type: Any, path: str = "") -> Iterator[Callable[[Any], Any]]:
    """For each of a struct's `leaves`, what takes it from an instance."""
    for name, field in type._fields_.items():
        if is_indexed_type(field.type):  # The field may hold None.
            whole = operator.attrgetter(path + name)
            yield from (functools.partial(_member, whole, x) for x in field.type._fields_)
        elif is_struct_type(field.type):
            yield from leaf_getters(field.type, f"{path}{name}.")
        else:
            yield operator.attrgetter(path + name)


def _member(whole: Callable[[Any], Any], name: str, instance: Any) -> Any:
    return getattr(whole(instance), name, None)


def _field_types(c: type, caller: FrameType) -> dict[str, Any]:
    types = {name: field.type for name, field in getattr(c, "_fields_", {}).items()}
    module = getattr(sys.modules.get(c.__module__), "__dict__", {})
    scope = ChainMap(dict(vars(c)), caller.f_locals, caller.f_globals, module)
    for name, annotation in inspect.get_annotations(c).items():
        subject = f"the field `{c.__name__}.{name}`"
        try:
            while isinstance(annotation, str):
                annotation = eval(annotation, {}, scope)
        except (NameError, AttributeError) as error:
            raise TypeError(f"{subject} has the type {annotation!r}, but {error}") from None
        member = canonical_type(annotation)
        if isinstance(member, ArrayType) and member.ndim is None:
            member = ArrayType(member.dtype, 1)
        if member is None or is_generic(member):
            raise TypeError(
                f"{subject} cannot have the type {type_name(annotation)}; give it a concrete "
                "scalar, vector, matrix, struct or array type"
            )
        types[name] = member
    return types


def _defaults(c: type, types: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    defaults = dict(getattr(c, "_defaults_", {}))
    specified = vars(c).get("__dataclass_fields__", {})
    for name, declared in types.items():
        value = vars(c).get(name, dataclasses.MISSING)
        specification = specified.get(name, value)
        factory: Any = dataclasses.MISSING
        if isinstance(specification, dataclasses.Field):
            value, factory = specification.default, specification.default_factory
        try:
            if factory is not dataclasses.MISSING:
                defaults[name] = functools.partial(_made_by, factory, declared)
                defaults[name]()
            elif value is None:
                defaults.pop(name, None)
            elif value is not dataclasses.MISSING:
                defaults[name] = functools.partial(_fresh, _field_value(value, declared))
        except COMPLAINTS as error:
            raise restated(error, f"the default of `{c.__name__}.{name}`") from None
    return defaults


def _made_by(factory: Callable[[], Any], declared: Any) -> Any:
    return _field_value(factory(), declared)


def _fresh(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, Composite | Struct) else value


def _refuse_initialisers(c: type) -> None:
    """A kernel could not run one, and a struct must start the same there as in Python."""
    for name in "__init__", "__post_init__":
        code = getattr(vars(c).get(name), "__code__", None)
        is_generated = dataclasses.is_dataclass(c) and name == "__init__"
        if code and not (is_generated and code.co_filename.startswith("<string")):
            raise TypeError(
                f"the struct `{c.__name__}` defines `{name}` at {code.co_filename}:"
                f"{code.co_firstlineno}, which would never run; give its fields defaults, as in "
                "`mass: float = 1.0`, or make instances in a function"
            )


def _define(c: type, caller: FrameType) -> Any:
    if not isinstance(c, type):
        raise TypeError(f"`struct` decorates a class, not {c!r}")
    _refuse_initialisers(c)
    types, origin = _field_types(c, caller), origin_of(c, caller.f_locals)
    if origin is None or not origin.is_top_level:
        return Struct._derived_(c, types)
    made = previous_version(metaclass_for(type(c)), origin)
    if made is None or not _updated_in_place(made, c, types):
        made = Struct._derived_(c, types)
    struct_versions.note_definition(made, origin)
    return made


def _updated_in_place(old: Any, c: type, types: Mapping[str, Any]) -> bool:
    """Gives an earlier version of a struct the new methods and defaults, if it has these fields."""
    if [(name, field.type) for name, field in old._fields_.items()] != list(types.items()):
        return False
    defaults = _defaults(c, types)
    try:
        old.cls = c
    except TypeError:  # Python cannot swap the bases, as when one extends the old struct itself.
        return False
    old._defaults_, old.__doc__ = defaults, c.__doc__
    return True


def _class_attributes(c: type, types: Mapping[str, Any]) -> dict[str, Any]:
    layout: Any = {"names": list(types), "formats": [*map(numpy_dtype_of, types.values())]}
    if not types:
        layout["itemsize"] = 1
    dtype = np.dtype(layout, align=True)
    if dtype.itemsize > _LARGEST:
        raise ValueError(
            f"the struct `{c.__name__}` takes {dtype.itemsize:,} bytes, past the limit of "
            f"{_LARGEST:,}; keep its large fields in arrays"
        )
    offsets: Any = dtype.fields
    return {
        "key": c.__qualname__.replace(".", "__").replace("<locals>", "locals"),
        "_fields_": {name: Field(member, offsets[name][1]) for name, member in types.items()},
        "_defaults_": _defaults(c, types),
        "_numpy_": dtype,
        "_size_": dtype.itemsize,
        "_alignment_": dtype.alignment,
        "_holds_arrays_": any(map(holds_arrays, types.values())),
        "__init__": Struct.__init__,
        "__module__": c.__module__,
        "__qualname__": c.__qualname__,
        "__doc__": c.__doc__,
    }


@overload
def struct(c: type[T], *, module: object = None) -> type[T]: ...
@overload
def struct(c: None = None, *, module: object = None) -> Callable[[type[T]], type[T]]: ...
def struct(c: type | None = None, *, module: object = None) -> Any:
    """Make a class with annotated fields into a type for kernels, arrays and JAX.

    `module` is accepted as in Warp; a struct has no options, so it changes nothing.
    """
    if c is None:
        return lambda c: _define(c, sys._getframe(1))
    return _define(c, sys._getframe(1))
