"""What is known of a tile when its kernel compiles."""

import treadle as wp

LARGE = wp.int64(2**53)
BEYOND = wp.int64(2**53 + 1)


@wp.kernel
def lengths(out: wp.array[int]):
    thirds, matrix = wp.tile_arange(0.0, 0.3, 0.1), wp.tile_zeros((5, 2))
    out[0] = wp.static(len(thirds))
    out[1] = wp.static(len(matrix) * matrix.ndim)
    out[2] = len(wp.tile_arange(0, BEYOND, LARGE, dtype=wp.int64))
    out[3] = len(wp.tile_arange(0.0, 1e-30, 1e30))
    out[4] = wp.tile_extract(wp.tile_broadcast(wp.tile_arange(9, dtype=int), (2, 9)), j=7, i=1)


def test_ranges_are_counted_in_their_own_type():
    wp.launch_tiled(lengths, 1, [out := wp.zeros(5, int)], block_dim=2)
    assert out.list() == [3, 10, 2, 1, 7]


def test_annotations_are_tile_types():
    annotation = wp.tile(dtype=float, shape=(2, 3), storage="shared", layout="colmajor")
    assert annotation is wp.Tile[float, 2, 3]
    assert wp.types.is_tile(annotation) and wp.types.type_is_tile(annotation)
    assert not wp.types.is_tile(wp.tile) and not wp.types.type_is_tile(wp.array[float])
    assert wp.TileStack[int, 4] == wp.tile_stack(dtype=int, capacity=4)
