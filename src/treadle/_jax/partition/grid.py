"""Which block of a launch each device has, as read from XLA's shardings."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxlib import xla_client

from treadle._jax.partition import collectives

xla: Any = xla_client

Blocks = np.ndarray[Any, Any]  # By device.


def blocks_in(sharding: Any) -> dict[int, Blocks]:
    """For each axis that a sharding cuts."""
    if sharding.is_replicated() or not sharding.is_tiled():
        return {}
    counts = sharding.tile_assignment_dimensions()
    places = np.unravel_index(np.argsort(sharding.tile_assignment_devices()), counts)
    return {k: places[k] for k in range(sharding.num_dimensions()) if counts[k] > 1}


class DeviceGrid:
    """Every combination of blocks has as many devices, its *replicas*, which do the same work."""

    def __init__(self, wishes: Iterable[tuple[int, Blocks]]) -> None:
        """It grants the first wish for each launch axis that fits with those before."""
        self.blocks: dict[int, Blocks] = {}
        for axis, blocks in wishes:
            if axis not in self.blocks and _is_balanced([*self.blocks.values(), blocks]):
                self.blocks[axis] = blocks
        self.blocks = dict(sorted(self.blocks.items()))
        self.counts = {axis: int(blocks.max()) + 1 for axis, blocks in self.blocks.items()}

    def _devices(self, axes: Sequence[int]) -> np.ndarray[Any, Any]:
        """By replica, the blocks of the other axes, and then those of these."""
        others = [axis for axis in self.blocks if axis not in axes]
        order = [*others, *axes]
        devices = np.lexsort([self.blocks[axis] for axis in reversed(order)])
        return np.moveaxis(devices.reshape(*map(self.counts.__getitem__, order), -1), -1, 0)

    def groups(self, axes: Collection[int]) -> collectives.Rows:
        """Of devices that differ only in their blocks along these axes."""
        size = math.prod(self.counts[axis] for axis in axes)
        return tuple(map(tuple, self._devices(list(axes)).reshape(-1, size).tolist()))

    @property
    def everyone(self) -> collectives.Rows:
        return (tuple(range(len(next(iter(self.blocks.values()))))),)

    def pairs(self, axis: int, moves: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """The devices between which to make these moves from block to block."""
        lines = self.groups([axis])
        return [(line[source], line[target]) for source, target in moves for line in lines]

    def own(self, axis: int, by_block: Any) -> Any:
        return collectives.own_row(np.asarray(by_block, np.int32)[self.blocks[axis]])

    def sharding(self, axes: Mapping[int, int], given: Any, rank: int) -> Any:
        """For an array of which these axes go with those of the launch. If `given` says the same,
        that, since XLA moves data between shardings that differ only in the order of replicas."""
        wanted, found = {k: self.blocks[axis] for k, axis in axes.items()}, blocks_in(given)
        if not wanted:
            return xla.HloSharding.replicate()
        if wanted.keys() == found.keys() and all((wanted[k] == found[k]).all() for k in wanted):
            return given
        counts = [self.counts[axes[k]] if k in axes else 1 for k in range(rank)]
        devices = np.lexsort([wanted[k] for k in sorted(wanted, reverse=True)])
        replicas = len(devices) // math.prod(counts)
        proto = xla.OpSharding()
        proto.type, proto.replicate_on_last_tile_dim = xla.OpSharding.Type.OTHER, replicas > 1
        proto.tile_assignment_dimensions = [*counts, replicas] if replicas > 1 else counts
        proto.tile_assignment_devices = devices.tolist()
        return xla.HloSharding.from_proto(proto)


def _is_balanced(axes: Sequence[Blocks]) -> bool:
    counts = [int(blocks.max()) + 1 for blocks in axes]
    replicas = np.bincount(np.ravel_multi_index(tuple(axes), counts), minlength=math.prod(counts))
    return bool(replicas.min() == replicas.max())
