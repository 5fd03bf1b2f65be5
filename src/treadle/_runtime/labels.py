"""Turns a launch over a domain, or on fields, into one of another kernel on plain arrays."""

import copy
from collections.abc import Sequence
from typing import Any

from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._kernel import Kernel
from treadle._pipeline import Parameter
from treadle._pipeline.placement import array_of, placement_of
from treadle._runtime.arguments import arguments_for
from treadle._runtime.inference import specialised_for
from treadle._types import Struct, leaves


def has_labels(dim: object, *argument_lists: object) -> bool:
    lists = [each for each in argument_lists if isinstance(each, Sequence)]
    return isinstance(dim, Domain) or any(_holds_field(x) for each in lists for x in each)


def _holds_field(value: object) -> bool:
    if isinstance(value, Struct):
        return any(map(_holds_field, vars(value).values()))
    return isinstance(value, Field)


def without_labels(
    kernel: Kernel, dim: Any, inputs: Any, outputs: Any
) -> tuple[Kernel, Any, list[Any], tuple[()]]:
    domains: dict[str, Domain] = {}

    def plain(value: Any, parameter: Parameter) -> Any:
        if isinstance(value, Field):
            domains[parameter.name] = value.domain
            return array_of(
                value, parameter, f"kernel `{kernel.key}`, parameter `{parameter.name}`"
            )
        if not _holds_field(value):
            return value
        made = copy.copy(value)
        for name, member in value._fields_.items():
            at = Parameter(f"{parameter.name}.{name}", member.type)
            vars(made)[name] = plain(vars(value)[name], at)
        return made

    given = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
    arguments = list(map(plain, given, kernel._parameters))
    special = specialised_for(kernel, arguments)
    flat = [Parameter(*leaf) for name, type in special._parameters for leaf in leaves(type, name)]
    fields = [(each, domains[each.name]) for each in flat if each.name in domains]
    launch = dim if isinstance(dim, Domain) else None
    placed = special._placed(placement_of(kernel.key, launch, fields))
    return placed, dim if launch is None else launch.shape, arguments, ()
