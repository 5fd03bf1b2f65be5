"""Gets a call past Dynamo, the part of `torch.compile` that reads Python's bytecode.

Dynamo cannot follow a compiler, so it puts the whole call in its graph as one node. A later stage
runs that node on tensors that hold nothing, and records the operators that it binds. Dynamo does
read the functions here, up to that node, and so guards on all that they look at.
"""

import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from treadle import _settings
from treadle._arrays import array
from treadle._frontend.function import registrations
from treadle._functional.signature import Signature
from treadle._runtime.resources import Resource
from treadle._torch.binding import in_dynamos_graph
from treadle._torch.dynamo import runs_as_dynamo_reads
from treadle._torch.framework import plain_number
from treadle._torch.outside import ReadArray
from treadle._types import ArrayType, Composite, ScalarValue, Struct, is_struct_type
from treadle._types.structs import holds_arrays

is_compiling = torch.compiler.is_dynamo_compiling

# A node's arguments are tensors, numbers, texts and containers, so all else goes by a name.
_by_name: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_made_in_graphs: list[object] = []  # Nothing else holds these.
_CLASS, _COMPOSITE = "its class", "a composite"  # No field has such a name.


def _new_name(named: object) -> str:
    _by_name[name := f"{getattr(named, '__name__', '')} {next(_numbers)}"] = named
    return name


class Handle(NamedTuple):
    """All that Dynamo needs to know of a wrapper."""

    name: str
    # For each result that is a struct, the position and name of the argument that it updates.
    updated: tuple[tuple[int, str] | None, ...]


def handle_for(wrapper: object, signature: Signature) -> Handle:
    names = [name for name, _ in signature.passed]
    structs = [name for name, type in signature.passed if is_struct_type(type)]
    updated = tuple((names.index(x), x) if x in structs else None for x in signature.results)
    return Handle(_new_name(wrapper), updated)


def made_in_graph(make: Callable[..., Any], *arguments: Any) -> Callable[..., list[Any]]:
    """Stands for a wrapper that a compiled function makes. That is made just once, now."""
    handle = _handle_of_new(make, *arguments)

    def call(*args: Any, **kwargs: Any) -> list[Any]:
        if is_compiling():
            return call_in_graph(handle, args, kwargs)
        results: list[Any] = _by_name[handle[0]](*args, **kwargs)
        return results

    return call


@runs_as_dynamo_reads
def _handle_of_new(make: Callable[..., Any], *arguments: Any) -> Any:
    _made_in_graphs.append(wrapper := make(*arguments))
    return tuple(wrapper._handle)


def call_in_graph(handle: Handle, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    wrapper, all_updated = handle
    _allow_in_graph()
    # So that a new setting or helper compiles the function again, as it would change an eager call.
    version = id(_settings.in_force), registrations.count
    named = {name: _packed(value) for name, value in kwargs.items()}
    arrays = iter(_call(wrapper, version, [_packed(x) for x in args], named))
    results = []
    for updated in all_updated:
        if updated is None:
            results.append(next(arrays))
        else:
            position, name = updated
            given = args[position] if position < len(args) else kwargs[name]
            results.append(_with_arrays(given, arrays))
    return results


def _call(name: str, version: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The results, with each struct replaced by its arrays."""
    named = {name: _unpacked(value) for name, value in kwargs.items()}
    with in_dynamos_graph():
        results = _by_name[name](*map(_unpacked, args), **named)
    return [array for result in results for array in _arrays_in(result)]


@runs_as_dynamo_reads
def _allow_in_graph() -> None:
    """Only now, since importing Dynamo takes seconds."""
    torch.compiler.allow_in_graph(_call)


@runs_as_dynamo_reads
def _name_of(cls: type) -> str:
    return _new_name(cls)


@runs_as_dynamo_reads
def _name_of_reader(value: Composite) -> str:
    """Dynamo guards on the value's identity, but cannot see its components change. So the graph
    reads those each time that it runs."""
    _made_in_graphs.append(reader := ReadArray(value._data))
    return _new_name(reader)


def _packed(value: Any) -> Any:
    if isinstance(value, Struct):
        fields = {name: _packed(getattr(value, name)) for name in value._fields_}
        return {_CLASS: _name_of(type(value)), **fields}
    if isinstance(value, Composite):
        return {_COMPOSITE: _name_of_reader(value)}
    if isinstance(value, ScalarValue):
        return {_CLASS: _name_of(type(value)), "value": value.value}
    if isinstance(value, Resource):
        return value._entry.id
    if isinstance(value, array):
        raise TypeError(
            "`torch.compile` cannot take a Treadle array as an argument; convert it with "
            "`to_torch` outside the compiled function"
        )
    return torch.as_tensor(value) if isinstance(value, np.ndarray) else value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict) and _COMPOSITE in value:
        return _by_name[value[_COMPOSITE]].after(())
    if not (isinstance(value, dict) and _CLASS in value):
        return value
    cls = _by_name[value[_CLASS]]
    if not is_struct_type(cls):
        return cls(plain_number(value["value"]))
    return cls._from_fields_({name: _unpacked(value[name]) for name in cls._fields_})


def _arrays_in(value: Any) -> list[Any]:
    if not isinstance(value, Struct):
        return [] if value is None else [value]
    names = [name for name, field in value._fields_.items() if holds_arrays(field.type)]
    return [array for name in names for array in _arrays_in(getattr(value, name))]


def _with_arrays(struct: Any, arrays: Iterator[Any]) -> Any:
    made = object.__new__(type(struct))
    for name, field in struct._fields_.items():
        value = getattr(struct, name)
        if isinstance(value, Struct):
            value = _with_arrays(value, arrays)
        elif value is not None and isinstance(field.type, ArrayType):
            value = next(arrays)
        object.__setattr__(made, name, value)
    return made
