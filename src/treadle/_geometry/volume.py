"""The public face of sparse volumes."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, arg-type"

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from treadle import _arrays
from treadle._arrays import moves
from treadle._arrays.memory import Memory, at_address
from treadle._devices import recording
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._geometry import volume_arguments as checked
from treadle._geometry import volume_build as build
from treadle._geometry.nanovdb import files, reading, writing
from treadle._geometry.nanovdb.structures import (
    GRID_TYPES,
    HEADER,
    INDEX,
    NO_CHECKSUM,
    ON_INDEX,
    VALUE_CODES,
    bit_counts,
)
from treadle._geometry.volume_storage import Form, VolumeStorage, list_tiles, list_voxels
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library import volumes
from treadle._library.handles import arrays_of
from treadle._library.primitives import tid
from treadle._library.volume_layout import TILE_VOXELS, TRANSFORM_NUMBERS, VALUES
from treadle._runtime import resources
from treadle._types import ArrayType, element_type, int32, uint8, uint64
from treadle._types.named import mat33f, vec3f

__all__ = ["Volume"]

Array = _arrays.array  # `Volume` has a method of that name.
Vector = Sequence[float] | Any

# A trace cannot count tiles, so it makes room for one a point. This many take 128 MB as float32.
_MOST_POINTS_IN_TRACE = 1 << 16


@kernel
def _store_box(values: ArrayType(Any, 3), id: uint64):
    i, j, k = tid()  # type: ignore[misc]
    volumes.volume_store(id, i, j, k, values[i, j, k])


class Volume(VolumeStorage):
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

    class ActiveStats(NamedTuple):
        """What a volume has now. Leaf nodes are tiles; lower and upper nodes are the aligned cubes
        of 128 and 4,096 voxels that hold any."""

        voxel_count: int
        leaf_node_count: int
        lower_node_count: int
        upper_node_count: int

    class RebuildInfo(NamedTuple):
        """What `rebuild` takes, which is "tiles", "voxels" or None, and what it has room for."""

        kind: str | None
        max_voxel_count: int
        max_leaf_node_count: int
        max_lower_node_count: int
        max_upper_node_count: int

    class GridInfo(NamedTuple):
        """The volume as a NanoVDB grid."""

        name: str
        size_in_bytes: int
        grid_index: int
        grid_count: int
        type_str: str
        translation: vec3f
        transform_matrix: mat33f

    class FeatureArrayInfo(NamedTuple):
        """An array that a file keeps beside a grid."""

        name: str
        ptr: int
        value_size: int
        value_count: int
        type_str: str

    _rebuild_info = RebuildInfo(None, 0, 0, 0, 0)
    _stats: ActiveStats | None = None  # If they are known and cannot change.
    # If it was loaded, its own grid and the later ones. They keep all that kernels have no use for.
    _grids: Sequence[np.ndarray] = ()

    def __init__(self, data: Array, copy: bool = True) -> None:
        if isinstance(data, Form):  # JAX is about to supply the contents.
            self._begin(get_device(), data.code)
        elif isinstance(data, Array):
            whole = moves.on_host(data._memory, "`Volume`").copy()
            self._load_grids(reading.split(whole.reshape(-1).view(np.uint8)), data.device)
        else:
            raise TypeError(f"`data` must be an array of a NanoVDB grid's bytes, not {data!r}")

    # Allocation.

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
        with made._building():
            points = moves.scratch((count, 3), np.int32, device=made.device)
            moves.fill(points, (np.indices(shape, np.int32).reshape(3, -1).T + low) * 8)
            made._take_points(made._sorted(points, None), made._stats)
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

    def _refuse_capture(self) -> None:
        if self.device.is_capturing and not recording.is_symbolic():
            raise NotImplementedError(
                "a non-rebuildable Volume cannot be allocated during graph capture; pass "
                "rebuildable=True to `allocate_by_tiles`, or move it outside the capture"
            )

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

    # What it holds.

    @property
    def dtype(self) -> Any:
        """The type of its values, or None for an index grid."""
        return self._form.dtype

    @property
    def is_index(self) -> bool:
        """Whether it only numbers its voxels, for `volume_sample_index` and the like."""
        return self.dtype is None

    @property
    def is_rebuildable(self) -> bool:
        """Whether `rebuild` may be called."""
        return self._rebuild_info.kind is not None

    def get_rebuild_info(self) -> RebuildInfo:
        """What `rebuild` takes, and its capacities. They are zero if it is not rebuildable."""
        return self._rebuild_info

    def get_active_stats(self) -> ActiveStats:
        """The numbers of voxels and nodes that it has now."""
        return self._stats or self.ActiveStats(*self._counts("counting a Volume's tiles"))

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

    def _map(self) -> np.ndarray:
        self._refuse_if_jax_value()
        return self._transform[TRANSFORM_NUMBERS:].copy().view(np.float64)

    def get_voxel_size(self) -> tuple[float, float, float]:
        """The diagonal of a voxel in the world, or the size that its file states."""
        size = self._map()[:9].reshape(3, 3).sum(1)
        if self._grids:
            size = reading.header_of(self._grids[0])["voxel_size"]
        x, y, z = size.astype(np.float32).tolist()
        return x, y, z

    def get_grid_info(self) -> GridInfo:
        """Its name, type and transform, and its place in the file that it came from."""
        numbers, code = self._map(), self._form.code
        if self._grids:
            header = reading.header_of(self._grids[0])
            place = reading.text_of(header["name"]), *header[["size", "index", "count"]].item()
        else:
            is_known = self._stats or not self.device.is_capturing
            counts = self.get_active_stats()[1:] if is_known else [self._tile_room] * 3
            place = "", writing.size_of(code, counts), 0, 1
        placing = vec3f(*numbers[18:]), mat33f(*numbers[:9])
        return self.GridInfo(*place, GRID_TYPES[code].name, *placing)  # type: ignore[call-arg]

    # As a JAX value.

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

    # NanoVDB.

    @classmethod
    def load_from_nvdb(cls, file_or_buffer: Any, device: DeviceLike = None) -> Self:
        """The first grid of a NanoVDB file, which may be open, in memory, or named by its path.

        `load_next_grid` gives the others. Data that is damaged or foreign is a RuntimeError.
        """
        if isinstance(file_or_buffer, str | os.PathLike):
            file_or_buffer = Path(file_or_buffer).read_bytes()
        data = file_or_buffer.read() if hasattr(file_or_buffer, "read") else file_or_buffer
        return cls._loaded(files.grids_in(np.frombuffer(data, np.uint8)), get_device(device))

    @classmethod
    def load_from_address(
        cls, grid_ptr: int, buffer_size: int = 0, device: DeviceLike = None
    ) -> Self:
        """A copy of the NanoVDB grid at an address. Nothing can check that the memory is there.

        With `buffer_size`, `load_next_grid` gives any further grids in that many bytes.
        """
        if not grid_ptr or grid_ptr in resources.alive:
            raise RuntimeError(
                f"Invalid grid buffer pointer {grid_ptr}; a Volume's id is not an address, but "
                "its `array()` has one"
            )
        where = get_device(device)

        def fetched(size: int) -> np.ndarray:
            memory = at_address(grid_ptr, (size,), np.dtype(np.uint8), None, None, device=where)
            return moves.on_host(memory, "`Volume.load_from_address`").copy()

        size = buffer_size or int(reading.header_of(fetched(HEADER.itemsize))["size"])
        return cls._loaded(reading.split(fetched(size)), where)

    def load_next_grid(self) -> Self | None:
        """A new volume for the grid after this one in its file, if there is one."""
        return self._loaded(self._grids[1:], self.device) if len(self._grids) > 1 else None

    @classmethod
    def _loaded(cls, grids: Sequence[np.ndarray], device: Device) -> Self:
        made = cls.__new__(cls)
        made._load_grids(grids, device)
        return made

    def _load_grids(self, grids: Sequence[np.ndarray], device: Device) -> None:
        (contents, nodes), header = reading.contents_of(grids[0]), reading.header_of(grids[0])
        voxels = (tiles := len(contents.origins)) * TILE_VOXELS
        if contents.masks is not None:
            voxels = int((contents.first_indices + bit_counts(contents.masks)).max(initial=0))
        self._grids, self._stats = grids, self.ActiveStats(voxels, tiles, *nodes)
        self._transform = checked.transform_words(header["map32"], header["map64"])
        self._features: dict[int, Array] = {}
        self._begin(device, contents.code)
        self._refuse_capture()
        self._take_contents(contents, self._stats)

    def _as_grids(self, what: str) -> list[np.ndarray]:
        contents = self._contents(what)
        if not self._grids:
            return [writing.grid_of(contents, self._map())]
        own = self._grids[0].copy()
        if contents.values is not None:
            reading.put_values(own, contents.values)
        for index, data in self._features.items():
            self._feature(own, index).data[:] = moves.on_host(data._memory, what)
        if not np.array_equal(own, self._grids[0]):
            reading.header_of(own)["checksum"] = NO_CHECKSUM
        return [own, *self._grids[1:]]

    def array(self) -> Array:
        """A copy of the volume as the bytes of a NanoVDB grid, and of any later grids."""
        return self._on_device(np.concatenate(self._as_grids("`Volume.array`")))

    def save_to_nvdb(self, path: str | os.PathLike[str], codec: str = "none") -> None:
        """Write a NanoVDB file of this grid and any later ones. `codec` is "none", "zip" or
        "blosc", which needs the package of that name."""
        Path(path).write_bytes(files.file_of(self._as_grids("`Volume.save_to_nvdb`"), codec))

    def _on_device(self, data: np.ndarray) -> Array:
        made = Array._allocate(data.shape, uint8, False, self.device)
        moves.fill(made._memory, data)
        return made

    def get_feature_array_count(self) -> int:
        """How many arrays its file keeps beside the grid."""
        return len(reading.features_of(self._grids[0])) if self._grids else 0

    def _feature(self, grid: np.ndarray | None, index: int) -> reading.Feature:
        if not 0 <= index < (count := self.get_feature_array_count()):
            raise RuntimeError(f"Invalid feature array {index}: this Volume has {count}")
        return reading.feature_of(self._grids[0] if grid is None else grid, index)

    def get_feature_array_info(self, feature_index: int) -> FeatureArrayInfo:
        """The name, address, size and type of one of those arrays."""
        name, value_size, type, data = self._feature(None, feature_index)
        address = self.feature_array(feature_index, uint8).ptr or 0
        count = len(data) // value_size if value_size else 0
        return self.FeatureArrayInfo(name, address, value_size, count, type.name)

    def feature_array(self, feature_index: int, dtype: Any = None) -> Array:
        """One of those arrays, as its own type or else as bytes, unless `dtype` is given."""
        feature = self._feature(None, feature_index)
        if feature_index not in self._features:
            self._features[feature_index] = self._on_device(feature.data)
        dtype = element_type(dtype or feature.type.dtype or uint8)
        count = len(feature.data) // dtype._size_
        whole = self._features[feature_index]._memory[: count * dtype._size_]
        return Array._over(whole.view(dtype._numpy_).reshape(count, *dtype._shape_), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Volume cannot be copied or pickled; use `Volume(volume.array())`")

    def __repr__(self) -> str:
        return f"<Volume of {GRID_TYPES[self._form.code].name}>"
