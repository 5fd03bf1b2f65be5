"""Takes struct arguments apart into their leaves, under dotted names, and puts results back."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from treadle._functional.signature import Signature
from treadle._pipeline import Parameter
from treadle._types import ArrayType, is_struct_type
from treadle._types.conversion import as_value, restated


def leaves_of(
    signature: Signature, parameters: Sequence[Parameter], arguments: Sequence[Any]
) -> dict[str, Any]:
    pairs = zip(parameters, arguments, strict=False)
    return dict(leaf for each in pairs for leaf in _taken_apart(signature, *each))


def results_from(
    signature: Signature,
    parameters: Sequence[Parameter],
    arguments: Sequence[Any],
    arrays: Mapping[str, Any],
) -> list[Any]:
    """What a call returns, given the `arrays` that it has made or changed."""
    pairs = zip(parameters, arguments, strict=False)
    structs = {name: value for (name, type), value in pairs if is_struct_type(type)}
    return [
        _updated(structs[name], name, arrays) if name in structs else arrays[name]
        for name in signature.results
    ]


def _taken_apart(signature: Signature, at: Parameter, value: Any) -> Iterator[tuple[str, Any]]:
    if not is_struct_type(at.type):
        yield at.name, value
        return
    try:
        members = vars(as_value(value, at.type))
    except TypeError as error:
        raise restated(error, signature.blame(at)) from None
    for name, field in at.type._fields_.items():
        yield from _taken_apart(
            signature, Parameter(f"{at.name}.{name}", field.type), members[name]
        )


def _updated(instance: Any, path: str, arrays: Mapping[str, Any]) -> Any:
    """A copy of a struct, with those of its members replaced that are in `arrays`."""
    made = copy.copy(instance)
    for name, field in instance._fields_.items():
        member = f"{path}.{name}"
        if is_struct_type(field.type):
            vars(made)[name] = _updated(vars(instance)[name], member, arrays)
        elif member in arrays and isinstance(field.type, ArrayType):
            vars(made)[name] = arrays[member]
    return made
