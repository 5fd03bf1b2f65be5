"""Checks what the user gives a `Volume`. The types of the errors are Warp's."""

import numbers
import operator
from typing import Any

import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._devices.devices import Device
from treadle._library.volume_layout import VALUES
from treadle._types import canonical_type, float32, int32, type_name, uint32, vector
from treadle._types.named import vec3, vec3i


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        found = np.asarray(value)
    except ValueError:
        found = np.asarray(None)
    if found.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` must be a numeric scalar or a sequence of them, not {value!r}")
    return found.astype(np.float64)


def triple(name: str, value: Any) -> np.ndarray:
    if (found := _numbers(name, value)).shape != (3,) or not np.isfinite(found).all():
        raise ValueError(f"`{name}` must be three finite numbers, not {value!r}")
    return found


def voxel_sizes(voxel_size: Any) -> np.ndarray:
    if (sizes := _numbers("voxel_size", voxel_size)).shape not in ((), (3,)):
        raise ValueError(f"voxel_size must be a scalar or a 3-element sequence, not {voxel_size!r}")
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"voxel_size must be finite and positive, not {voxel_size!r}")
    return np.broadcast_to(sizes, 3)


def transform_of(voxel_size: Any, transform: Any, translation: Any) -> np.ndarray:
    """The matrix, its inverse and the translation. As in Warp, what is given becomes float32."""
    if voxel_size is None and transform is None:
        raise ValueError("Either 'voxel_size' or 'transform' must be provided")
    if voxel_size is not None and transform is not None:
        raise ValueError("Only one of 'voxel_size' or 'transform' must be provided")
    if transform is None:
        matrix = np.diag(voxel_sizes(voxel_size))
    elif (matrix := _numbers("transform", transform)).shape not in ((3, 3), (9,)):
        raise ValueError(f"`transform` must be a 3 x 3 matrix, but has the shape {matrix.shape}")
    with np.errstate(all="ignore"):
        matrix = matrix.reshape(3, 3).astype(np.float32).astype(np.float64)
        shift = triple("translation", translation).astype(np.float32)
        if np.linalg.det(matrix) != 0:
            whole = np.concatenate([matrix.ravel(), np.linalg.inv(matrix).ravel(), shift])
            if np.isfinite(whole.astype(np.float32)).all():
                return whole
    raise ValueError(f"the transform must be finite and invertible in float32: {matrix.tolist()}")


def transform_words(single: np.ndarray, double: np.ndarray) -> np.ndarray:
    parts = single.astype(np.float32), double.astype(np.float64)
    return np.concatenate([part.view(np.int32) for part in parts])


def background_of(bg_value: Any) -> tuple[Any, np.ndarray | None]:
    """The type of a volume's values, and its background. An index grid has neither."""
    if bg_value is None:
        return None, None
    dtype: Any = None if isinstance(bg_value, np.generic) else canonical_type(type(bg_value))
    if dtype is None and isinstance(bg_value, list | tuple | np.ndarray):
        shape = _numbers("bg_value", bg_value).shape
        dtype = vector(shape[0], float32) if shape in ((3,), (4,)) else None
    if dtype not in VALUES:
        raise TypeError(
            f"Unsupported bg_value type for a volume: {bg_value!r}; pass None for an index grid, "
            f"or a value of one of {', '.join(map(type_name, VALUES))}"
        )
    if isinstance(bg_value, int) and not -(2**31) <= bg_value < 2**31 and dtype is int32:
        raise ValueError(f"`bg_value` makes a volume of int32, which cannot hold {bg_value}")
    return dtype, np.array(bg_value, dtype._numpy_)


def capacities(rebuildable: bool, point_count: int, **given: Any) -> list[int]:
    """Each defaults to the one before it. There are none for a volume that cannot be rebuilt."""
    if not rebuildable and all(value is None for value in given.values()):
        return []
    found = [point_count]
    for name, value in given.items():
        value = found[-1] if value is None else value
        if not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {value!r}")
        if value <= 0:
            raise ValueError(f"{name} must be positive, got {value}")
        if value >= 2**32:  # type: ignore[operator]
            raise ValueError(f"{name} must fit in uint32, got {value}")
        found.append(operator.index(value))
    return found[1:]


def box_of_values(given: Any, bg_value: Any, device: Device) -> array:
    """With three axes, and of the background's type."""
    if (dtype := background_of(bg_value)[0]) is None:
        raise TypeError("`bg_value` cannot be None here, as an index grid holds no values")
    shape = given._memory.shape if isinstance(given, array) else np.shape(given)
    if len(shape) < 3 or shape[3:] != dtype._shape_:
        wanted = ", ".join(map(str, ("i", "j", "k", *dtype._shape_)))
        raise ValueError(
            f"`bg_value` makes a volume of {type_name(dtype)}, so the array's shape must be "
            f"({wanted}), not {shape}"
        )
    if isinstance(given, array):
        if given._memory.dtype != dtype._numpy_:
            raise TypeError(f"`bg_value` makes a volume of {type_name(dtype)}, unlike {given!r}")
        moved = given if _is_on(given, device) else given.to(device)
        return moved if moved.dtype is dtype else moved.view(dtype)
    made = array._allocate(shape[:3], dtype, False, device)
    moves.fill(made._memory, np.asarray(given).astype(dtype._numpy_, copy=False))
    return made


def _holds_triples(given: Any, *dtypes: Any) -> bool:
    if not isinstance(given, array) or not given.is_contiguous:
        return False
    if given.ndim == 1:
        return given.dtype in dtypes
    return given.shape[1:] == (3,) and any(given.dtype is each.dtype for each in dtypes)


def _is_on(given: array, device: Device) -> bool:
    return given.device is device or recording.is_symbolic()


def points_in(name: str, points: Any, device: Device) -> Memory:
    """With a row for each point, on the device."""
    if not _holds_triples(points, vec3, vec3i):
        raise RuntimeError(
            f"{name} must be contiguous and either a 1D array of vec3f or vec3i or a 2D n-by-3 "
            f"array of int32 or float32, not {points!r}"
        )
    return _moved(points, device)


def _moved(given: array, device: Device) -> Memory:
    with recording.paused():
        memory: Memory = (given if _is_on(given, device) else given.to(device))._memory
    return memory


def _is_row(given: Any, dtype: Any) -> bool:
    return isinstance(given, array) and given.dtype is dtype and given.is_contiguous


def mask_in(point_mask: Any, count: int, device: Device) -> Memory | None:
    if point_mask is None:
        return None
    if not _is_row(point_mask, int32) or point_mask.ndim != 1:
        raise RuntimeError(f"point_mask must be a contiguous 1D int32 array, not {point_mask!r}")
    if len(point_mask) < count:
        raise RuntimeError(f"point_mask must have at least {count} entries, not {len(point_mask)}")
    return _moved(point_mask, device)


def check_status(status: Any, device: Device) -> None:
    if status is None:
        return
    if not _is_row(status, uint32) or not status.size:
        raise RuntimeError(
            "status must be a contiguous array with dtype uint32 and at least one element, "
            f"not {status!r}"
        )
    if not _is_on(status, device):
        raise RuntimeError(f"status must be on the volume's device, {device}, not {status.device}")


def rows_for(out: Any, count: int, device: Device) -> array:
    """Where `get_tiles` and `get_voxels` put their coordinates."""
    if out is None:
        return array._allocate((count, 3), int32, True, device)
    if not _holds_triples(out, vec3i):
        raise RuntimeError(
            "'out' must be a contiguous 1D array with type vec3i or a 2D array of type int32 with "
            f"shape (N, 3), not {out!r}"
        )
    if len(out) < count or not _is_on(out, device):
        raise RuntimeError(f"'out' must have at least {count} rows and be on {device}, not {out!r}")
    checked: array = out
    return checked
