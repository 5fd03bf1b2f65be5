"""Makes all devices raise the failure of the first thread that had one.

native/core/verdict.h says why, and has the layout of a report.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from treadle._jax import attribute, platforms
from treadle._jax.partition import collectives
from treadle._jax.partition.grid import DeviceGrid
from treadle._pipeline.parts import Part

_FAILED, _COORDINATES = 0, 3


def after_agreeing(
    results: dict[int, Any], report: Any, part: Part, grid: DeviceGrid, platform: platforms.Platform
) -> dict[int, Any]:
    """The same results, which nothing can use until it is known that no device has failed."""

    def call(format: int, operands: Sequence[Any], count: int) -> Any:
        outputs = [jax.core.ShapedArray(x.shape, x.dtype) for x in operands[:count]]
        aliases = {k: k for k in range(count)}
        function = jax.ffi.ffi_call(platform.target, outputs, input_output_aliases=aliases)
        return function(*operands, launch=attribute.bare(format))

    def raise_the_first() -> Any:
        return call(attribute.VERDICT_FORMAT, [_first(report, part, grid)], 1)[0][0]

    # XLA keeps collectives in order, so no device starts one that follows the verdict's.
    failed = collectives.greatest(report[_FAILED], grid.everyone)
    passed = jax.lax.cond(failed != 0, raise_the_first, lambda: failed)
    filled = {index: result for index, result in results.items() if result.size}
    fenced = call(attribute.FENCE_FORMAT, [*filled.values(), passed], len(filled))
    return results | dict(zip(filled, fenced, strict=True))


def _first(report: Any, part: Part, grid: DeviceGrid) -> Any:
    """With its thread's coordinates in the whole launch."""
    extents, first_thread = part.reach.sizes.extents, part.program.first_thread
    origins = ((0,) * len(extents) + first_thread)[-len(extents) :]
    number: Any = 0
    for axis, (extent, origin) in enumerate(zip(extents, origins, strict=True)):
        coordinate = report[_COORDINATES + axis] - origin
        if window := part.division.threads.get(axis):
            coordinate = (
                coordinate + grid.own(axis, list(map(window.start, window.blocks)))
            ) % extent
        report = report.at[_COORDINATES + axis].set(coordinate + origin)
        number = number * extent + coordinate
    is_first = report[_FAILED] != 0
    for key in number, collectives.device_number().astype(np.int64):
        key = jnp.where(is_first, key, np.iinfo(np.int64).max)
        is_first &= key == collectives.least(key, grid.everyone)
    return collectives.total(jnp.where(is_first, report, 0), grid.everyone)
