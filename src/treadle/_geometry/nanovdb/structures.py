"""The records of a NanoVDB grid, as NumPy types.

A grid is a header, a tree and perhaps some feature arrays. The tree's root lists upper nodes, which
have 32**3 slots. A slot holds one value or a lower node, which has 16**3 slots. One of those holds
one value or a leaf, which has 8**3 voxels and is what `Volume` calls a tile.
"""

import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from treadle._types import float16, float32, float64, int16, int32, int64, uint8, uint32
from treadle._types.named import vec3d, vec3f, vec3ub, vec3us, vec4d, vec4f, vec4ub

ALIGNMENT = 32
OLD_MAGIC, GRID_MAGIC, FILE_MAGIC = b"NanoVDB0", b"NanoVDB1", b"NanoVDB2"
MAJOR_VERSION, MAJOR_SHIFT = 32, 21
VERSION = MAJOR_VERSION << MAJOR_SHIFT | 6 << 10
NO_CHECKSUM = 2**64 - 1
# A root's key has 21 bits for each axis, with z lowest, of a coordinate without its last 12 bits.
KEY_SHIFTS, UPPER_BITS = np.array([42, 21, 0], np.uint64), 12


class GridType(NamedTuple):
    name: str
    dtype: Any = None


# By their codes. Feature arrays use them too.
GRID_TYPES = {
    1: GridType("float", float32),
    2: GridType("double", float64),
    3: GridType("int16", int16),
    4: GridType("int32", int32),
    5: GridType("int64", int64),
    6: GridType("Vec3f", vec3f),
    7: GridType("Vec3d", vec3d),
    8: GridType("Mask"),
    9: GridType("Half", float16),
    10: GridType("uint32", uint32),
    11: GridType("bool"),
    12: GridType("RGBA8", vec4ub),
    13: GridType("Float4"),
    14: GridType("Float8"),
    15: GridType("Float16"),
    16: GridType("FloatN"),
    17: GridType("Vec4f", vec4f),
    18: GridType("Vec4d", vec4d),
    19: GridType("Index"),
    20: GridType("OnIndex"),
    21: GridType("IndexMask"),
    22: GridType("OnIndexMask"),
    23: GridType("PointIndex"),
    24: GridType("Vec3u8", vec3ub),
    25: GridType("Vec3u16", vec3us),
    26: GridType("uint8", uint8),
}
UNKNOWN_TYPE = GridType("?")
VALUE_CODES = {GRID_TYPES[code].dtype: code for code in (4, 10, 5, 1, 2, 6, 7, 17, 18)}
# These number every voxel of a leaf, or only those that are on. The last two have a second mask.
INDEX, ON_INDEX, INDEX_MASK, ON_INDEX_MASK = INDEX_CODES = 19, 20, 21, 22


def refuse(problem: str) -> NoReturn:
    raise RuntimeError(f"cannot load this NanoVDB data: {problem}")


def check_version(version: int) -> None:
    if (major := version >> MAJOR_SHIFT) != MAJOR_VERSION:
        refuse(f"it has version {major} of the format; convert it to version {MAJOR_VERSION}")


def _aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def record(*, alignment: int = ALIGNMENT, last_aligned: bool = False, **fields: Any) -> Any:
    """As a C compiler lays it out. With `last_aligned`, the last field has the alignment too."""
    plain: Any = np.dtype(list(fields.items()), align=True)
    offsets = [plain.fields[name][1] for name in fields]
    if last_aligned:
        offsets[-1] = _aligned(offsets[-1], alignment)
    size = _aligned(offsets[-1] + plain[-1].itemsize, alignment)
    layout = {"names": list(fields), "formats": list(fields.values()), "offsets": offsets}
    return np.dtype({**layout, "itemsize": size})  # type: ignore[call-overload]


HEADER = record(
    magic="S8",
    checksum="u8",
    version="u4",
    flags="u4",
    index="u4",
    count="u4",
    size="u8",
    name="S256",
    map32="21f4",  # The matrix, its inverse and the translation.
    taper32="f4",
    map64="21f8",
    taper64="f8",
    world_box="(2,3)f8",
    voxel_size="3f8",
    grid_class="u4",
    type="u4",
    features_at="i8",
    feature_count="u4",
    unused="u4",
    index_count="u8",
    signature="S8",
)
# It follows the header. Its offsets, from itself, and its counts start with the leaves.
TREE = record(offsets="4i8", counts="3u4", active_slots="3u4", voxel_count="u8")
# Its offset is from itself.
FEATURE = record(
    offset="i8", count="u8", value_size="u4", meaning="u4", data_class="u4", type="u4", name="S256"
)


class Nodes(NamedTuple):
    """A child's offset is from the start of its parent."""

    leaf: Any
    lower: Any
    upper: Any
    root: Any
    root_slot: Any  # These follow the root.

    @property
    def from_the_top(self) -> tuple[Any, ...]:
        """In the order in which a grid is written."""
        return self.root, self.root_slot, self.upper, self.lower, self.leaf


@functools.cache
def nodes_of(code: int) -> Nodes:
    dtype = GRID_TYPES[code].dtype
    value = np.dtype("u8") if dtype is None else np.dtype((dtype._numpy_, dtype._shape_))
    moment = f"f{value.base.itemsize}"
    statistics: Any = {"least": value, "greatest": value, "mean": moment, "deviation": moment}
    union = {"names": ["value", "child"], "formats": [value, "i8"], "offsets": [0, 0]}
    slot = np.dtype({**union, "itemsize": _aligned(value.itemsize, 8)})  # type: ignore[call-overload]

    def inner(slots: int) -> Any:
        masks = {"active": f"{slots // 8}u1", "children": f"{slots // 8}u1"}
        start: Any = {"box": "(2,3)i4", "flags": "u8", **masks, **statistics}
        return record(last_aligned=True, **start, slots=(slot, (slots,)))

    start: dict[str, Any] = {"low": "3i4", "span": "3u1", "flags": "u1", "active": "64u1"}
    if dtype is not None:
        leaf = record(last_aligned=True, **start, **statistics, values=(value, (512,)))
    else:
        more: dict[str, Any] = {"mask": "64u1"} if code in (INDEX_MASK, ON_INDEX_MASK) else {}
        leaf = record(**start, first_index="u8", running_counts="u8", **more)
    root = record(box="(2,3)i4", count="u4", background=value, **statistics)
    root_slot = record(key="u8", child="i8", is_active="u4", value=value)
    return Nodes(leaf, inner(16**3), inner(32**3), root, root_slot)


class GridContents(NamedTuple):
    """What a tree says. Leaves and regions are each in the tree's order, with z fastest."""

    code: int
    origins: np.ndarray  # Of the leaves.
    values: np.ndarray | None  # 512 for each leaf.
    background: np.ndarray | None
    masks: np.ndarray | None = None  # For each leaf, 64 bytes: the voxels that have an index.
    first_indices: np.ndarray | None = None  # For each leaf, counted from 0.
    # Slots with another value than the background: an origin and the logarithm of a width.
    regions: np.ndarray = np.zeros((0, 4), np.int32)
    region_values: np.ndarray | None = None


def tree_order(origins: np.ndarray) -> np.ndarray:
    keys = [origins[:, axis] >> bits for bits in (3, 7, UPPER_BITS) for axis in (2, 1, 0)]
    return np.lexsort(keys)


def bits_of(masks: np.ndarray) -> np.ndarray:
    return np.unpackbits(masks, axis=-1, bitorder="little").view(np.bool_)


_BIT_COUNTS = bits_of(np.arange(256, dtype=np.uint8)[:, None]).sum(1).astype(np.uint8)


def bit_counts(masks: np.ndarray) -> np.ndarray:
    """Along the last axis, which is of bytes."""
    counts: np.ndarray = _BIT_COUNTS[masks].sum(-1, dtype=np.int64)
    return counts
