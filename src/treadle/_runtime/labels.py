"""Turns a launch over a domain, or on fields, into one of another kernel on plain arrays."""

from collections.abc import Sequence
from typing import Any

from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._kernel import Kernel
from treadle._pipeline.placement import array_of, placement_of
from treadle._runtime.arguments import arguments_for
from treadle._runtime.inference import specialised_for


def has_labels(dim: object, *argument_lists: object) -> bool:
    lists = [each for each in argument_lists if isinstance(each, Sequence)]
    return isinstance(dim, Domain) or any(isinstance(x, Field) for each in lists for x in each)


def without_labels(
    kernel: Kernel, dim: Any, inputs: Any, outputs: Any
) -> tuple[Kernel, Any, list[Any], tuple[()]]:
    arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
    domains = {k: x.domain for k, x in enumerate(arguments) if isinstance(x, Field)}
    for k in domains:
        blame = f"kernel `{kernel.key}`, parameter `{kernel._parameters[k].name}`"
        arguments[k] = array_of(arguments[k], kernel._parameters[k], blame)
    special = specialised_for(kernel, arguments)
    fields = [(special._parameters[k], domain) for k, domain in domains.items()]
    launch = dim if isinstance(dim, Domain) else None
    placed = special._placed(placement_of(kernel.key, launch, fields))
    return placed, dim if launch is None else launch.shape, arguments, ()
