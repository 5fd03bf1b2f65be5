"""Which neighbours are present.

A field has a boolean mask for each local dimension that it got from a table with a skip value, and
an element is present where all are true. They are kept apart, since a reduction over one such
dimension ends that one's mask alone. Missing elements hold zero.
"""

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

from treadle._fields.domains import Dimension
from treadle._fields.layout import namespace, spread, widened

# The key is None for a table without a local dimension.
Masks: TypeAlias = dict[Dimension | None, Any]


def merged(all_masks: Iterable[Masks]) -> Masks:
    result: Masks = {}
    for masks in all_masks:
        for key, mask in masks.items():
            known = result.get(key, mask)
            result[key] = mask if known is mask else _both(known, mask)
    return result


def presence(masks: Masks) -> Any:
    return functools.reduce(_both, masks.values())


def _both(a: Any, b: Any) -> Any:
    return namespace(a, b).logical_and(a, b)


def filled(array: Any, masks: Masks, components: tuple[int, ...], value: Any) -> Any:
    """Selects, and never multiplies, so that no NaN passes in either direction."""
    if not masks:
        return array
    present = widened(presence(masks), components)
    if array.dtype == bool and type(value) is int:
        value = bool(value)
    return namespace(array, present, value).where(present, array, value)


def packed(masks: Masks, shape: tuple[int, ...], xp: Any) -> tuple[tuple[Any, ...], Any]:
    """The keys, and one leaf. It has the field's full shape, so that JAX can map any axis."""
    keys = tuple(sorted(masks, key=repr))
    layers = [spread(xp.asarray(masks[key]), shape) for key in keys]
    return keys, layers[0] if len(keys) == 1 else xp.stack(layers, axis=-1)


def unpacked(keys: tuple[Any, ...], leaf: Any) -> Masks:
    if len(keys) == 1:
        return {keys[0]: leaf}
    return {key: leaf[..., layer] for layer, key in enumerate(keys)}
