"""Arrays that no longer fit their domain: the error, and finding the axes that need names."""

from typing import Any

from treadle._fields.domains import Domain


def misfit(domain: Domain, expected: tuple[int, ...], leaf: Any, what: str) -> Exception:
    shape = getattr(leaf, "shape", None)
    if not isinstance(shape, tuple):
        return TypeError(
            f"This field on {domain} holds {leaf!r} in place of its {what}, so it can only serve "
            "as a pytree. Make one that has data with `as_field`."
        )
    if len(shape) > len(expected):
        remedy = (
            "`vmap`, `scan` or a Jacobian has added axes. Name them with "
            "`field.label_axes(Dim, axis=...)`, or map with `fields.vmap(fn, over=Dim)`."
        )
    elif len(shape) < len(expected):
        remedy = (
            "`vmap` or `scan` has taken a labelled axis away. Map with `fields.vmap(fn, over=Dim)`"
            ", or label what is left with `as_field(domain, field.ndarray)`."
        )
    else:
        remedy = (
            "If `shard_map` has split or joined it, rebuild it on the domain that it now has, with "
            "`as_field(domain, field.ndarray)`."
        )
    return ValueError(
        f"This field's {what} has shape {shape}, but {domain} needs shape {expected}. {remedy}"
    )


def new_axis(shape: tuple[int, ...], expected: tuple[int, ...], count: int, axis: Any) -> int:
    """Where `count` adjacent axes were put into `expected` to make `shape`. It never guesses."""
    places = range(len(expected) + 1)
    fitting = [
        place
        for place in places
        if len(shape) == len(expected) + count
        and shape[:place] + shape[place + count :] == expected
        and axis in (None, place, place - len(places))
    ]
    if not fitting:
        at = "" if axis is None else f" at axis {axis}"
        raise ValueError(
            f"The array's shape {shape} is not the domain's {expected} with {count} more{at}. "
            "Name each new axis, or label all axes with `as_field(domain, field.ndarray)`."
        )
    if len(fitting) > 1:
        raise ValueError(
            f"In shape {shape}, the new axes could start at any of {fitting}. Pass `axis=0` after "
            "`vmap` or `scan`, or `axis=-1` for a Jacobian with respect to an array."
        )
    return fitting[0]
