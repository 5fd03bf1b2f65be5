"""The shallow-water step as a gt4py program, compiled by one of its CPU back ends."""

import time
import warnings
from collections.abc import Sequence

import gt4py.next as gtx
import jax
import numpy as np
from gt4py.next import float32

from benchmarks.language import ENGINE
from benchmarks.workload import Trial
from benchmarks.workloads.shallow_water import GRAVITY, RATE, STEPS

# Importing it turned these on, for the other engines too.
jax.config.update("jax_enable_x64", False)
# Its advice is about the checks in its Python, which take no time beside a step.
warnings.filterwarnings("ignore", "Python is not running in optimized mode")

I, J = gtx.Dimension("I"), gtx.Dimension("J")  # noqa: E741
Grid = gtx.Field[gtx.Dims[I, J], float32]


@gtx.field_operator
def step(h: Grid, u: Grid, v: Grid, gravity: float32, rate: float32) -> tuple[Grid, Grid, Grid]:
    half = float32(0.5)
    east = half * (h + h(I + 1)) * u
    north = half * (h + h(J + 1)) * v
    vorticity = (v(I + 1) - v - u(J + 1) + u) / (h + h(I + 1) + h(J + 1) + h(I + 1)(J + 1))
    squares = u * u + u(I - 1) * u(I - 1) + v * v + v(J - 1) * v(J - 1)
    head = gravity * h + float32(0.25) * squares
    across_u = north + north(I + 1) + north(J - 1) + north(I + 1)(J - 1)
    across_v = east + east(J + 1) + east(I - 1) + east(I - 1)(J + 1)
    dh = east - east(I - 1) + north - north(J - 1)
    du = head(I + 1) - head - half * (vorticity + vorticity(J - 1)) * across_u
    dv = head(J + 1) - head + half * (vorticity + vorticity(I - 1)) * across_v
    return h - rate * dh, u - rate * du, v - rate * dv


@gtx.program
def inside(
    h: Grid,
    u: Grid,
    v: Grid,
    gravity: float32,
    rate: float32,
    new_h: Grid,
    new_u: Grid,
    new_v: Grid,
    stop: gtx.int32,
):
    step(h, u, v, gravity, rate, out=(new_h, new_u, new_v), domain={I: (1, stop), J: (1, stop)})


def _backend():
    if ENGINE.name == "gt4py-dace":
        from gt4py.next.program_processors.runners.dace import run_dace_cpu

        return run_dace_cpu
    return gtx.gtfn_cpu


def shallow_water(start: Sequence[np.ndarray]) -> Trial:
    backend, stop = _backend(), len(start[0]) - 1
    # Compiled for this size, as ours is.
    program = inside.with_backend(backend).with_compilation_options(static_params=["stop"])
    states = [[gtx.as_field([I, J], x, allocator=backend) for x in start] for _ in range(2)]

    def measure() -> float:
        for field, values in zip(states[0], start, strict=True):
            field.ndarray[...] = values
        began = time.perf_counter()
        for _ in range(STEPS):
            program(
                *states[0], float32(GRAVITY), float32(RATE), *states[1], stop, offset_provider={}
            )
            states.reverse()
        return time.perf_counter() - began

    return Trial(measure, lambda: [field.asnumpy() for field in states[0]])
