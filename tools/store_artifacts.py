"""Exports small programs for this release, which the tests of every later one must run.

Run it once before a release. It never changes a version's folder:
docs/development.md#changing-the-format-of-exports says why.
"""

import pathlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np

import treadle as wp
from treadle._jax import stored_ir

FOLDER = pathlib.Path(__file__).parents[1] / "tests/jax_ops/artifacts" / wp.__version__

Floats = wp.array[float]
Ints = wp.array[int]
Points = wp.array[wp.vec3]


@wp.kernel
def scaled_lookup(table: Floats, indices: Ints, gain: float, out: Floats) -> None:
    i = wp.tid()
    out[i] = gain * table[indices[i]]


@wp.kernel
def total(x: Floats, out: Floats) -> None:
    wp.atomic_add(out, 0, x[wp.tid()])


@wp.kernel
def keep_positive(x: Floats, count: Ints, kept: Floats) -> None:
    i = wp.tid()
    if x[i] > 0.0:
        kept[wp.atomic_add(count, 0, 1)] = x[i]


@wp.kernel
def power(x: wp.array2d[float], exponents: Ints, out: Floats) -> None:
    """Its adjoint saves a loop's state, and has to find the last writer of a cell."""
    i, j = wp.tid()
    product = float(1.0)
    for _ in range(exponents[j]):
        product *= x[i, j]
    out[i] = product


@wp.kernel
def count_near(id: wp.uint64, points: Points, counts: Ints) -> None:
    i = wp.tid()
    for j in wp.hash_grid_query(id, points[i], 1.0):
        if wp.length(points[j] - points[i]) <= 1.0:
            counts[i] += 1


@wp.func(inline=False)
def mixed_bits(n: int) -> int:
    return ((n << 3) | (n >> 1)) ^ (wp.bit_count(n) & 7)


@wp.func_native("#ifdef __CUDA_ARCH__\nn = __shfl_sync(~0u, n, 0);\n#endif\nreturn n;")
def of_first_lane(n: int) -> int: ...


@wp.kernel
def operations(x: wp.array2d[float], n: int, reals: Floats, whole: Ints) -> None:
    a, b = x[0, 0], x[0][1:][0]
    reals[0], reals[1], reals[2], reals[3] = wp.floor(a), wp.ceil(a), wp.trunc(b), wp.rint(a)
    reals[4], reals[5], reals[6] = wp.copysign(a, b), wp.abs(b), a * b + a
    reals[7], reals[8], reals[9] = wp.min(a, b), wp.max(a, -b), wp.sqrt(a) / b
    reals[10], reals[11] = 1e-40, -0.0
    reals[12] = wp.tile_cholesky(wp.tile_full((1, 1), 4.0 * a * a))[0, 0]
    whole[0], whole[1], whole[2] = mixed_bits(n), of_first_lane(n) % 5, wp.cast(a, wp.int32)
    whole[3] = wp.int32(wp.randu(wp.uint32(0), wp.uint32(n), wp.uint32(n + 1)))


@wp.kernel
def count_down(left: Ints) -> None:
    left[0] -= 1


@wp.kernel
def add_to(x: Floats, out: Floats) -> None:
    out[wp.tid()] += x[wp.tid()]


def repeat(x: Floats, times: Ints, out: Floats) -> None:
    """It has each kind of step that a stored trace has."""
    left, sums = wp.clone(times), wp.zeros_like(x)

    def body() -> None:
        wp.launch(add_to, len(x), [x, sums])
        wp.launch(count_down, 1, [left])

    wp.capture_while(left, body)
    wp.capture_if(times, lambda: wp.copy(out, sums[::-1]), lambda: out.fill_(-1.0))


def add_halves(x: Floats, out: Floats) -> None:
    """Under `vmap`, arguments that overlap are windows on one array."""
    wp.copy(out, x)
    wp.launch(add_to, 2, [out[2:], out])


GRID = wp.HashGrid(4, 4, 4)


def count_neighbours(points: Points, counts: Ints) -> None:
    GRID.build(points, 1.0)
    wp.launch(count_near, len(points), [GRID.id, points, counts])


@wp.kernel
def cast_down(id: wp.uint64, depths: Floats) -> None:
    start = wp.vec3(0.25, 0.25, 5.0)
    depths[0] = wp.mesh_query_ray(id, start, wp.vec3(0.0, 0.0, -1.0), 9.0).t


def slope(x: Any, exponents: Any) -> Any:
    call = jax.vmap(wp.jax_kernel(power, output_dims=2), (0, None))
    return jax.grad(lambda x: call(x, exponents)[0].sum())(x)


@wp.kernel
def shifted_product(x: Floats, shift: int, gain: float, out: Floats) -> None:
    i = wp.tid()
    out[i] = gain * x[i] * x[(i + shift) % len(x)]


def stencil_slopes(x: Any, gain: Any) -> Any:
    """On several devices it needs a halo, and a sum that they share."""
    call = wp.jax_kernel(shifted_product)
    return jax.grad(lambda x, gain: call(x, 1, gain)[0].sum(), (0, 1))(x, gain)


def on_four_devices(shape: tuple[int, ...], *spec: str) -> Any:
    mesh = jax.sharding.AbstractMesh((4,), ("x",), (jax.sharding.AxisType.Auto,))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
    return jax.ShapeDtypeStruct(shape, np.float32, sharding=sharding)


def floats(shape: str) -> Any:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)


def ints(shape: str) -> Any:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.int32)


PROGRAMS: dict[str, tuple[Callable[..., Any], *tuple[Any, ...]]] = {
    "plain": (wp.jax_kernel(scaled_lookup, launch_dims=3), floats("5"), ints("3"), floats("")),
    "exact_sum": (jax.vmap(wp.jax_kernel(total, output_dims=1)), floats("batch, 5000")),
    "slots": (wp.jax_kernel(keep_positive, 2, output_dims={"count": 1}), floats("5000")),
    "gradient": (slope, floats("batch, 2, 2"), ints("2")),
    "callable": (wp.jax_callable(count_neighbours), floats("40, 3")),
    "trace": (wp.jax_callable(repeat), floats("3"), ints("1")),
    "overlap": (jax.vmap(wp.jax_callable(add_halves)), floats("batch, 4")),
    "sharded": (stencil_slopes, on_four_devices((24,), "x"), on_four_devices(())),
    "grid_id": (wp.jax_kernel(count_near), ints(""), floats("40, 3")),
    "mesh_id": (wp.jax_kernel(cast_down, launch_dims=1, output_dims=1), ints("")),
    "operations": (
        wp.jax_kernel(operations, 2, launch_dims=1, output_dims={"reals": 13, "whole": 4}),
        floats("1, 2"),
        ints(""),
    ),
}


def without_folders(kernel: Any, write: Any = stored_ir.write) -> Any:
    stored = write(kernel)
    spans = [[pathlib.Path(file).name, *rest] for file, *rest in stored["spans"]]
    return stored | {"spans": spans}


def store(folder: pathlib.Path) -> None:
    targets = "treadle_launch", "treadle_sharded_launch"
    checks = list(map(jax.export.DisabledSafetyCheck.custom_call, targets))
    for name, (function, *arguments) in PROGRAMS.items():
        with mock.patch.object(stored_ir, "write", without_folders):
            exported = jax.export.export(jax.jit(function), disabled_checks=checks)(*arguments)
        (folder / f"{name}.bin").write_bytes(exported.serialize())


if __name__ == "__main__":
    FOLDER.mkdir()  # It fails for a version that has been stored.
    # An artifact must not say where it was made.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    store(FOLDER)
