"""The domains of a call's launch and results, given those of its fields."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._functional.shapes import Shape, ShapesByName, Stated
from treadle._functional.signature import Role, Signature
from treadle._pipeline import Parameter
from treadle._pipeline.placement import Placement, placement_of
from treadle._types import ArrayType


class Labels(NamedTuple):
    placement: Placement
    results: tuple[Domain | None, ...]

    def attached(self, arrays: Sequence[Any]) -> list[Any]:
        return [labelled(*pair) for pair in zip(arrays, self.results, strict=True)]


def labelled(array: Any, domain: Domain | None) -> Any:
    """For a framework's arrays or ours."""
    if domain is None:
        return array
    shape = (*array.shape, *getattr(array.dtype, "_shape_", ()))
    return Field._over(domain, array, shape[domain.ndim :])


def labels_of(
    signature: Signature,
    shapes: Sequence[Shape | None],
    domains: Sequence[Domain | None],
    launch_dims: Stated,
    output_dims: ShapesByName,
    launch_axes: int,
) -> Labels | None:
    launch, fields = domains_of(signature, shapes, domains, launch_dims, output_dims, launch_axes)
    if launch is None and not fields:
        return None
    domain_of = {parameter.name: domain for parameter, domain in fields}
    roles = zip(signature.parameters, signature.roles, strict=True)
    results = [domain_of.get(parameter.name) for parameter, role in roles if role is not Role.INPUT]
    return Labels(placement_of(signature.name, launch, fields), tuple(results))


def domains_of(
    signature: Signature,
    shapes: Sequence[Shape | None],
    domains: Sequence[Domain | None],
    launch_dims: Stated,
    output_dims: ShapesByName,
    launch_axes: int,
) -> tuple[Domain | None, list[tuple[Parameter, Domain]]]:
    """The launch's and the parameters'. A default shape brings along the domain that it has."""
    stated = dict(output_dims)
    given = [
        (parameter, domain)
        for parameter, shape, domain in zip(signature.passed, shapes, domains, strict=True)
        if shape is not None and isinstance(parameter.type, ArrayType)
        if parameter.name not in signature.shapeless
    ]
    inputs = [
        (p.type.ndim, x if x is not None and x.ndim == p.type.ndim else None) for p, x in given
    ]
    if launch_dims is None:
        launch_dims = inputs[0][1] if inputs else stated[signature.outputs[0].name]
        rank = inputs[0][0] if inputs else signature.outputs[0].type.ndim
    else:
        rank = launch_dims.ndim if isinstance(launch_dims, Domain) else len(launch_dims)
    model = launch_dims if isinstance(launch_dims, Domain) else None
    launch = None
    if model is not None and launch_axes:
        launch = Domain(dims=model.dims[:launch_axes], ranges=model.ranges[:launch_axes])
    by_rank = dict(reversed([(rank, model), *inputs, (launch_axes, launch)]))
    for parameter in signature.outputs:
        chosen = stated.get(parameter.name, by_rank.get(parameter.type.ndim))
        given.append((parameter, chosen if isinstance(chosen, Domain) else None))
    fields = [(parameter, domain) for parameter, domain in given if domain is not None]
    domain_of = {parameter.name: domain for parameter, domain in fields}
    for name, domain in stated.items():
        if isinstance(domain, Domain) and domain != domain_of.get(name):
            raise ValueError(
                f"kernel `{signature.name}`: `output_dims` puts `{name}` on {domain}, but an "
                "in-out argument keeps its labels; leave it out of `output_dims`"
            )
    return launch, fields
