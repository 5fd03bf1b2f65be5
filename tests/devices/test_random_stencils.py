"""Seeded kernels with every kind of index, on every kind of mesh.

`TREADLE_TEST_STENCILS=500` runs more of them.
"""

import linecache
import os
import random

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import treadle as wp
from support.sharded import assert_same_bits, collectives_in, mesh_of, noise

MESHES = (2,), (3,), (4,), (8,), (2, 2), (3, 2), (2, 4), (2, 2, 2)
# `{t}` is a coordinate plus an offset, and `{n}` the array's extent.
BOUNDED = (
    "wp.clamp({t}, 0, {n} - 1)",
    "({t} + 2 * {n}) % {n}",
    "(({t}) % {n} + {n}) % {n}",
    "wp.max(wp.min({t}, {n} - 1), 0)",
    "mirrored({t}, {n})",
    "wrapped({t}, {n})",
    "wp.clamp({t} + wp.clamp(int(v[{own}]), -1, 1), 0, {n} - 1)",
)
WILD = (
    "({t}) // 2 % {n}",
    "(3 * ({t}) + 9 * {n}) % {n}",
    "{n} - 1 - wp.clamp({t}, 0, {n} - 1)",
    "{t}",
    "0",
)


@wp.func
def mirrored(i: int, n: int):
    if i > n - 1:
        i = 2 * (n - 1) - i
    return wp.min(wp.abs(i), n - 1)


@wp.func
def wrapped(i: int, n: int):
    return wp.where(i < 0, i + n, wp.where(i >= n, i - n, i))


def write_kernel(draw, rank, is_wild):
    names = "ijk"[:rank]
    own = ", ".join(names)

    def place(array, trip=""):
        indices = []
        for axis, name in enumerate(names):
            form = draw.choice(WILD if is_wild and draw.random() < 0.3 else BOUNDED)
            moved = f"{name} + {draw.randint(-2, 2)}{trip if draw.random() < 0.6 else ''}"
            indices.append(form.format(t=moved, n=f"{array}.shape[{axis}]", own=own))
        return ", ".join(indices)

    name = draw.choice(names)
    statements = [
        f"s += u[{place('u')}] * v[{own}]",
        f"s *= u[{place('u')}] + float({name})",
        f"for d in range(-radius, radius + 1):\n        s += gain * u[{place('u', ' + d')}]",
        f"if {name} > 0 and {name} % 3 != 1:\n        s -= u[{place('u')}]",
        f"spread[{place('spread')}] += s",
        f"for d in range(radius + 1):\n        spread[{place('spread', ' - d')}] += s * gain",
        f"sums[{name} % 2] += s",
        f"if {name} == 1:\n        return",
    ]
    chosen = [statements[0], *draw.sample(statements, 4)]
    grid = f"wp.array(dtype=float, ndim={rank})"
    return (
        f"def stencil(u: {grid}, v: {grid}, gain: float, radius: int, spread: {grid},\n"
        f"            sums: wp.array(dtype=float), out: {grid}):\n"
        f"    {own} = wp.tid()\n    s = gain\n"
        + "".join(f"    {line}\n" for line in chosen)
        + f"    out[{own}] = s\n"
    )


def outcome(function, *arguments):
    try:
        return jax.block_until_ready(function(*arguments))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        return str(error).partition("IndexError")[2].splitlines()[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREADLE_TEST_STENCILS", 14))))
def test_a_random_stencil_and_its_gradient_have_the_bits_of_one_device(seed):
    draw = random.Random(seed)
    rank, mesh = draw.choice([1, 2, 2, 3]), mesh_of(*draw.choice(MESHES))
    is_even, is_wild = draw.random() < 0.4, draw.random() < 0.3
    source, file = write_kernel(draw, rank, is_wild), f"stencil_{seed}.py"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), scope := dict(globals()))
    print(source)

    cuts = [[] for _ in range(rank)]
    for name in mesh.axis_names:
        draw.choice(cuts).append(name)
    sharding = NamedSharding(mesh, P(*[tuple(cut) or None for cut in cuts]))
    shape = [24 if is_even else draw.randint(5, 26) for _ in cuts]
    larger = [[n if is_even else n + draw.choice([0, 0, 1, 2, 5]) for n in shape] for _ in range(2)]
    arguments = noise(*larger[0]), noise(*shape, seed=1), np.float32(0.7), noise(*larger[1], seed=2)
    call = wp.jax_kernel(
        wp.kernel(scope["stencil"]), 3, in_out_argnames=["spread"], launch_dims=shape
    )
    radius = draw.randint(0, 2)

    def both(constrain):
        def forward(u, v, gain, spread):
            arrays = constrain(u), constrain(v), gain, radius, constrain(spread)
            return call(*arrays, output_dims={"sums": 2})

        def run(*arguments):
            results, pull_back = jax.vjp(forward, *arguments)
            return results, pull_back(results)

        return jax.jit(run)

    expected = outcome(both(lambda x: x), *arguments)
    divided = both(lambda x: jax.lax.with_sharding_constraint(x, sharding))
    whole = NamedSharding(mesh, P())
    placed = [jax.device_put(x, sharding if is_even and x.ndim else whole) for x in arguments]
    compiled = divided.lower(*placed).compile()
    actual = outcome(compiled, *placed)
    if isinstance(expected, str):
        # XLA may run the launch or its derivative first.
        assert isinstance(actual, str)
        assert actual == expected or ("transpose" in actual) != ("transpose" in expected)
    else:
        assert_same_bits(actual, expected)
    if is_even and not is_wild:
        assert not collectives_in(compiled).keys() & {"all-gather", "all-to-all"}
