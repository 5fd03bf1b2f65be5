"""Lays out leaves as a grid: the header, the root, and then each level from the top down."""

import itertools
from collections.abc import Sequence

import numpy as np

from treadle._geometry.nanovdb.structures import (
    GRID_MAGIC,
    HEADER,
    KEY_SHIFTS,
    NO_CHECKSUM,
    ON_INDEX,
    TREE,
    UPPER_BITS,
    VERSION,
    GridContents,
    bit_counts,
    bits_of,
    nodes_of,
)

_HAS_BOX, _IS_BREADTH_FIRST = 2, 32
_INDEX_CLASS = 8
_EMPTY_BOX = [[2**31 - 1] * 3, [-(2**31)] * 3]


def _starts(code: int, counts: Sequence[int]) -> list[int]:
    """Of the root, its slots, the upper nodes, the lower ones and the leaves, and then the end."""
    nodes, (leaves, lower, upper) = nodes_of(code), counts
    parts = zip((1, upper, upper, lower, leaves), nodes.from_the_top, strict=True)
    sizes = [count * dtype.itemsize for count, dtype in parts]
    return list(itertools.accumulate(sizes, initial=HEADER.itemsize + TREE.itemsize))


def size_of(code: int, counts: Sequence[int]) -> int:
    """In bytes, for these numbers of leaves, lower nodes and upper nodes."""
    return _starts(code, counts)[-1]


def _parents(origins: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Their origins, and each child's parent. Siblings must be neighbours."""
    rounded = origins >> bits << bits
    is_first = np.ones(len(origins), bool)
    is_first[1:] = (rounded[1:] != rounded[:-1]).any(1)
    return rounded[is_first], np.cumsum(is_first) - 1


def _merged(boxes: np.ndarray, parents: np.ndarray) -> np.ndarray:
    firsts = np.flatnonzero(np.diff(parents, prepend=-1))
    lows, highs = np.minimum.reduceat(boxes[:, 0], firsts), np.maximum.reduceat(boxes[:, 1], firsts)
    return np.stack([lows, highs], 1)


def _fill_leaves(leaves: np.ndarray, contents: GridContents) -> np.ndarray:
    """Gives the box of each one's active voxels."""
    leaves["active"] = 255 if contents.masks is None else contents.masks
    boxes = np.stack([contents.origins, contents.origins + 7], 1)
    if contents.masks is not None:
        is_on = bits_of(contents.masks).reshape(-1, 8, 8, 8)
        for axis, others in enumerate([(2, 3), (1, 3), (1, 2)]):
            planes = np.asarray(is_on.any(others))
            boxes[:, 0, axis] += planes.argmax(1)
            boxes[:, 1, axis] -= planes[:, ::-1].argmax(1)
    leaves["low"], leaves["span"] = boxes[:, 0], boxes[:, 1] - boxes[:, 0]
    leaves["flags"] = _HAS_BOX
    if contents.values is not None:
        leaves["values"] = contents.values
        return boxes
    counts = bit_counts(leaves["active"].reshape(-1, 8, 8))
    leaves["first_index"] = 1 + np.cumsum(counts.sum(1)) - counts.sum(1)
    if contents.code == ON_INDEX:  # Nine bits for the voxels before each later word of 64.
        leaves["running_counts"] = (np.cumsum(counts[:, :7], 1) << 9 * np.arange(7)).sum(1)
    return boxes


def _link(
    nodes: np.ndarray, parents: np.ndarray, steps: np.ndarray, children: np.ndarray, width: int
) -> None:
    """`steps` is each child's place in its parent. The `children` start where the `nodes` end."""
    slots = np.ravel_multi_index(tuple((steps % width).T), (width,) * 3)
    addresses = nodes.nbytes + np.arange(len(children)) * children.itemsize
    nodes["slots"]["child"][parents, slots] = addresses - parents * nodes.itemsize
    np.bitwise_or.at(nodes["children"], (parents, slots >> 3), (1 << (slots & 7)).astype(np.uint8))


def grid_of(contents: GridContents, transform: np.ndarray) -> np.ndarray:
    """`contents` has no regions, and indices that follow its leaves. `transform` is the matrix, its
    inverse and the translation."""
    code, origins, nodes = contents.code, contents.origins, nodes_of(contents.code)
    lower_origins, in_lower = _parents(origins, 7)
    upper_origins, in_upper = _parents(lower_origins, UPPER_BITS)
    counts = len(origins), len(lower_origins), len(upper_origins)
    starts = _starts(code, counts)
    grid = np.zeros(starts[-1], np.uint8)
    bounds = itertools.pairwise([0, HEADER.itemsize, *starts])
    types = HEADER, TREE, *nodes.from_the_top
    header, tree, root, slots, upper, lower, leaves = [
        grid[start:end].view(dtype) for (start, end), dtype in zip(bounds, types, strict=True)
    ]

    if contents.background is not None:
        root["background"] = slots["value"] = contents.background
        upper["slots"]["value"] = lower["slots"]["value"] = contents.background
    lower["box"] = _merged(_fill_leaves(leaves, contents), in_lower)
    upper["box"] = _merged(lower["box"], in_upper)
    _link(lower, in_lower, origins >> 3, leaves, 16)
    _link(upper, in_upper, lower_origins >> 7, lower, 32)
    fields = (upper_origins.view(np.uint32) >> UPPER_BITS).astype(np.uint64)
    slots["key"] = (fields << KEY_SHIFTS).sum(1)
    slots["child"] = starts[2] - starts[0] + np.arange(len(upper)) * upper.itemsize
    root["count"] = len(upper)
    root["box"] = _merged(upper["box"], np.zeros(len(upper), int)) if len(upper) else _EMPTY_BOX

    tree["offsets"] = np.array([starts[4], starts[3], starts[2], starts[0]]) - HEADER.itemsize
    tree["counts"], tree["voxel_count"] = counts, bit_counts(leaves["active"]).sum()
    _fill_header(header, transform, root["box"][0] if len(upper) else None)
    header["type"], header["size"], header["features_at"] = code, len(grid), len(grid)
    if contents.values is None:
        header["grid_class"], header["index_count"] = _INDEX_CLASS, tree["voxel_count"] + 1
    return grid


def _fill_header(header: np.ndarray, transform: np.ndarray, box: np.ndarray | None) -> None:
    header["magic"], header["checksum"], header["version"] = GRID_MAGIC, NO_CHECKSUM, VERSION
    header["flags"], header["count"] = _HAS_BOX | _IS_BREADTH_FIRST, 1
    header["map32"] = header["map64"] = transform
    header["taper32"] = header["taper64"] = 1
    matrix, translation = transform[:9].reshape(3, 3), transform[18:]
    header["voxel_size"] = matrix.sum(1)
    if box is not None:
        ends = zip(box[0], box[1] + 1.0, strict=True)
        corners = np.array(list(itertools.product(*ends))) @ matrix.T + translation
        header["world_box"] = corners.min(0), corners.max(0)
