"""The public face of sparse volumes."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, arg-type"

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from treadle import _arrays
from treadle._arrays import moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._devices.devices import DeviceLike, get_device
from treadle._geometry import volume_arguments as checked
from treadle._geometry import volume_build as build
from treadle._geometry.nanovdb import reading
from treadle._geometry.nanovdb.structures import (
    GRID_TYPES,
    INDEX,
    ON_INDEX,
    VALUE_CODES,
    GridContents,
    tree_order,
)
from treadle._geometry.volume_files import VolumeFiles
from treadle._geometry.volume_storage import list_tiles, list_voxels
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library import volumes
from treadle._library.primitives import tid
from treadle._library.volume_layout import TILE_VOXELS
from treadle._types import ArrayType, int32, uint64

__all__ = ["Volume"]

Array = _arrays.array  # The class has a method of that name.
Vector = Sequence[float] | Any

# A trace cannot count tiles, so it makes room for one a point. This many take 128 MB as float32.
_MOST_POINTS_IN_TRACE = 1 << 16


@kernel
def _store_box(values: ArrayType(Any, 3), id: uint64):
    i, j, k = tid()
    volumes.volume_store(id, i, j, k, values[i, j, k])


class Volume(VolumeFiles):
    """A sparse grid of voxels. Kernels take its `id`, and call `volume_sample` and the like.

    Make one with `allocate`, `allocate_by_tiles`, `allocate_by_voxels` or a `load_from_` method.

    Args:
        data: An array of the bytes of NanoVDB grids, as `array()` gives them.
        copy: Has no effect: a volume always converts the bytes to a layout of its own.
    """

    CLOSEST, LINEAR = volumes.CLOSEST, volumes.LINEAR
    REBUILD_SUCCESS = 0
    REBUILD_LEAF_CAPACITY_EXCEEDED = build.LEAF_EXCEEDED
    REBUILD_LOWER_CAPACITY_EXCEEDED = build.LOWER_EXCEEDED
    REBUILD_UPPER_CAPACITY_EXCEEDED = build.UPPER_EXCEEDED
    REBUILD_VOXEL_CAPACITY_EXCEEDED = build.VOXEL_EXCEEDED
    REBUILD_INVALID_INPUT = build.INVALID_INPUT

    class RebuildInfo(NamedTuple):
        """What `rebuild` takes, which is "tiles", "voxels" or None, and what it has room for."""

        kind: str | None
        max_voxel_count: int
        max_leaf_node_count: int
        max_lower_node_count: int
        max_upper_node_count: int

    _rebuild_info = RebuildInfo(None, 0, 0, 0, 0)

    def __init__(self, data: Array, copy: bool = True) -> None:
        if not isinstance(data, Array):
            raise TypeError(f"`data` must be an array of a NanoVDB grid's bytes, not {data!r}")
        whole = moves.on_host(data._memory, "`Volume`").copy()
        self._load_grids(reading.split(whole.reshape(-1).view(np.uint8)), data.device)

    @classmethod
    def allocate(
        cls,
        min: Vector,
        max: Vector,
        voxel_size: float | Vector,
        bg_value: Any = 0.0,
        translation: Vector = (0.0, 0.0, 0.0),
        points_in_world_space: bool = False,
        device: DeviceLike = None,
    ) -> Self:
        """A volume with every tile that meets the box from `min` to `max`, both included.

        The box is in index space unless `points_in_world_space`. For the rest see
        `allocate_by_tiles`.
        """
        corners = np.stack([checked.triple("min", min), checked.triple("max", max)])
        if points_in_world_space:
            offsets = corners - checked.triple("translation", translation)
            corners = np.rint(offsets / checked.voxel_sizes(voxel_size))
        if not (np.abs(corners + 0.5) < 2**31).all():
            raise ValueError(f"a box's corners must fit in int32, but are {corners.tolist()}")
        low, high = corners.astype(np.int32) >> 3
        if (high < low).any():
            raise RuntimeError(f"the box from {min} to {max} is empty, so it makes no volume")
        made = cls._empty(device, bg_value, False, voxel_size, None, translation)
        made._refuse_capture()
        count = math.prod(shape := (high - low + 1).tolist())
        made._plan(count, has_ranks=False)
        nodes = [math.prod(((high >> n) - (low >> n) + 1).tolist()) for n in (4, 9)]
        made._stats = cls.ActiveStats(count * TILE_VOXELS, count, *nodes)
        origins = (np.indices(shape, np.int32).reshape(3, -1).T + low) * 8
        in_order = origins[tree_order(origins)]
        made._take_contents(GridContents(made._form.code, in_order, None, None), made._stats)
        return made

    @classmethod
    def allocate_by_tiles(
        cls,
        tile_points: Array,
        voxel_size: float | Vector | None = None,
        bg_value: Any = 0.0,
        translation: Vector = (0.0, 0.0, 0.0),
        device: DeviceLike = None,
        transform: Any = None,
        rebuildable: bool = False,
        max_tiles: int | None = None,
        max_lower_nodes: int | None = None,
        max_upper_nodes: int | None = None,
        status: Array | None = None,
        point_mask: Array | None = None,
    ) -> Self:
        """A volume with the tile of 8 x 8 x 8 voxels round each point.

        Args:
            tile_points: vec3i or n x 3 int32 in index space, or vec3 or n x 3 float32 in the world.
            voxel_size: One number, or one for each axis. Give either this or `transform`.
            bg_value: The value outside the tiles, and at first inside them. Its type is the
                volume's: int32, uint32, int64, float32, float64, vec3f, vec3d, vec4f or vec4d.
                A plain sequence is single precision. None makes an index grid.
            translation: Where the voxel (0, 0, 0) lies in the world.
            device: Where the volume lives.
            transform: The 3 x 3 matrix from index space to the world.
            rebuildable: Whether `rebuild` may be called. Any capacity implies it.
            max_tiles: The room for tiles; by default one for each point.
            max_lower_nodes, max_upper_nodes: Further limits. Each defaults to the one before.
            status, point_mask: As for `rebuild`. Only a rebuildable volume sets `status`.
        """
        made = cls._empty(device, bg_value, False, voxel_size, transform, translation)
        points = checked.points_in("tile_points", tile_points, made.device)
        limits = checked.capacities(
            rebuildable,
            len(points),
            max_tiles=max_tiles,
            max_lower_nodes=max_lower_nodes,
            max_upper_nodes=max_upper_nodes,
        )
        if limits:
            made._rebuild_info = cls.RebuildInfo("tiles", limits[0] * TILE_VOXELS, *limits)
        return made._allocated(points, status, point_mask)

    @classmethod
    def allocate_by_voxels(
        cls,
        voxel_points: Array,
        voxel_size: float | Vector | None = None,
        translation: Vector = (0.0, 0.0, 0.0),
        device: DeviceLike = None,
        transform: Any = None,
        rebuildable: bool = False,
        max_active_voxels: int | None = None,
        max_leaf_nodes: int | None = None,
        max_lower_nodes: int | None = None,
        max_upper_nodes: int | None = None,
        status: Array | None = None,
        point_mask: Array | None = None,
    ) -> Self:
        """An index grid of just the voxels nearest to the points.

        The arguments are as for `allocate_by_tiles`. `max_active_voxels` defaults to the number of
        points, and each later capacity to the one before it. Leaf nodes are tiles.
        """
        made = cls._empty(device, None, True, voxel_size, transform, translation)
        points = checked.points_in("voxel_points", voxel_points, made.device)
        limits = checked.capacities(
            rebuildable,
            len(points),
            max_active_voxels=max_active_voxels,
            max_leaf_nodes=max_leaf_nodes,
            max_lower_nodes=max_lower_nodes,
            max_upper_nodes=max_upper_nodes,
        )
        if limits:
            made._rebuild_info = cls.RebuildInfo("voxels", *limits)
        return made._allocated(points, status, point_mask)

    @classmethod
    def load_from_numpy(
        cls,
        ndarray: Any,
        min_world: Vector = (0.0, 0.0, 0.0),
        voxel_size: float | Vector = 1.0,
        bg_value: Any = 0.0,
        device: DeviceLike = None,
    ) -> Self:
        """A volume whose voxel (i, j, k) is `ndarray[i, j, k]`, with (0, 0, 0) at `min_world`.

        `bg_value` gives the type, as for `allocate_by_tiles`. Vectors take a fourth axis. Given an
        array of Treadle's own, of that type, derivatives flow back to it.
        """
        bg_value = float(bg_value) if isinstance(bg_value, np.floating) else bg_value
        values = checked.box_of_values(ndarray, bg_value, device := get_device(device))
        last = [extent - 1 for extent in values.shape]
        made = cls.allocate((0, 0, 0), last, voxel_size, bg_value, min_world, device=device)
        launch_beside(_store_box, values.shape, (values, made.id))
        return made

    def rebuild(
        self, points: Array, status: Array | None = None, point_mask: Array | None = None
    ) -> Array | None:
        """Replace a rebuildable volume's tiles or voxels, and set all values to the background.

        If they do not fit, or a point is not finite, the volume is left empty. With no points at
        all it stays as it was. It returns `status`.

        Args:
            points: As for the method that made the volume.
            status: A uint32 array, whose first element is set to the `REBUILD_` flags that apply.
            point_mask: An int32 for each point. Points that have a zero are left out.
        """
        self._refuse_if_jax_value()
        if not self.is_rebuildable:
            raise RuntimeError("Volume is not rebuildable; allocate it with rebuildable=True")
        self._rebuild(checked.points_in("points", points, self.device), status, point_mask)
        return status

    @classmethod
    def _empty(cls, device: DeviceLike, bg_value: Any, by_voxels: bool, *placing: Any) -> Self:
        made, transform = cls.__new__(cls), checked.transform_of(*placing)
        dtype, made._background = checked.background_of(bg_value)
        made._transform = checked.transform_words(transform, transform)
        made._begin(get_device(device), ON_INDEX if by_voxels else VALUE_CODES.get(dtype, INDEX))
        return made

    def _sorted(self, points: Memory, point_mask: Any) -> build.SortedPoints:
        mask = checked.mask_in(point_mask, len(points), self.device)
        return build.SortedPoints(points, mask, self._transform, self._form.code == ON_INDEX)

    def _allocated(self, points: Memory, status: Array | None, point_mask: Any) -> Self:
        count, by_voxels = len(points), self._form.code == ON_INDEX
        if not count and not self.is_rebuildable:
            raise RuntimeError("Failed to create volume: there are no points")
        if self.is_rebuildable:
            self._plan(self._rebuild_info.max_leaf_node_count, by_voxels)
            if not count:  # One point that is left out makes it empty, and not unbuilt.
                nowhere = Array._allocate((1, 3), int32, True, self.device)
                self._rebuild(nowhere._memory, None, nowhere[0])
            self._rebuild(points, status, point_mask)
            return self
        self._refuse_capture()
        with self._building():
            found, most = self._sorted(points, point_mask), [count] * 4
            found.insist_on_sound_points()
            if count > _MOST_POINTS_IN_TRACE or not recording.is_symbolic():
                most = moves.on_host(found.found, "allocating with no capacity").tolist()
                voxels = most[0] if by_voxels else most[1] * TILE_VOXELS
                self._stats = self.ActiveStats(voxels, *most[1:])
            self._plan(most[1], by_voxels)
            self._take_points(found, most)
        return self

    def _rebuild(self, points: Memory, status: Array | None, point_mask: Any) -> None:
        checked.check_status(status, self.device)
        if not len(points):
            if status is not None:
                status.flatten()[:1].fill_(build.INVALID_INPUT)
            return
        with self._building(status):
            self._take_points(found := self._sorted(points, point_mask), self._rebuild_info[1:])
            if status is not None:
                moves.copy(status._memory.reshape(-1)[:1], found.status)

    @property
    def is_rebuildable(self) -> bool:
        """Whether `rebuild` may be called."""
        return self._rebuild_info.kind is not None

    def get_rebuild_info(self) -> RebuildInfo:
        """What `rebuild` takes, and its capacities. They are zero if it is not rebuildable."""
        return self._rebuild_info

    def _sizes(self) -> Sequence[int]:
        return self._rebuild_info[1:] if self.is_rebuildable else self.get_active_stats()

    def get_voxel_count(self) -> int:
        """How many voxels have an index. For a rebuildable volume, how many there is room for."""
        return self._sizes()[0]

    def get_tile_count(self) -> int:
        """How many tiles it has. For a rebuildable volume, how many there is room for."""
        return self._sizes()[1]

    def get_voxels(self, out: Array | None = None) -> Array:
        """The coordinates of each voxel, in the row of its index. Any later rows are left alone."""
        rows = checked.rows_for(out, self.get_voxel_count(), self.device)
        with recording.operation("`Volume.get_voxels`", (), (rows,)):
            launch_beside(list_voxels, (self._tile_room, TILE_VOXELS), (rows._memory, self.id))
        return rows

    def get_tiles(self, out: Array | None = None) -> Array:
        """The coordinates of each tile's first voxel. Any later rows are left alone."""
        rows = checked.rows_for(out, self.get_tile_count(), self.device)
        with recording.operation("`Volume.get_tiles`", (), (rows,)):
            launch_beside(list_tiles, self._tile_room, (rows._memory, self.id))
        return rows

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Volume cannot be copied or pickled; use `Volume(volume.array())`")

    def __repr__(self) -> str:
        return f"<Volume of {GRID_TYPES[self._form.code].name}>"
