"""NanoVDB in and out. Some grids are edited by their published offsets, and not by our records."""

import io
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

import treadle as wp
from support.volumes import (
    BACKGROUNDS,
    fill_at_random,
    indices,
    ints,
    looked_up,
    one_lane_but,
    sample,
    scattered,
    store,
    values_at,
)
from treadle._geometry.nanovdb import reading, structures

_lanes = one_lane_but("whole_cubes")
Volume = wp.Volume
TREE, SIZE, TYPE, FEATURES = 672, 32, 636, 640
# In a grid of float32.
UPPER_SLOTS, LOWER_SLOTS, ROOT_SIZE = 8256, 1088, 64
ONE_TILE_SIZES = 307232, 307232, 309344, 307232, 309344, 606304, 907520, 608448, 1206624, 305216


def one_tile(background=2.0):
    return bytearray(Volume.allocate((0, 0, 0), (7, 7, 7), 1.0, background).array().numpy())


def node_starts(grid):
    """Of the leaves, the lower nodes, the upper nodes and the root."""
    return [TREE + offset for offset in struct.unpack_from("<4q", grid, TREE)]


def file_of(stored, size, codec=0, version=32 << 21):
    entry = struct.pack("<Q128xI36x", size, 1)
    return b"NanoVDB0" + struct.pack("<IHH", version, 1, codec) + entry + b"\0" + bytes(stored)


def zipped(grid, size=None):
    stream = zlib.compress(grid)
    return file_of(struct.pack("<Q", len(stream)) + stream, size or len(grid), codec=1)


def saved(volume, folder, codec="none"):
    volume.save_to_nvdb(folder / "saved.nvdb", codec)
    return (folder / "saved.nvdb").read_bytes()


@pytest.mark.parametrize(
    "background, size",
    [*zip([*BACKGROUNDS, None], ONE_TILE_SIZES, strict=True)],
    ids=str,
)
def test_a_grid_of_one_tile_has_the_size_that_the_format_gives(background, size):
    volume = Volume.allocate((0, 0, 0), (7, 7, 7), 1.0, background)
    assert len(volume.array()) == volume.get_grid_info().size_in_bytes == size


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
@pytest.mark.parametrize("background", [1.5, wp.vec4d(0.1, 2, 3, 4)], ids=str)
def test_values_survive_a_file(background, codec, tmp_path):
    if codec == "blosc":
        pytest.importorskip("blosc")
    points, matrix = scattered(0, 99, is_far=True), [[0, 1, 0], [2, 0, 0], [0, 0.5, 3]]
    first = Volume.allocate_by_tiles(ints(points), None, background, (1, 2, 3), transform=matrix)
    known, ijk = fill_at_random(first), np.concatenate([points, scattered(1, 999, True)])
    second = Volume.load_from_nvdb(io.BytesIO(saved(first, tmp_path, codec)))
    assert (looked_up(second, ijk) == values_at(known, np.array(background), ijk)).all()
    assert second.get_active_stats() == first.get_active_stats()
    assert second.get_voxel_size() == (1, 2, 3.5) and second.load_next_grid() is None
    assert np.array(second.get_grid_info().transform_matrix).tolist() == matrix

    known = fill_at_random(second, seed=1)
    saved(second, tmp_path, codec)
    third = Volume.load_from_nvdb(tmp_path / "saved.nvdb")
    assert (looked_up(third, ijk) == values_at(known, np.array(background), ijk)).all()


def test_index_grids_keep_their_indices_through_memory():
    points = ints(scattered(0, 999, is_far=True))
    for first in (
        Volume.allocate_by_voxels(points, 1.0),
        Volume.allocate_by_tiles(points, 1.0, None),
    ):
        data, ijk = first.array(), scattered(1, 9999, True)
        for second in Volume(data), Volume.load_from_address(data.ptr):
            assert second.get_grid_info()[:5] == first.get_grid_info()[:5]
            assert second.get_voxels().list() == first.get_voxels().list()
            assert (indices(second, ijk) == indices(first, ijk)).all()
    with pytest.raises(RuntimeError, match="id is not an address"):
        Volume.load_from_address(first.id)


def test_a_file_may_hold_several_grids(tmp_path):
    grids = [one_tile(background) for background in (2.0, 3)]
    grids[1][40:44] = b"heat"
    segments = file_of(grids[0], len(grids[0])) + zipped(grids[1])
    for data in segments, saved(Volume.load_from_nvdb(segments), tmp_path, "zip"):
        second = (first := Volume.load_from_nvdb(data)).load_next_grid()
        assert first.get_grid_info()[:5] == ("", len(grids[0]), 0, 2, "float")
        assert second.get_grid_info()[:5] == ("heat", len(grids[1]), 1, 2, "int32")
        assert looked_up(second, [[0, 0, 0]]).tolist() == [3] and second.load_next_grid() is None
    assert Volume(first.array()).load_next_grid().dtype is wp.int32


def with_feature(grid):
    description = struct.pack("<qQ4I256s", 288, 8, 4, 0, 0, 1, b"ages")
    struct.pack_into("<qI", grid, FEATURES, len(grid), 1)
    grid += description + np.arange(8, dtype=np.float32).tobytes()
    struct.pack_into("<Q", grid, SIZE, len(grid))
    return grid


def test_feature_arrays_are_read_and_saved(tmp_path):
    volume = Volume.load_from_nvdb(zipped(with_feature(one_tile())))
    ages = volume.feature_array(0)
    assert volume.get_feature_array_count() == 1 and ages.list() == list(range(8))
    assert volume.get_feature_array_info(0) == ("ages", ages.ptr, 4, 8, "float")
    ages.fill_(9)
    again = Volume.load_from_nvdb(saved(volume, tmp_path))
    assert again.feature_array(0, wp.vec4).numpy().tolist() == [[9] * 4] * 2
    with pytest.raises(RuntimeError, match="Invalid feature array 1"):
        volume.feature_array(1)


@pytest.mark.parametrize("has_root_region", [False, True], ids=["box", "hashed"])
def test_slots_of_one_value_cover_their_whole_cubes(has_root_region, tmp_path):
    grid = one_tile()
    _, lower, upper, root = node_starts(grid)
    struct.pack_into("<f", grid, lower + LOWER_SLOTS + 8 * 16, 5.0)  # One tile along y.
    struct.pack_into("<f", grid, upper + UPPER_SLOTS + 8, 6.0)  # One lower node along z.
    if has_root_region:
        grid[upper:upper] = struct.pack("<QqIf8x", (2**20 - 1) << 42, 0, 1, 7.0)
        struct.pack_into("<I", grid, root + 24, 2)
        struct.pack_into("<q", grid, root + ROOT_SIZE + 8, upper + 32 - root)
        struct.pack_into("<3q", grid, TREE, *[x + 32 - TREE for x in node_starts(grid)[:3]])
        struct.pack_into("<Q", grid, SIZE, len(grid))
    far = 7 if has_root_region else 2
    expected = {
        (0, 7, 0): 2,
        (0, 8, 0): 5,
        (7, 15, 7): 5,
        (8, 15, 7): 2,
        (0, 0, 127): 2,
        (0, 0, 128): 6,
        (127, 127, 255): 6,
        (127, 128, 255): 2,
        (-1, 0, 0): far,
        (-4096, 4095, 4095): far,
        (-4097, 0, 0): 2,
    }
    volume = Volume.load_from_nvdb(zipped(grid))
    wp.launch(store, 1, [volume.id, ints([[0, 8, 0]]), wp.zeros(1)])  # It has no voxel there.
    for each in volume, Volume.load_from_nvdb(saved(volume, tmp_path)):
        assert looked_up(each, list(expected)).tolist() == list(expected.values())
        assert indices(each, [[0, 8, 0]]).tolist() == [-1]
    wp.launch(sample, 1, [volume.id, np.float32([[1, 7.5, 1]]), out := wp.zeros(1)])
    assert out.list() == [3.5]


def edited(offset, form, *values):
    struct.pack_into(form, grid := one_tile(), offset, *values)
    return zipped(grid)


def test_damaged_and_foreign_data_is_explained():
    grid = one_tile()
    _, lower, _, root = node_starts(grid)
    two_parents = bytearray(Volume.allocate((0, 0, 0), (0, 0, 8), 1.0).array().numpy())
    slots = node_starts(two_parents)[1] + LOWER_SLOTS
    two_parents[slots + 8 : slots + 16] = two_parents[slots : slots + 8]
    for data, text in [
        (b"", "signature was not found"),
        (b"\x89PNG" * 99, "signature was not found"),
        (b" BDV" + bytes(99), "convert this OpenVDB file"),
        (file_of(grid, len(grid), version=29 << 21), "version 29"),
        (file_of(grid, len(grid), codec=3), "codec, number 3"),
        (file_of(grid, len(grid))[:-1], "truncated"),
        (zipped(grid)[:100], "truncated"),
        (zipped(grid)[:-9] + bytes(9), "damaged|does not hold"),
        (zipped(grid, len(grid) - 32), "says both"),
        (edited(TYPE, "<I", 13), "values of type Float4"),
        (edited(296, "<f", np.nan), "not finite"),
        (edited(TREE + 32, "<I", 2**32 - 1), "no room for 4,294,967,295 nodes"),
        (edited(root + 24, "<I", 2**31), "no room for 2,147,483,648 nodes"),
        (edited(lower + LOWER_SLOTS, "<q", 0), "not among the grid's nodes"),
        (edited(lower + 32 + 512, "<B", 255), "more children"),
        (zipped(two_parents), "two parents"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            Volume.load_from_nvdb(data)


@pytest.mark.parametrize("codec", ["zip", "blosc"])
def test_a_bomb_is_refused_before_it_takes_memory(codec):
    compress = zlib.compress if codec == "zip" else pytest.importorskip("blosc").compress
    grid, code = one_tile(), 1 if codec == "zip" else 2
    swollen, small = compress(bytes(grid) + bytes(32 << 20)), compress(bytes(grid))
    lying = small[:4] + struct.pack("<I", 2**30) + small[8:]
    tracemalloc.start()
    try:
        for stream, size in (swollen, len(grid)), (small, 2**40), (lying, 2**30):
            with pytest.raises(RuntimeError, match="cannot load this NanoVDB data"):
                Volume.load_from_nvdb(file_of(struct.pack("<Q", len(stream)) + stream, size, code))
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_a_codec_that_is_unknown_or_absent_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "blosc", None)
    volume = Volume.allocate((0, 0, 0), (0, 0, 0), 1.0)
    for codec, text in ("blosc", "pip install blosc"), ("lzma", "one of none, zip, blosc"):
        with pytest.raises(RuntimeError, match=text):
            volume.save_to_nvdb(tmp_path / "never", codec)
    assert not (tmp_path / "never").exists()
    with pytest.raises(RuntimeError, match="pip install blosc"):
        Volume.load_from_nvdb(file_of(b"", 999, codec=2))


def telling_offsets(grid):
    """Most of a grid is values, which any bytes suit. These are where its structure is."""
    tree, nodes = reading.tree_of(grid), structures.nodes_of(int(reading.header_of(grid)["type"]))
    places = [np.arange(48), np.arange(296, 1000), np.arange(len(grid) - 320, len(grid))]
    for offset, count, node in zip(tree["offsets"], tree["counts"], nodes, strict=False):
        for start in TREE + offset + node.itemsize * np.arange(count):
            used = np.flatnonzero(grid[start : start + node.itemsize])
            places += start + np.arange(96), start + used[:16]
    return np.concatenate(places)


def use_every_part(volume, ijk):
    while volume is not None:
        voxels = volume.get_voxels().numpy()
        found = indices(volume, ijk)
        assert (voxels[found[found >= 0]] == ijk[found >= 0]).all()
        if volume.dtype is wp.float32:
            looked_up(volume, ijk)
        volume.get_grid_info(), volume.get_voxel_size(), volume.get_tiles(), volume.array()
        for index in range(volume.get_feature_array_count()):
            volume.get_feature_array_info(index), volume.feature_array(index)
        volume = volume.load_next_grid()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["values", "indices"])
def test_fuzzed_files_load_or_are_refused(kind):
    rng, ijk = np.random.default_rng(0), np.int32([[0, 0, 0], [1, 9, 2], [200, 0, 3], [9, 9, 9]])
    allocate = Volume.allocate_by_tiles if kind == "values" else Volume.allocate_by_voxels
    sound = np.array(with_feature(bytearray(allocate(ints(ijk[:3]), 1.0).array().numpy())))
    offsets, packed, loads = telling_offsets(sound), zipped(sound), 0
    for trial in range(200):
        grid = sound.copy()
        for offset in rng.choice(offsets, rng.integers(1, 5)):
            grid[offset : offset + rng.choice([1, 4, 8])] = rng.choice(
                [0, 1, 128, 255, trial % 256]
            )
        data = bytearray(file_of(grid, len(grid)) if trial % 4 else packed)
        if trial % 4 == 0:
            data[rng.integers(len(data))] ^= 1 << rng.integers(8)
            data = data[: rng.integers(2 * len(data))]
        try:
            use_every_part(Volume.load_from_nvdb(data), ijk)
            loads += 1
        except RuntimeError as error:
            assert "cannot load this NanoVDB data" in str(error)
    assert 20 < loads < 180
