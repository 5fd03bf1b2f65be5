"""The kernels in Taichi, over fields with their components side by side.

Fields are faster than ndarrays, since their shapes are constants, and a field for each component is
no faster. Taichi's atomics on floats are compare-and-swap loops, which lose even to one thread, so
scatters do as Numba's twins do: each thread adds into a private copy, and the copies are merged.
A twin asks for them with further parameters, which stand for its first outputs.
"""

import contextlib
import inspect
import io
import time
from typing import Any

import numpy as np
import taichi as ti
from taichi.math import vec3, vec4

from benchmarks.engines import CORES
from benchmarks.workload import Launch, Problem, Trial

Field = ti.template()


def prepare(launch: Launch, problem: Problem) -> Trial:
    twin = globals()[launch.kernel.func.__name__]
    values = problem.inputs + problem.outputs
    copied = len(inspect.signature(twin).parameters) - len(values)
    with contextlib.redirect_stdout(io.StringIO()):
        # This also frees the last workload's fields.
        ti.init(
            arch=ti.cpu,
            fast_math=False,
            cpu_max_num_threads=CORES,
            # Taichi's own splitting gives a thread 512 trips or more, so a loop over threads
            # would run on one.
            make_cpu_multithreading_loop=not copied,
        )
    annotations = inspect.get_annotations(launch.kernel.func).values()
    arguments = [
        _field(value, annotation.ndim) if value.ndim else value.item()
        for value, annotation in zip(values, annotations, strict=True)
    ]
    outputs = arguments[len(problem.inputs) :]
    arguments += [
        _field(np.stack([value] * CORES), 1 + len(output.shape))
        for value, output in zip(problem.outputs[:copied], outputs, strict=False)
    ]

    def measure() -> float:
        for output in outputs:
            output.fill(0)
        ti.sync()
        start = time.perf_counter()
        twin(*arguments)
        ti.sync()
        return time.perf_counter() - start

    return Trial(measure, lambda: [output.to_numpy() for output in outputs])


def _field(value: np.ndarray, ndim: int) -> Any:
    shape, element = value.shape[:ndim], value.shape[ndim:]
    create = (ti.field, ti.Vector.field, ti.Matrix.field)[len(element)]
    field = create(*element, dtype=ti.f32 if value.dtype.kind == "f" else ti.i32, shape=shape)
    field.from_numpy(value)
    return field


@ti.kernel
def saxpy(a: float, x: Field, y: Field, out: Field):
    for i in range(out.shape[0]):
        out[i] = a * x[i] + y[i]


@ti.kernel
def mix(x: Field, out: Field):
    for i in range(out.shape[0]):
        t = x[i]
        out[i] = ti.sin(t) * ti.exp(-0.1 * t * t) + ti.log(1 + t * t)


@ti.kernel
def gravity(position: Field, mass: Field, softening: float, acceleration: Field):
    for i in range(position.shape[0]):
        p, total = position[i], vec3(0)
        for j in range(position.shape[0]):
            d = position[j] - p
            r2 = d.dot(d) + softening
            total += d * (mass[j] / (r2 * ti.sqrt(r2)))
        acceleration[i] = total


@ti.kernel
def escape_time(left: float, top: float, pixel: float, limit: int, counts: Field):
    for i, j in ti.ndrange(*counts.shape):
        cx, cy = left + j * pixel, top - i * pixel
        x, y, n = 0.0, 0.0, 0
        while n < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            n += 1
        counts[i, j] = n


@ti.kernel
def diffuse(u: Field, rate: float, out: Field):
    """The boundary is kept out of the inner loop, which is then vectorised."""
    nx, ny, nz = ti.static(u.shape)
    for i, j in ti.ndrange(nx, ny):
        if 0 < i < nx - 1 and 0 < j < ny - 1:
            out[i, j, 0], out[i, j, nz - 1] = u[i, j, 0], u[i, j, nz - 1]
            for k in range(1, nz - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                out[i, j, k] = u[i, j, k] + rate * (around - 6 * u[i, j, k])
        else:
            for k in range(nz):
                out[i, j, k] = u[i, j, k]


@ti.func
def _product(a, b):
    return vec4(a.w * b.xyz + b.w * a.xyz + a.xyz.cross(b.xyz), a.w * b.w - a.xyz.dot(b.xyz))


@ti.kernel
def rotate(orientation: Field, axis: Field, angle: Field, point: Field, out: Field):
    for i in range(out.shape[0]):
        half = 0.5 * angle[i]
        turn = vec4(axis[i].normalized() * ti.sin(half), ti.cos(half))
        q = _product(_product(turn, orientation[i]), vec4(-turn.xyz, turn.w)).normalized()
        t = 2 * q.xyz.cross(point[i])
        out[i] = point[i] + q.w * t + q.xyz.cross(t)


@ti.kernel
def invert(matrices: Field, inverses: Field, determinants: Field):
    for i in range(matrices.shape[0]):
        m = matrices[i]
        inverses[i] = m.inverse()
        determinants[i] = m.determinant()


@ti.kernel
def dot(x: Field, y: Field, total: Field):
    """Taichi gives each thread its own partial sum of a variable, but not of a field's cell."""
    partial = 0.0
    for i in range(x.shape[0]):
        partial += x[i] * y[i]
    total[0] += partial


# Below, `a = a + b` is written out because `a += b` on a field is atomic.


@ti.func
def _share(count, thread):
    """The first item that a thread takes."""
    return ti.i32(ti.i64(count) * thread // CORES)


@ti.func
def _clear(copies: Field, thread):
    for cell in ti.grouped(ti.ndrange(*copies.shape[1:])):
        copies[thread, cell] = 0


@ti.func
def _merge(copies: Field, target: Field, thread):
    rows = _share(target.shape[0], thread), _share(target.shape[0], thread + 1)
    for cell in ti.grouped(ti.ndrange((rows[0], rows[1]), *target.shape[1:])):
        total = target[cell]
        for copy in ti.static(range(CORES)):
            total += copies[copy, cell]
        target[cell] = total


@ti.kernel
def histogram(bins: Field, weights: Field, totals: Field, copies: Field):
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _clear(copies, thread)
        for i in range(_share(bins.shape[0], thread), _share(bins.shape[0], thread + 1)):
            cell = bins[i]
            copies[thread, cell] = copies[thread, cell] + weights[i]
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _merge(copies, totals, thread)


@ti.kernel
def spring_forces(
    position: Field, ends: Field, rest_length: Field, stiffness: float, force: Field, copies: Field
):
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _clear(copies, thread)
        for s in range(_share(ends.shape[0], thread), _share(ends.shape[0], thread + 1)):
            a, b = ends[s, 0], ends[s, 1]
            d = position[b] - position[a]
            length = d.norm()
            f = d * (stiffness * (length - rest_length[s]) / length)
            copies[thread, a] = copies[thread, a] + f
            copies[thread, b] = copies[thread, b] - f
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _merge(copies, force, thread)


@ti.kernel
def transfer(
    position: Field,
    velocity: Field,
    mass: Field,
    grid_mass: Field,
    grid_momentum: Field,
    masses: Field,
    momenta: Field,
):
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _clear(masses, thread)
        _clear(momenta, thread)
        for p in range(_share(mass.shape[0], thread), _share(mass.shape[0], thread + 1)):
            v, own, corner = velocity[p], mass[p], int(position[p] - 0.5)
            t = position[p] - corner
            weights = [0.5 * (1.5 - t) ** 2, 0.75 - (t - 1) ** 2, 0.5 * (t - 0.5) ** 2]
            for a, b, c in ti.static(ti.ndrange(3, 3, 3)):
                m = weights[a].x * weights[b].y * weights[c].z * own
                node = corner + ti.Vector([a, b, c])
                masses[thread, node] = masses[thread, node] + m
                momenta[thread, node] = momenta[thread, node] + m * v
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        _merge(masses, grid_mass, thread)
        _merge(momenta, grid_momentum, thread)


@ti.kernel
def compact(x: Field, threshold: float, count: Field, kept: Field, counts: Field):
    """Counts, then writes. One atomic counter is no faster, and would lose the order."""
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        found = 0
        for i in range(_share(x.shape[0], thread), _share(x.shape[0], thread + 1)):
            found += ti.select(x[i] > threshold, 1, 0)
        counts[thread, 0] = found
    ti.loop_config(block_dim=1)
    for thread in range(CORES):
        slot = 0
        for earlier in range(thread):
            slot += counts[earlier, 0]
        for i in range(_share(x.shape[0], thread), _share(x.shape[0], thread + 1)):
            if x[i] > threshold:
                kept[slot] = x[i]
                slot += 1
        if thread == CORES - 1:
            count[0] = slot
