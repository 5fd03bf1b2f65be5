"""A loop whose length differs from one thread to the next."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, zeros


@wp.kernel
def escape_time(left: float, top: float, pixel: float, limit: int, counts: wp.array2d(dtype=int)):
    i, j = wp.tid()
    cx = left + float(j) * pixel
    cy = top - float(i) * pixel
    x = float(0.0)
    y = float(0.0)
    n = int(0)
    while n < limit and x * x + y * y <= 4.0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        n += 1
    counts[i, j] = n


@twin
def escape_time_twin(left, top, pixel, limit, counts):
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            cx = left + np.float32(j) * pixel
            cy = top - np.float32(i) * pixel
            x = y = np.float32(0)
            n = 0
            while n < limit and x * x + y * y <= np.float32(4):
                x, y = x * x - y * y + cx, np.float32(2) * x * y + cy
                n += 1
            counts[i, j] = n


def reference(left, top, pixel, limit, counts):
    i, j = np.indices(counts.shape).reshape(2, -1)
    c = left + j * pixel + 1j * (top - i * pixel)
    z, pixels = np.zeros_like(c), np.arange(c.size)
    counts[:] = limit
    for n in range(1, limit):
        z *= z
        z += c
        inside = z.real**2 + z.imag**2 <= 4
        counts.flat[pixels[~inside]] = n
        z, c, pixels = z[inside], c[inside], pixels[inside]


def problem(rng: np.random.Generator, n: int) -> Problem:
    inputs = [np.float32(-2.0), np.float32(1.25), np.float32(2.5 / n), np.int32(256)]
    return Problem((n, n), inputs, [zeros(n, n, dtype=np.int32)])


WORKLOAD = Launch(
    name="mandelbrot",
    description="1,024² pixels, up to 256 iterations",
    size=1024,
    small_size=43,
    kernel=escape_time,
    twin=escape_time_twin,
    reference=reference,
    problem=problem,
    flops=lambda _, answers: 8 * int(answers[0].sum()),  # A pixel's answer is its trips.
    tolerance=Tolerance(outliers=0.005),  # At the set's edge, the last bit changes the count.
)
