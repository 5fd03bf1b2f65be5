"""A file is one or more segments. Each has a header, an entry and a name for each of its grids, and
then the grids, which may be compressed.
"""

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle._geometry.nanovdb import reading
from treadle._geometry.nanovdb.structures import (
    FILE_MAGIC,
    GRID_MAGIC,
    HEADER,
    NO_CHECKSUM,
    OLD_MAGIC,
    VERSION,
    check_version,
    nodes_of,
    record,
    refuse,
)

CODECS = "none", "zip", "blosc"  # By their codes.
# No zip stream grows more than 1,032 times, and blosc's usual compressors stay far below that.
GREATEST_GROWTH = 1100

_BYTE, _SIZE = np.dtype(np.uint8), np.dtype(np.uint64)
_BLOSC_CHUNK, _BLOSC_HEADER = 1 << 30, 16
_SEGMENT = record(alignment=8, magic="S8", version="u4", count="u2", codec="u2")
_ENTRY = record(
    alignment=8,
    size="u8",
    stored_size="u8",
    name_key="u8",
    voxel_count="u8",
    type="u4",
    grid_class="u4",
    world_box="(2,3)f8",
    box="(2,3)i4",
    voxel_size="3f8",
    name_size="u4",
    counts="4u4",
    active_slots="3u4",
    codec="u2",
    padding="u2",
    version="u4",
)


def _blosc() -> Any:
    try:
        import blosc
    except ImportError:
        raise RuntimeError("the blosc codec needs a package; run `pip install blosc`") from None
    return blosc


class _FileReader:
    def __init__(self, data: np.ndarray) -> None:
        self.rest = data

    def take(self, dtype: Any, count: int, what: str) -> np.ndarray:
        taken = reading.records(self.rest, dtype, 0, count, what)
        self.rest = self.rest[taken.nbytes :]
        return taken

    def chunk(self) -> np.ndarray:
        return self.take(_BYTE, int(self.take(_SIZE, 1, "a grid")[0]), "a compressed grid")


def _check_growth(stored: int, size: int) -> None:
    if size > stored * GREATEST_GROWTH:
        refuse(f"it claims that {stored:,} compressed bytes hold {size:,}")


def _check_start(start: bytes | np.ndarray, size: int) -> None:
    if (own := reading.header_of(np.frombuffer(start, _BYTE))["size"]) != size:
        refuse(f"it says both that a grid has {size:,} bytes and that it has {own:,}")


def _plain(reader: _FileReader, size: int) -> bytes:
    return reader.take(_BYTE, size, "a whole grid").tobytes()


def _unzipped(reader: _FileReader, size: int) -> bytes:
    chunk, stream = reader.chunk(), zlib.decompressobj()
    _check_growth(len(chunk), size)
    try:
        _check_start(zlib.decompressobj().decompress(chunk.data, HEADER.itemsize), size)
        grid = stream.decompress(chunk.data, size + 1)
    except zlib.error as error:
        refuse(f"a compressed grid is damaged ({error})")
    if len(grid) != size or not stream.eof:
        refuse(f"a compressed grid does not hold the {size:,} bytes that it claims")
    return grid


def _unblosced(reader: _FileReader, size: int) -> bytes:
    blosc, parts, left = _blosc(), [], size
    while left:
        chunk = reader.chunk().tobytes()
        if len(chunk) < _BLOSC_HEADER or not blosc.cbuffer_validate(chunk):
            refuse("a compressed grid is damaged")
        if not 0 < (length := blosc.get_cbuffer_sizes(chunk)[0]) <= left:
            refuse(f"a compressed grid does not hold the {size:,} bytes that it claims")
        _check_growth(len(chunk), length)
        try:
            parts.append(blosc.decompress(chunk))
        except blosc.blosc_extension.error as error:
            refuse(f"a compressed grid is damaged ({error})")
        left -= length
    return b"".join(parts)


def _segment(reader: _FileReader) -> list[np.ndarray]:
    if reader.rest[:8].tobytes() not in (OLD_MAGIC, FILE_MAGIC):
        is_openvdb = reader.rest[:4].tobytes() == b" BDV"
        advice = "; convert this OpenVDB file with `nanovdb_convert`" if is_openvdb else ""
        refuse(f"NanoVDB's signature was not found{advice}")
    (segment,) = reader.take(_SEGMENT, 1, "a header")
    check_version(int(segment["version"]))
    if segment["codec"] >= len(CODECS):
        refuse(f"its codec, number {segment['codec']}, is none of {', '.join(CODECS)}")
    if not segment["count"]:
        refuse("it has no grids")
    sizes, grids = [], []
    for _ in range(segment["count"]):
        (entry,) = reader.take(_ENTRY, 1, "its list of grids")
        reader.take(_BYTE, int(entry["name_size"]), "a grid's name")
        sizes.append(int(entry["size"]))
    for size in sizes:
        grid = (_plain, _unzipped, _unblosced)[segment["codec"]](reader, size)
        _check_start(grid, size)
        grids.append(np.frombuffer(grid, _BYTE))
    return grids


def grids_in(data: np.ndarray) -> list[np.ndarray]:
    """They share no memory with `data`, which is a file's bytes."""
    if data[:8].tobytes() == GRID_MAGIC:  # NanoVDB's own tools may leave out all else.
        return reading.split(data.copy())
    reader = _FileReader(data)
    grids = _segment(reader)
    while len(reader.rest):
        grids += _segment(reader)
    return _numbered(grids)


def _numbered(grids: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each grid says where it is in its sequence."""
    numbered = list(grids)
    for index, grid in enumerate(grids):
        header = reading.header_of(grid)
        if (header["index"], header["count"]) != (index, len(grids)):
            numbered[index] = grid.copy()
            header = reading.header_of(numbered[index])
            header["index"], header["count"], header["checksum"] = index, len(grids), NO_CHECKSUM
    return numbered


def _packer(codec: str) -> Callable[[np.ndarray], bytes]:
    def with_size(chunk: bytes) -> bytes:
        return len(chunk).to_bytes(8, "little") + chunk

    if codec == "none":
        return np.ndarray.tobytes
    if codec == "zip":
        return lambda grid: with_size(zlib.compress(grid.data))
    if codec != "blosc":
        raise RuntimeError(f"`codec` must be one of {', '.join(CODECS)}, not {codec!r}")
    compress = functools.partial(_blosc().compress, typesize=4, cname="lz4")
    return lambda grid: b"".join(
        with_size(compress(grid[start : start + _BLOSC_CHUNK].data))
        for start in range(0, len(grid), _BLOSC_CHUNK)
    )


def _key_of(name: bytes) -> int:
    """NanoVDB's readers find a grid by this hash of its name."""
    key = 0
    for byte in name:
        key = (key * 67 + byte + (key >> 56)) % 2**64
    return key


def _entry_for(grid: np.ndarray, stored_size: int, codec: int) -> bytes:
    header, tree, entries = reading.header_of(grid), reading.tree_of(grid), np.zeros(1, _ENTRY)
    entry, name = entries[0], header["name"].partition(b"\0")[0]
    for field in "size", "type", "grid_class", "world_box", "voxel_size", "version":
        entry[field] = header[field]
    for field in "voxel_count", "active_slots":
        entry[field] = tree[field]
    # Roots of all types start with their box.
    start = HEADER.itemsize + int(tree["offsets"][3])
    entry["box"] = reading.records(grid, nodes_of(1).root, start, 1, "a root")["box"][0]
    entry["counts"], entry["stored_size"], entry["codec"] = [*tree["counts"], 1], stored_size, codec
    entry["name_key"], entry["name_size"] = _key_of(name), len(name) + 1
    return entries.tobytes() + bytes(name) + b"\0"


def file_of(grids: Sequence[np.ndarray], codec: str) -> bytes:
    grids, pack = _numbered(grids), _packer(codec)
    stored, code = list(map(pack, grids)), CODECS.index(codec)
    segment = np.array([(OLD_MAGIC, VERSION, len(grids), code)], _SEGMENT)
    entries = [_entry_for(grid, len(x), code) for grid, x in zip(grids, stored, strict=True)]
    return b"".join([segment.tobytes(), *entries, *stored])
