"""What the id of a `Volume` stands for, and how a voxel is found in it.

Voxels come in *tiles* of 8 x 8 x 8. Tiles are numbered in NanoVDB's order, so that a voxel's index
is the one that files and Warp give it. A file may also hold *regions*: cubes of one value.

A tile's coordinates lead to an *entry*: the number of a tile, or else -1 for the background, or
-2 for the first region, and so on. If the box round all tiles and regions fits in the table, the
table holds the entry of each cell of that box. If not, it is a hash table. A bucket there holds
only the first and the last tile that fall in it, and any others are found by bisection between
those. So a build needs no probing, and no input makes a search longer than logarithmic.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.handles import raise_unless, resource
from treadle._library.primitives import bit_count, lane_min, where
from treadle._types import ArrayType, float32, float64, int32, int64, struct, uint32, vector
from treadle._types.named import vec2i, vec3d, vec3f, vec3i, vec3ui, vec4d, vec4f, vec4i

TILE_VOXELS, TILE_WORDS = 512, 16
BACKGROUND = -1
# A lower node of NanoVDB is 2**4 tiles wide, and an upper node 2**9.
LOWER_SHIFT, UPPER_SHIFT = 4, 9
# `transform` has the matrix, its inverse and the translation as float32, and then as float64.
MATRIX, INVERSE, TRANSLATION, TRANSFORM_NUMBERS = 0, 9, 18, 21

Integers: Any = ArrayType(int32, 1)
Triples: Any = ArrayType(vec3i, 1)
Regions: Any = ArrayType(vec4i, 1)
Ranks: Any = ArrayType(vec2i, 1)
Corners: Any = vector(8, int32)

_NOT_BUILT = "the Volume with the id {0} was allocated in a graph; launch that graph first"


@struct
class Voxels:
    """Of the arrays of values it has only one, or none if it is an index grid."""

    KIND, NAME = 4, "Volume"

    counts: vec4i  # Of voxels, tiles, lower nodes and upper nodes.
    low: vec3i  # The box's first tile.
    extent: vec3i  # The box's size in tiles, or zeros if the table is hashed.
    bucket_shift: int32
    region_count: int32
    background_at: int32  # Among the values. Those of the regions follow it.
    table: Integers
    tiles: Triples  # A tile's coordinates are an eighth of its first voxel's.
    regions: Regions  # In order, each one's first tile and the logarithm of its width in tiles.
    # For each 32 voxels, a mask of those that have an index, and the first one's index. Without
    # this array all have one.
    ranks: Ranks
    transform: Integers  # As bits, since JAX would round float64 values.
    int32_values: Integers
    uint32_values: ArrayType(uint32, 1)
    int64_values: ArrayType(int64, 1)
    float32_values: ArrayType(float32, 1)
    float64_values: ArrayType(float64, 1)
    vec3f_values: ArrayType(vec3f, 1)
    vec3d_values: ArrayType(vec3d, 1)
    vec4f_values: ArrayType(vec4f, 1)
    vec4d_values: ArrayType(vec4d, 1)


# By the type of a value, the name of its array.
VALUES: dict[Any, str] = {
    field.type.dtype: name for name, field in Voxels._fields_.items() if name.endswith("_values")
}
Voxels.SHARED = tuple(VALUES.values())  # Users' kernels write these, so JAX's programs must know.


@builtin
def voxels_of(id: Any) -> Any:
    volume = resource(id, Voxels)
    raise_unless(volume.table.shape[0] != 0, "RuntimeError", _NOT_BUILT, id)
    return volume


@builtin
def tile_of(voxel: Any) -> Any:
    return vec3i(voxel.x >> 3, voxel.y >> 3, voxel.z >> 3)


@builtin
def place_in_tile(voxel: Any) -> Any:
    return (voxel.x & 7) << 6 | (voxel.y & 7) << 3 | (voxel.z & 7)


@builtin
def share_node(a: Any, b: Any, shift: Any) -> Any:
    """Whether two tiles lie in one aligned cube that is `1 << shift` tiles wide."""
    return ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2])) >> shift == 0


@builtin
def _comes_after(a: Any, b: Any) -> Any:
    """Whether tile `a` follows tile `b` in NanoVDB's order.

    It compares the largest nodes in which they differ, by the first axis along which those differ.
    """
    within_upper = where(share_node(a, b, LOWER_SHIFT), int32(0), LOWER_SHIFT)
    shift = where(share_node(a, b, UPPER_SHIFT), within_upper, UPPER_SHIFT)
    answer = a[2] > b[2]
    for axis in (1, 0):
        answer = where((a[axis] ^ b[axis]) >> shift == 0, answer, a[axis] > b[axis])
    return answer


@builtin
def _last_up_to(ordered: Any, low: Any, high: Any, tile: Any) -> Any:
    """The last position in [low, high) that does not come after `tile`, or else `low`."""
    # Lanes that have finished idle along, which changes nothing, so that the loop needs no masks.
    while lane_min(low - high) < -1:
        middle = low + ((high - low) >> 1)
        is_after = _comes_after(ordered[middle], tile)
        low, high = where(is_after, low, middle), where(is_after, middle, high)
    return low


@builtin
def region_entry(regions: Any, count: Any, tile: Any) -> Any:
    entry = int32(BACKGROUND)
    if count != 0:
        number = _last_up_to(regions, int32(0), count, tile)
        region = regions[number]
        entry = where(share_node(region, tile, region.w), BACKGROUND - 1 - number, entry)
    return entry


@builtin
def bucket_of(tile: Any, shift: Any) -> Any:
    """Where its two words start: the last tile, and the first one counted from the end."""
    mixed = uint32(tile.x) * 0x9E3779B1 + uint32(tile.y) * 0x7FEB352D + uint32(tile.z) * 0x846CA68B
    return int32((mixed ^ mixed >> 15) * 0x85EBCA6B >> uint32(shift)) * 2


@builtin
def _hashed_entry(volume: Any, tile: Any) -> Any:
    bucket = bucket_of(tile, volume.bucket_shift)
    entry = volume.table[bucket]
    if entry >= 0 and not share_node(volume.tiles[entry], tile, 0):
        first = volume.counts[1] - 1 - volume.table[bucket + 1]
        if not share_node(volume.tiles[first], tile, 0):
            first = _last_up_to(volume.tiles, first, entry, tile)
        entry = where(share_node(volume.tiles[first], tile, 0), first, BACKGROUND)
    if entry < 0:
        entry = region_entry(volume.regions, volume.region_count, tile)
    return entry


@builtin
def cell_in_box(tile: Any, low: Any, extent: Any) -> Any:
    """Its position in the table, and whether it has one."""
    cell, size = vec3ui(tile - low), vec3ui(extent)
    is_inside = (cell.x < size.x) & (cell.y < size.y) & (cell.z < size.z)
    return int32((cell.x * size.y + cell.y) * size.z + cell.z), is_inside


@builtin
def entry_of(volume: Any, tile: Any) -> Any:
    if volume.extent.x == 0:
        return _hashed_entry(volume, tile)
    cell, is_inside = cell_in_box(tile, volume.low, volume.extent)
    return where(is_inside, volume.table[uint32(where(is_inside, cell, 0))], BACKGROUND)


@builtin
def corner_of(voxel: Any, corner: Any) -> Any:
    return voxel + vec3i(corner >> 2, corner >> 1 & 1, corner & 1)


@builtin
def corner_entries(volume: Any, voxel: Any) -> Any:
    """For the eight voxels from `voxel` up. It looks up each of their tiles once: mostly one."""
    crossed = int32(voxel.x & 7 == 7) << 2 | int32(voxel.y & 7 == 7) << 1 | int32(voxel.z & 7 == 7)
    entries, corner, is_done = Corners(), int32(0), False
    while not is_done:
        entry = entry_of(volume, corner_of(tile_of(voxel), corner))
        for each in range(8):
            entries[each] = where(each & crossed == corner, entry, entries[each])
        corner = (corner - crossed) & crossed  # The next subset of the crossed axes.
        is_done = corner == 0
    return entries


@builtin
def position_of(volume: Any, entry: Any, voxel: Any) -> Any:
    """Of the voxel's value."""
    in_tile = entry * TILE_VOXELS + place_in_tile(voxel)
    return uint32(where(entry >= 0, in_tile, volume.background_at + BACKGROUND - entry))


@builtin
def index_of(volume: Any, entry: Any, voxel: Any) -> Any:
    place, index = place_in_tile(voxel), int32(-1)
    if volume.ranks.shape[0] == 0:
        index = where(entry >= 0, entry * TILE_VOXELS + place, index)
    elif entry >= 0:
        mask, first = volume.ranks[uint32(entry * TILE_WORDS + (place >> 5))]
        bit = int32(1) << (place & 31)
        index = where(mask & bit != 0, first + bit_count(mask & (bit - 1)), index)
    return index
