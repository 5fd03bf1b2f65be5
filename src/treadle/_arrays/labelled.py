"""Fields that hold our own arrays, as those in a `jax_callable` do."""

import copy
from typing import Any

from treadle._arrays.storage import Storage
from treadle._fields.field import Field
from treadle._fields.layout import check_covers


def holds_our_array(value: object) -> bool:
    return isinstance(value, Field) and isinstance(value.ndarray, Storage)


def labelled_like(model: Any, array: Any) -> Any:
    field = copy.copy(model)
    field.ndarray = array
    return field


def arrays_to_copy(dest: Any, src: Any) -> tuple[Any, Any]:
    """`src` must cover `dest`, with its dimensions in the same order."""
    if dest.domain.dims != src.domain.dims:
        raise ValueError(f"a field on {src.domain} cannot be copied to one on {dest.domain}")
    check_covers(src.domain, dest.domain)
    return dest._held(), src[dest.domain]._held()
