"""Structs and fields. The rest of the package sees only their leaves, under dotted names."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from treadle._functional.callables.mistakes import check_returned
from treadle._functional.callables.tracer import Placeholder
from treadle._functional.labels import labelled
from treadle._functional.signature import Role, Signature, in_opaque_structs
from treadle._pipeline import Parameter
from treadle._runtime.deferred import Deferred
from treadle._types import SCALAR_TYPES, ArrayType, is_struct_type, leaves


def flat_signature(declared: Signature) -> Signature:
    parameters, roles = [], []
    for (root, type), role in zip(declared.parameters, declared.roles, strict=True):
        for name, leaf in leaves(type, root):
            parameters.append(Parameter(name, leaf))
            if name in declared.in_out_members:
                roles.append(Role.IN_OUT)
            else:
                roles.append(role if isinstance(leaf, ArrayType) else Role.INPUT)
    shapeless = in_opaque_structs(declared.parameters)
    return Signature(
        declared.framework, declared.name, tuple(parameters), tuple(roles), shapeless=shapeless
    )


def taking_leaves(function: Callable[..., object], declared: Signature) -> Callable[..., object]:
    def call(*flat: Any) -> None:
        remaining = iter(flat)
        arguments = [_assembled(type, remaining) for _, type in declared.parameters]
        before = dict(_returned_members(declared, arguments))
        check_returned(declared, arguments, function(*arguments))
        for name, value in _returned_members(declared, arguments):
            if value is not before[name]:
                raise TypeError(
                    f"`{declared.name}` assigns to `{name}`, but only the elements of an in-out "
                    "struct's arrays are returned; write to those, as with `copy`"
                )

    return call


def with_labels(function: Callable[..., object], given: Sequence[Any]) -> Callable[..., object]:
    """`function` takes leaves, and gets a field for each placeholder that has a domain."""
    domains = [each.domain if isinstance(each, Placeholder) else None for each in given]
    return (
        (lambda *flat: function(*map(labelled, flat, domains)))
        if any(x is not None for x in domains)
        else function
    )


def _assembled(type: Any, remaining: Iterator[Any]) -> Any:
    if not is_struct_type(type):
        return next(remaining)
    instance = object.__new__(type)
    for name, field in type._fields_.items():
        value = _assembled(field.type, remaining)
        if isinstance(value, Deferred) or field.type not in SCALAR_TYPES:
            vars(instance)[name] = value
        else:
            setattr(instance, name, value)
    return instance


def _returned_members(declared: Signature, arguments: list[Any]) -> Iterator[tuple[str, Any]]:
    for (root, type), value in zip(declared.parameters, arguments, strict=True):
        for name, _ in leaves(type, root) if is_struct_type(type) else ():
            if root in declared.results or name in declared.results:
                member = value
                for field in name.split(".")[1:]:
                    member = vars(member)[field]
                yield name, member
