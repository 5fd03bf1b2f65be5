"""`jax.vmap` over a named dimension."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from treadle._fields import layout
from treadle._fields.construction import as_field
from treadle._fields.domains import Dimension, Domain, check_dimensions, merged_order
from treadle._fields.field import Field


def vmap(fn: Callable[..., Any], over: Dimension) -> Callable[..., Any]:
    """Maps `fn` over a dimension, which its arguments lose and its results gain.

    Every field among the arguments that has the dimension is mapped, on the range that they share.
    All else is passed whole. A result that is a number, vector or matrix becomes a field.
    """
    check_dimensions([over])

    @functools.wraps(fn)
    def mapped(*arguments: Any, **named: Any) -> Any:
        import jax

        leaves, tree = jax.tree.flatten((arguments, named), is_leaf=_is_field)
        places = [i for i, x in enumerate(leaves) if _is_field(x) and over in x.domain.dims]
        if not places:
            raise ValueError(f"No argument is a field with {over!r}, so there is nothing to map.")
        shared = layout.intersection([Domain(leaves[i].domain[over]) for i in places])
        if not shared.is_finite():
            raise ValueError(f"{over} is unbounded in every argument, so it cannot be mapped.")
        inputs = [leaves[i]._on(leaves[i].domain._replacing(over, *shared)) for i in places]
        axes = [field.domain.dim_index(over) for field in inputs]

        def on_one(*slices: Field) -> Any:
            given = list(leaves)
            for place, field in zip(places, slices, strict=True):
                given[place] = _relabelled(field, field.domain._replacing(over))
            arguments, named = jax.tree.unflatten(tree, given)
            return fn(*arguments, **named)

        def label(result: Any) -> Field:
            if not _is_field(result):
                return as_field(shared, result)
            own = result.domain
            field = _relabelled(result, Domain(*shared, *own))
            model = [dim for dim in inputs[0].domain.dims if dim in field.domain.dims]
            order = merged_order(own.dims, model)
            return field._on(Domain(*(field.domain[dim] for dim in order)))

        return jax.tree.map(label, jax.vmap(on_one, in_axes=axes)(*inputs), is_leaf=_is_field)

    return mapped


def _is_field(value: Any) -> bool:
    return isinstance(value, Field)


def _relabelled(field: Field, domain: Domain) -> Field:
    field = copy.copy(field)
    field.domain = domain
    field._labelled()
    return field
