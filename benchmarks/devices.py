"""What a divided step sends and holds, as read from its compiled program. Nothing is timed.

It needs simulated devices, and so a process of its own: `python -m benchmarks.devices [SIZE]`.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from benchmarks.report import figure, line
from benchmarks.workloads.shallow_water import I, J, changes
from treadle import fields

MESHES = (2, 1), (4, 1), (8, 1), (2, 2), (4, 2)
_PERMUTE = re.compile(r"= f32\[([\d,]*)\]\S* collective-permute\(")


class Costs(NamedTuple):
    """For each device."""

    messages: int
    sent: int
    memory: int


@fields.field_operator
def periodic_step(*state):
    pairs = zip(state, changes(*[fields.with_halo(f, 1) for f in state]), strict=True)
    return [f + change for f, change in pairs]


def step(*arrays):
    return [f.ndarray for f in periodic_step(*[fields.as_field([I, J], x) for x in arrays])]


def gradient(*arrays):
    return jax.vjp(step, *arrays[:3])[1](list(arrays[3:]))


def costs_of(function: Callable, count: int, size: int, mesh_shape: tuple[int, int]) -> Costs:
    devices = jax.devices()[: math.prod(mesh_shape)]
    mesh = jax.make_mesh(mesh_shape, ("i", "j"), (AxisType.Auto,) * 2, devices=devices)
    sharding = NamedSharding(mesh, PartitionSpec("i", "j"))
    array = jax.ShapeDtypeStruct((size, size), np.float32, sharding=sharding)
    compiled = jax.jit(function).lower(*[array] * count).compile()
    text, memory = compiled.as_text(), compiled.memory_analysis()
    if other := re.search(r" (all-[a-z-]+)\(", text):
        sys.exit(f"On a {mesh_shape} mesh, `{function.__name__}` has an {other[1]}.")
    slabs = [math.prod(map(int, shape.split(","))) for shape in _PERMUTE.findall(text)]
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return Costs(len(slabs), 4 * sum(slabs), held)


def table(size: int) -> Iterator[str]:
    columns = ["tile", "edge cells", "messages", "kB sent", "B an edge", "MB held", "B a cell"]
    for title, function, count in ("STEP", step, 3), ("GRADIENT", gradient, 6):
        yield "\n" + line(f"{title}, DIVIDED", columns, "shallow water, for each device")
        for mesh in MESHES:
            rows, width = (size // n for n in mesh)
            edge = 2 * width + (2 * rows if mesh[1] > 1 else 0)
            messages, sent, memory = costs_of(function, count, size, mesh)
            cells = [f"{rows}×{width}", str(edge), str(messages), figure(sent / 1e3)]
            cells += figure(sent / edge), figure(memory / 1e6), figure(memory / rows / width)
            yield line(f"{mesh[0]} × {mesh[1]} devices", cells)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(map(math.prod, MESHES)))
    for text in table(int(sys.argv[1]) if sys.argv[1:] else 2048):
        print(text, flush=True)
