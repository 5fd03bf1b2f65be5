"""Runs a function on sharded arrays, and compares it with one device."""

import math
import re
from collections import Counter

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

KINDS = AxisType.Auto, AxisType.Explicit


def mesh_of(*shape, kind=AxisType.Auto):
    names, devices = tuple("xyz"[: len(shape)]), jax.devices()[: math.prod(shape)]
    return jax.make_mesh(shape, names, axis_types=(kind,) * len(shape), devices=devices)


def put(array, mesh, *spec):
    array = np.asarray(array)
    return jax.make_array_from_callback(
        array.shape, NamedSharding(mesh, P(*spec)), lambda index: array[index]
    )


def noise(*shape, seed=0, dtype=np.float32):
    """Of many sizes, so that the order of adding them shows."""
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) * 2.0 ** random.integers(-6, 6, shape)).astype(dtype)


def collectives_in(compiled):
    return Counter(
        re.findall(r" (all-[a-z-]+|collective-permute)(?:-start)?\(", compiled.as_text())
    )


def assert_same_bits(actual, expected):
    """Looks only at the shards that this process holds. All NaNs count as the same."""

    def bits(array):
        array = np.asarray(array)
        return np.where(array != array, np.ones_like(array), array).tobytes()

    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        for shard in ours.addressable_shards:
            wanted = np.asarray(theirs)[shard.index]
            np.testing.assert_array_equal(np.float64(shard.data), np.float64(wanted))
            assert bits(shard.data) == bits(wanted)


def as_on_one_device(function, mesh, *arguments, gathers=False):
    """Each argument is a pytree and its spec. Gives the compiled program."""
    whole = [argument for argument, _ in arguments]
    expected = jax.jit(function)(*whole)
    sharded = [jax.tree.map(lambda x, spec=spec: put(x, mesh, *spec), x) for x, spec in arguments]
    with jax.set_mesh(mesh):
        compiled = jax.jit(function).lower(*sharded).compile()
        assert_same_bits(compiled(*sharded), expected)
    if not gathers:
        assert not collectives_in(compiled).keys() & {"all-gather", "all-to-all"}
    return compiled


def with_pullback(function):
    """Also gives the cotangents of all arguments, for one that is the result itself."""

    def both(*arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, pull_back(result)

    return both
