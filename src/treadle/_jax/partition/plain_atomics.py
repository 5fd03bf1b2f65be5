"""Combines the devices' results of atomics whose order does not matter, and that cannot round."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._ir.ops import Update
from treadle._jax.partition import collectives
from treadle._types.brain_float import kind_of


def total(start: Any, own: Any, groups: collectives.Rows) -> Any:
    """For integers, and for floats whose sums need not be exact. `own` started at zero."""
    added = collectives.total(_in_32_bits(own), groups).astype(start.dtype)
    # XLA would flush the integers of a struct that travels as floats.
    return jnp.where(added == 0, start, start + added)


def extremum(update: Update, own: Any, groups: collectives.Rows) -> Any:
    """As the atomics, it ignores NaN and puts -0.0 below 0.0. `own` includes the start."""
    combine = collectives.least if update is Update.MIN else collectives.greatest
    if kind_of(own.dtype) != "f":
        return combine(_in_32_bits(own), groups).astype(own.dtype)
    integer = np.dtype(f"i{own.dtype.itemsize}")
    limits = np.iinfo(integer)

    def flipped(bits: Any) -> Any:
        """Between a float's bits and an integer in the same order, either way."""
        return jnp.where(bits < 0, bits ^ limits.max, bits)

    loser = limits.max if update is Update.MIN else limits.min
    keys = jnp.where(own != own, loser, flipped(lax.bitcast_convert_type(own, integer)))
    best = combine(_in_32_bits(keys), groups).astype(integer)
    return jnp.where(best == loser, own, lax.bitcast_convert_type(flipped(best), own.dtype))


def _in_32_bits(values: Any) -> Any:
    """Not every platform can reduce narrower numbers."""
    is_narrow = values.dtype.itemsize < 4
    return values.astype(f"{kind_of(values.dtype)}4") if is_narrow else values
