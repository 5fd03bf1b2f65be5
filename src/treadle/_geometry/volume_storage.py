"""The part of a `Volume` that is a resource: its record and arrays, and their way in and out."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._devices.devices import Device, get_device
from treadle._geometry import volume_build as build
from treadle._geometry.nanovdb.structures import GRID_TYPES, ON_INDEX, GridContents, bit_counts
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.handles import arrays_of
from treadle._library.primitives import tid
from treadle._library.volume_layout import (
    TILE_VOXELS,
    TILE_WORDS,
    VALUES,
    Integers,
    Triples,
    Voxels,
    index_of,
    voxels_of,
)
from treadle._runtime.resources import Members, Resource
from treadle._types import uint64
from treadle._types.named import vec3i

# Positions among the values and the ranks are int32.
_MOST_FULL_TILES, _MOST_MASKED_TILES = 2**22 - 1, 2**27 - 1


@kernel
def list_tiles(out: Triples, id: uint64):
    volume = voxels_of(id)
    if tid() < volume.counts[1]:
        out[tid()] = volume.tiles[tid()] * 8


@kernel
def list_voxels(out: Triples, id: uint64):
    volume = voxels_of(id)
    tile, place = tid()
    if tile < volume.counts[1]:
        voxel = volume.tiles[tile] * 8 + vec3i(place >> 6, place >> 3 & 7, place & 7)
        index = index_of(volume, tile, voxel)
        if index >= 0:
            out[index] = voxel


@kernel
def _read_counts(counts: Integers, id: uint64):
    counts[tid()] = voxels_of(id).counts[tid()]


class VolumeForm(NamedTuple):
    """All that JAX takes as constant. Volumes that are stacked for a `vmap` must agree in it."""

    code: int  # NanoVDB's, for the type.

    @property
    def dtype(self) -> Any:
        return GRID_TYPES[self.code].dtype


class VolumeStorage(Resource):
    """Its arrays keep the lengths that its first build gives them."""

    class ActiveStats(NamedTuple):
        """What a volume has now. Leaf nodes are tiles; lower and upper nodes are the aligned cubes
        of 128 and 4,096 voxels that hold any."""

        voxel_count: int
        leaf_node_count: int
        lower_node_count: int
        upper_node_count: int

    LAYOUT = Voxels
    _stats: ActiveStats | None = None  # If they are known and cannot change.
    _transform: np.ndarray  # The words of the layout's array.
    _background: np.ndarray | None = None
    _lengths: dict[str, int]

    def _begin(self, device: Device, code: int) -> None:
        Resource.__init__(self, device, (VolumeForm(code),))

    @classmethod
    def _blank(cls, constants: tuple[Any, ...]) -> Self:
        made = cls.__new__(cls)
        made._begin(get_device(), constants[0].code)
        return made

    @property
    def _form(self) -> VolumeForm:
        form: VolumeForm = self._constants[0]
        return form

    @property
    def dtype(self) -> Any:
        """The type of its values, or None for an index grid."""
        return self._form.dtype

    @property
    def is_index(self) -> bool:
        """Whether it only numbers its voxels, for `volume_sample_index` and the like."""
        return self.dtype is None

    def get_active_stats(self) -> ActiveStats:
        """The numbers of voxels and nodes that it has now."""
        return self._stats or self.ActiveStats(*self._counts("counting a Volume's tiles"))

    def _place_of_values(self) -> int:
        if self.is_index:
            raise TypeError("an index grid has no values; keep them in an array beside it")
        return 1 + list(arrays_of(self.LAYOUT)).index(VALUES[self.dtype])

    @property
    def values(self) -> Any:
        """The leaf that holds its values, as a pytree: a row for each of `get_voxels()`, then the
        background, and then any uniform regions of a file. Of a live volume it is a copy."""
        return self._flatten()[0][self._place_of_values()]

    def with_values(self, values: Any) -> Self:
        """A JAX value that is this volume, but for its `values`."""
        leaves, place = list(self._flatten()[0]), self._place_of_values()
        if np.shape(values) != (shape := np.shape(leaves[place])):
            raise ValueError(f"`values` must have the shape {shape}, not {np.shape(values)}")
        leaves[place] = values
        return self._unflatten(self._constants, leaves)

    def _refuse_capture(self) -> None:
        if self.device.is_capturing and not recording.is_symbolic():
            raise NotImplementedError(
                "a non-rebuildable Volume cannot be allocated during graph capture; pass "
                "rebuildable=True to `allocate_by_tiles`, or move it outside the capture"
            )

    def _lengths_in_use(self, record: Any) -> Mapping[str, int]:
        return self._lengths

    def _plan(self, tiles: int, has_ranks: bool, regions: int = 0) -> None:
        most = _MOST_MASKED_TILES if has_ranks else _MOST_FULL_TILES - regions // TILE_VOXELS
        if tiles > most:
            raise ValueError(f"this Volume can have at most {most:,} tiles, not {tiles:,}")
        self._tile_room, room = tiles, max(tiles, 1)
        self._lengths = {
            "table": build.table_length(tiles, regions),
            "tiles": room,
            "transform": len(self._transform),
        }
        if regions:
            self._lengths["regions"] = regions
        if has_ranks:
            self._lengths["ranks"] = room * TILE_WORDS
        if self._form.dtype is not None:
            self._lengths[VALUES[self._form.dtype]] = tiles * TILE_VOXELS + 1 + regions

    def _parts(self, members: Members) -> dict[str, Memory]:
        arrays: Any = members.arrays
        return {name: arrays[name]._memory[:length] for name, length in self._lengths.items()}

    def _building(self, *outputs: array | None) -> contextlib.AbstractContextManager[None]:
        changed = [*self._current().present(), *[x for x in outputs if x is not None]]
        return recording.operation("building a `Volume`", (), changed)

    @contextlib.contextmanager
    def _rewriting(self) -> Iterator[tuple[Members, dict[str, Memory]]]:
        members = self._room_for(self._lengths)
        self._set(members, table=0)  # After an interrupted build, kernels refuse the volume.
        yield members, (parts := self._parts(members))
        moves.fill(parts["transform"], self._transform)
        self._publish(
            members,
            self._lengths,
            bucket_shift=build.bucket_shift(len(parts["table"])),
            region_count=self._lengths.get("regions", 0),
            background_at=0 if self._form.dtype is None else self._tile_room * TILE_VOXELS,
        )

    def _fill_table(self, members: Members, outline: build.TileSummary) -> None:
        extent = build.fill_table(self._parts(members), outline)
        for name, numbers in ("counts", outline.counts), ("low", outline.low), ("extent", extent):
            moves.copy(self._field(members, name), numbers)

    def _take_points(self, points: build.SortedPoints, most: Sequence[int]) -> None:
        """Every voxel starts as the background."""
        with self._rewriting() as (members, parts):
            self._fill_table(members, points.write(parts, most))
            if self._form.dtype is not None:
                moves.fill(parts[VALUES[self._form.dtype]], self._background)

    def _take_contents(self, contents: GridContents, counts: Sequence[int]) -> None:
        """If it has no values, every voxel starts as the background."""
        tiles, regions = contents.origins >> 3, contents.regions
        regions = np.column_stack([regions[:, :3] >> 3, regions[:, 3] - 3])
        lows = np.concatenate([tiles, regions[:, :3]])
        highs = np.concatenate([tiles, regions[:, :3] + (1 << regions[:, 3:]) - 1])
        box = lows.min(0, initial=2**31 - 1), highs.max(0, initial=-(2**31))
        with self._building(), self._rewriting() as (members, parts):
            moves.fill(parts["tiles"][: len(tiles)], tiles)
            if len(regions):
                moves.fill(parts["regions"], regions)
            if contents.masks is not None:
                moves.fill(parts["ranks"][: len(tiles) * TILE_WORDS], _ranks_of(contents))
            elif self._form.dtype is not None:
                values = self._background if contents.values is None else _values_of(contents)
                moves.fill(parts[VALUES[self._form.dtype]], values)
            outline = [build.filled(parts["table"], each) for each in (counts, *box)]
            self._fill_table(members, build.TileSummary(*outline))

    def _counts(self, what: str) -> list[int]:
        """Of the last build's voxels, tiles, lower nodes and upper nodes."""
        self._refuse_if_jax_value()
        moves.needs_host(self._members.record._memory, what)
        if not moves.on_host(self._field(self._members, "table"), what)[0]:
            return [0] * 4  # The graph that builds it has not run.
        counts = moves.scratch((4,), np.int32, device=self.device)
        with recording.paused():
            launch_beside(_read_counts, 4, (counts, self.id))
        found: list[int] = moves.on_host(counts, what).tolist()
        return found

    def _contents(self, what: str) -> GridContents:
        """Without any regions."""
        count, parts = self._counts(what)[1], self._parts(self._members)
        origins, dtype = moves.on_host(parts["tiles"][:count], what) * 8, self._form.dtype
        if dtype is not None:
            values = moves.on_host(parts[VALUES[dtype]][: count * TILE_VOXELS], what)
            values = values.reshape(count, TILE_VOXELS, *dtype._shape_)
            return GridContents(self._form.code, origins, values, self._background)
        masks = None
        if self._form.code == ON_INDEX:
            ranks = moves.on_host(parts["ranks"][: count * TILE_WORDS], what)
            masks = ranks[:, 0].copy().view(np.uint8).reshape(count, TILE_VOXELS // 8)
        return GridContents(self._form.code, origins, None, None, masks)


def _ranks_of(contents: GridContents) -> np.ndarray:
    assert contents.masks is not None and contents.first_indices is not None
    counts = bit_counts(contents.masks.reshape(-1, TILE_WORDS, 4))
    firsts = contents.first_indices[:, None] + np.cumsum(counts, 1) - counts
    return np.column_stack([contents.masks.view(np.int32).ravel(), firsts.ravel()])


def _values_of(contents: GridContents) -> np.ndarray:
    parts: Any = contents.values, contents.background, contents.region_values
    return np.concatenate([each.reshape(-1, *parts[1].shape) for each in parts])
