"""The part of a `Volume` that converts from and to NanoVDB."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from treadle import _arrays
from treadle._arrays import moves
from treadle._arrays.memory import at_address
from treadle._devices import recording
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._geometry import volume_arguments as checked
from treadle._geometry.nanovdb import files, reading, writing
from treadle._geometry.nanovdb.structures import (
    GRID_TYPES,
    HEADER,
    NO_CHECKSUM,
    bit_counts,
)
from treadle._geometry.volume_storage import VolumeStorage
from treadle._library.volume_layout import TILE_VOXELS, TRANSFORM_NUMBERS
from treadle._runtime import resources
from treadle._types import element_type, uint8
from treadle._types.named import mat33f, vec3f

Array = _arrays.array  # The class has a method of that name.


class VolumeFiles(VolumeStorage):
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

    # If it was loaded, its own grid and the later ones. They keep all that kernels have no use for.
    _grids: Sequence[np.ndarray] = ()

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
            name = reading.text_of(header["name"])
            size, index, count = header[["size", "index", "count"]].item()
        else:
            is_known = self._stats or not self.device.is_capturing
            counts = self.get_active_stats()[1:] if is_known else [self._tile_room] * 3
            name, size, index, count = "", writing.size_of(code, counts), 0, 1
        placing = vec3f(*numbers[18:]), mat33f(*numbers[:9])
        return self.GridInfo(name, size, index, count, GRID_TYPES[code].name, *placing)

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
        self._plan(tiles, contents.masks is not None, len(contents.regions))
        # It exists from now on, or each replay of a graph would undo what had been stored in it.
        with recording.UNRECORDED if recording.is_symbolic() else recording.replaced_by(None):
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
