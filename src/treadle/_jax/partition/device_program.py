"""What each device runs in place of a divided launch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from treadle._functional.launch import PureLaunch
from treadle._ir.ops import Update
from treadle._ir.scalars import BF16, Scalar
from treadle._jax.carriers import reinterpreted
from treadle._jax.partition import collectives, failures, halos, plain_atomics, sum_kernels
from treadle._jax.partition.calls import Manner, PartCaller, Zeros
from treadle._jax.partition.exact_sums import ExactSums, Terms
from treadle._jax.partition.grid import DeviceGrid
from treadle._pipeline.parts import Part, only_sums, with_wide_sums


class _Combination(NamedTuple):
    """How the devices that differ along some launch axes all add to one array."""

    update: Update
    type: Scalar
    axes: tuple[int, ...]

    @property
    def dtype(self) -> Any:
        return jnp.bfloat16 if self.type is BF16 else np.dtype(f"{self.type.kind}{self.type.size}")


class DeviceProgram:
    def __init__(
        self,
        launch: PureLaunch,
        part: Part,
        grid: DeviceGrid,
        caller: PartCaller,
        tiles: Mapping[int, Zeros],
    ) -> None:
        """`tiles` has the shape and type of a device's share of each parameter that is present."""
        self._launch, self._part, self._grid, self._caller = launch, part, grid, caller
        self._tiles, self._windows = tiles, part.division.cells
        threads, extents = part.division.threads, enumerate(part.reach.sizes.extents)
        self._extents = tuple(threads[k].size if k in threads else extent for k, extent in extents)
        self._combined: dict[int, _Combination] = {}
        for index, array in enumerate(part.reach.arrays):
            axes = tuple(axis for axis in threads if array.along(axis) is None)
            if axes and (kind := array.only_atomic) and 0 not in part.reach.sizes.shapes[index]:
                self._combined[index] = _Combination(*kind, axes)
        self._exact = {
            index: each.type
            for index, each in self._combined.items()
            if each.update is Update.ADD and each.type.is_float and launch.program.exact
        }

    def __call__(self, *operands: Any) -> list[Any]:
        launch, part, caller = self._launch, self._part, self._caller
        starts = {index: jnp.zeros(*self._tiles[index]) for index in launch.results}
        starts |= zip(launch.operands, operands, strict=True)
        contents = [self._window(index, starts.get(index)) for index in range(len(launch.roles))]
        contents.append(self._numbers())
        program = with_wide_sums(part.program, self._exact) if self._exact else part.program
        manner = Manner.REPORTING if part.may_fail(caller.settings) else Manner.PLAIN
        after = caller.launch(program, self._extents, contents, manner)
        windows = {index: after[index] for index in launch.results if index in program.written}
        if manner is Manner.REPORTING:
            windows = failures.after_agreeing(windows, after[-1], part, self._grid, caller.platform)
        ends = starts | self._finished(windows, starts, contents)
        return [ends[index] for index in launch.results]

    def _numbers(self) -> Any:
        blocks, devices = self._grid.blocks, len(self._grid.everyone[0])
        columns = [
            np.broadcast_to(values, devices) if axis is None else np.take(values, blocks[axis])
            for axis, values in self._part.columns
        ]
        return collectives.own_row(np.stack(columns, axis=1).astype(np.int32))

    def _window(self, index: int, tile: Any) -> Any:
        """What the launch starts with for a parameter."""
        array, windows = self._part.reach.arrays[index], self._windows[index]
        if tile is None or not array.is_touched:
            return None
        shape = tuple(windows[k].size if k in windows else n for k, n in enumerate(tile.shape))
        combination = self._combined.get(index)
        if index in self._exact:
            size, ndim = self._part.reach.kernel.body.params[index].type
            return jnp.full((*shape[:ndim], size // self._exact[index].size), -0.0, np.float64)
        if index not in self._launch.operands or (combination and combination.update is Update.ADD):
            return Zeros(shape, tile.dtype)
        window = halos.padded(tile, windows)
        if array.is_read:
            for k in windows:
                window = halos.with_halo(window, k, windows[k], self._grid, array.following[k].axis)
        return window

    def _finished(
        self, windows: Mapping[int, Any], starts: Mapping[int, Any], contents: Sequence[Any]
    ) -> dict[int, Any]:
        """The tiles of the arrays that the launch has changed."""
        tiles = {k: halos.cropped(window, self._windows[k]) for k, window in windows.items()}
        together = defaultdict(list)
        for index, combination in self._combined.items():
            together[combination].append(index)
        for combination, indices in together.items():
            groups, dtype = self._grid.groups(combination.axes), combination.dtype
            start = _joined([reinterpreted(starts[k], dtype) for k in indices])
            if indices[0] in self._exact:
                sums = ExactSums(self._caller, combination.type, groups, self._grid.everyone)
                end = sums.combined(start, self._terms({k: windows[k] for k in indices}, contents))
            else:
                own = _joined([reinterpreted(tiles[k], dtype) for k in indices])
                if combination.update is Update.ADD:
                    end = plain_atomics.total(start, own, groups)
                else:
                    end = plain_atomics.extremum(combination.update, own, groups)
            sizes = [starts[k].nbytes // combination.type.size for k in indices]
            for index, cells in zip(indices, _split(end, sizes), strict=True):
                tiles[index] = reinterpreted(cells, starts[index].dtype).reshape(
                    starts[index].shape
                )
        return tiles

    def _terms(self, partials: Mapping[int, Any], contents: Sequence[Any]) -> Terms:
        types = {index: self._exact[index] for index in partials}
        tiles = {k: halos.cropped(window, self._windows[k]) for k, window in partials.items()}

        def again(digits: Any, replaced: Mapping[int, Any], *more: Any) -> list[Any]:
            program = only_sums(self._part.program, types, digits)
            given = [replaced.get(k, x) for k, x in enumerate([*contents, *more])]
            given = [x if k in program.used else None for k, x in enumerate(given)]
            return self._caller.launch(program, self._extents, given, Manner.RARE)

        def residual() -> Any:
            after = again(None, {index: -window for index, window in partials.items()})
            return _joined([halos.cropped(after[k], self._windows[k]) for k in partials])

        def in_limbs(slots: Any, rows: Zeros) -> Any:
            each = zip(tiles, _split(slots, [tile.size for tile in tiles.values()]), strict=True)
            windows = {
                k: halos.padded(x.reshape(tiles[k].shape), self._windows[k], -1) for k, x in each
            }
            return again(sum_kernels.digits, windows, rows)[-1]

        return Terms(_joined(list(tiles.values())), residual, in_limbs)


def _joined(arrays: Sequence[Any]) -> Any:
    return jnp.concatenate([array.reshape(-1) for array in arrays])


def _split(array: Any, sizes: Sequence[int]) -> list[Any]:
    return jnp.split(array, np.cumsum(sizes[:-1]).tolist())
