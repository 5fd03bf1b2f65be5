"""Reads a grid from bytes that nobody vouches for.

Every record is checked to lie in the grid before it is read, and no node may have two parents. So
time and memory grow only with the number of bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from treadle._geometry.nanovdb.structures import (
    FEATURE,
    GRID_MAGIC,
    GRID_TYPES,
    HEADER,
    INDEX,
    INDEX_CODES,
    INDEX_MASK,
    KEY_SHIFTS,
    OLD_MAGIC,
    TREE,
    UNKNOWN_TYPE,
    UPPER_BITS,
    VALUE_CODES,
    GridContents,
    GridType,
    bit_counts,
    bits_of,
    check_version,
    nodes_of,
    refuse,
    tree_order,
)

SMALLEST_GRID = HEADER.itemsize + TREE.itemsize


def records(data: np.ndarray, dtype: Any, start: int, count: int, what: str) -> np.ndarray:
    """A view of `data`, which is bytes."""
    if count == 0:
        return np.zeros(0, dtype)
    if not 0 <= start <= len(data) - count * dtype.itemsize:
        refuse(f"it is truncated or damaged, and has no room for {what}")
    return np.frombuffer(data, dtype, count, start)


def header_of(data: np.ndarray) -> Any:
    """`data` need only be the start of a grid."""
    if data[:8].tobytes() not in (OLD_MAGIC, GRID_MAGIC):
        refuse("a grid does not start with NanoVDB's signature")
    (header,) = records(data, HEADER, 0, 1, "a grid's header")
    check_version(int(header["version"]))
    if header["size"] < SMALLEST_GRID:
        refuse(f"a grid claims to have only {header['size']} bytes")
    return header


def tree_of(grid: np.ndarray) -> Any:
    return records(grid, TREE, HEADER.itemsize, 1, "a tree")[0]


def text_of(name: bytes) -> str:
    return name.partition(b"\0")[0].decode(errors="replace")


def split(data: np.ndarray) -> list[np.ndarray]:
    """The grids that lie end to end in `data`. It may stop before the last of its sequence."""
    grids: list[np.ndarray] = []
    while True:
        header = header_of(data)
        grids.append(records(data, np.dtype(np.uint8), 0, int(header["size"]), "a whole grid"))
        data = data[len(grids[-1]) :]
        if not len(data) or int(header["index"]) + 1 >= header["count"]:
            return grids


class _Level(NamedTuple):
    """The nodes that the root leads to, in the tree's order."""

    all: np.ndarray  # Every node of the level, as they are stored.
    numbers: np.ndarray
    addresses: np.ndarray
    origins: np.ndarray


def _level(grid: np.ndarray, height: int, addresses: np.ndarray, origins: np.ndarray) -> _Level:
    tree, dtype = tree_of(grid), nodes_of(int(header_of(grid)["type"]))[height]
    start, count = HEADER.itemsize + int(tree["offsets"][height]), int(tree["counts"][height])
    nodes = records(grid, dtype, start, count, f"{count:,} nodes")
    numbers, rest = np.divmod(addresses - (start if count else 0), dtype.itemsize)
    if rest.any() or ((numbers < 0) | (numbers >= count)).any():
        refuse("a node's child is not among the grid's nodes")
    if len(np.unique(numbers)) != len(numbers):
        refuse("a node has two parents")
    return _Level(nodes, numbers, addresses, origins)


def _differ(values: np.ndarray, background: np.ndarray) -> np.ndarray:
    """In their bits, so that NaN and -0.0 are kept."""
    bits = f"u{values.itemsize}"
    found: np.ndarray = values.view(bits) != background.view(bits)
    return np.asarray(found.any(-1)) if background.ndim else found


class _TreeWalk:
    """Goes down the tree level by level, and collects the regions on the way."""

    def __init__(self, grid: np.ndarray) -> None:
        self._grid, self.code = grid, int(header_of(grid)["type"])
        if self.code not in (*VALUE_CODES.values(), *INDEX_CODES):
            known = ", ".join(GRID_TYPES[code].name for code in VALUE_CODES.values())
            name = GRID_TYPES.get(self.code, UNKNOWN_TYPE).name
            refuse(f"a grid has values of type {name}; convert it to one of {known}")
        self.regions: list[np.ndarray] = []
        self.region_values: list[np.ndarray] = []
        self.upper = self._below_root()
        self.lower = self._below(self.upper, height=1, slot_bits=5, child_bits=7)
        self.leaves = self._below(self.lower, height=0, slot_bits=4, child_bits=3)

    def _below_root(self) -> _Level:
        grid, nodes = self._grid, nodes_of(self.code)
        start = HEADER.itemsize + int(tree_of(grid)["offsets"][3])
        root = records(grid, nodes.root, start, 1, "a root")
        count, self.background = int(root["count"][0]), np.array(root["background"][0])
        slots = records(grid, nodes.root_slot, start + root.nbytes, count, f"{count:,} nodes")
        fields = slots["key"][:, None] >> KEY_SHIFTS
        origins = (fields.astype(np.uint32) << UPPER_BITS).view(np.int32)
        origins, order = np.unique(origins, axis=0, return_index=True)
        if len(order) != count:
            refuse("its root lists one place twice")
        children, values = slots["child"][order], slots["value"][order]
        is_region = (children == 0) & _differ(values, self.background)
        self._note(origins[is_region], UPPER_BITS, values[is_region])
        return _level(grid, 2, start + children[children != 0], origins[children != 0])

    def _below(self, parents: _Level, height: int, slot_bits: int, child_bits: int) -> _Level:
        masks, slots = parents.all["children"][parents.numbers], parents.all["slots"]
        if bit_counts(masks).sum() > tree_of(self._grid)["counts"][height]:
            refuse("its nodes have more children than it has nodes")

        def located(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            parent, slot = np.nonzero(chosen)
            steps = np.stack(np.unravel_index(slot, (1 << slot_bits,) * 3), 1).astype(np.int32)
            return parent, slot, parents.origins[parent] + (steps << child_bits)

        is_child = bits_of(masks)
        if self.code not in INDEX_CODES:
            is_other = _differ(slots["value"], self.background)[parents.numbers]
            parent, slot, origins = located(is_other & ~is_child)
            self._note(origins, child_bits, slots["value"][parents.numbers[parent], slot])
        parent, slot, origins = located(is_child)
        addresses = parents.addresses[parent] + slots["child"][parents.numbers[parent], slot]
        return _level(self._grid, height, addresses, origins)

    def _note(self, origins: np.ndarray, bits: int, values: np.ndarray) -> None:
        self.regions.append(np.column_stack([origins, np.full(len(origins), bits, np.int32)]))
        self.region_values.append(values)


def contents_of(grid: np.ndarray) -> tuple[GridContents, tuple[int, int]]:
    """Also gives the numbers of lower and upper nodes."""
    header, walk = header_of(grid), _TreeWalk(grid)
    if not (np.isfinite(header["map32"]).all() and np.isfinite(header["map64"]).all()):
        refuse("a grid's transform is not finite")
    leaves, numbers, _, origins = walk.leaves
    node_counts = len(walk.lower.numbers), len(walk.upper.numbers)
    if walk.code in INDEX_CODES:
        masks, firsts = leaves["active"][numbers], leaves["first_index"][numbers]
        if walk.code in (INDEX, INDEX_MASK):
            masks[:] = 255
        # Index 0 is the background's. Slots and statistics may take some too, but no honest grid
        # has more indices than bits.
        counts = bit_counts(masks)
        firsts = np.where(counts > 0, firsts, np.uint64(1))
        if ((firsts < 1) | (firsts > min(8 * len(grid), 2**31 - 513))).any():
            refuse("a leaf's first index is out of range")
        firsts = firsts.astype(np.int64) - 1
        order = np.flatnonzero(counts)[np.argsort(firsts[counts > 0], kind="stable")]
        if ((firsts + counts)[order[:-1]] > firsts[order[1:]]).any():
            refuse("two voxels have one index")
        return GridContents(walk.code, origins, None, None, masks, firsts), node_counts
    regions, region_values = np.concatenate(walk.regions), np.concatenate(walk.region_values)
    order, values = tree_order(regions), leaves["values"][numbers]
    in_order = {"regions": regions[order], "region_values": region_values[order]}
    return GridContents(walk.code, origins, values, walk.background, **in_order), node_counts


def put_values(grid: np.ndarray, values: np.ndarray) -> None:
    """Replaces what `contents_of` gives as `values`."""
    leaves, numbers, _, _ = _TreeWalk(grid).leaves
    leaves["values"][numbers] = values


class Feature(NamedTuple):
    name: str
    value_size: int
    type: GridType
    data: np.ndarray  # Bytes.


def features_of(grid: np.ndarray) -> np.ndarray:
    """The description of each feature array."""
    header = header_of(grid)
    start, count = int(header["features_at"]), int(header["feature_count"])
    return records(grid, FEATURE, start, count, f"{count:,} feature arrays")


def feature_of(grid: np.ndarray, index: int) -> Feature:
    description = features_of(grid)[index]
    name, value_size = text_of(description["name"]), int(description["value_size"])
    address = int(header_of(grid)["features_at"]) + index * FEATURE.itemsize
    start, size = address + int(description["offset"]), int(description["count"]) * value_size
    data = records(grid, np.dtype(np.uint8), start, size, f"the feature array {name!r}")
    return Feature(name, value_size, GRID_TYPES.get(int(description["type"]), UNKNOWN_TYPE), data)
