"""JAX's CUDA plugin compiles our calls for H100s that are only described. Nothing runs.

That takes them through XLA's real pipeline for GPUs, which looks up each handler, asks it for its
traits, calls our partitioner, and decides what goes into a command buffer.
"""

import functools
import re
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import topologies
from jax.sharding import AxisType, Mesh, NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P

import treadle as wp
from support import stencils
from support.checked_programs import look_around_a_loop, look_often, looked_up
from support.jax_kernels import add, total
from support.sharded import collectives_in, with_pullback

# Without this the plugin does not register, since it finds neither a GPU nor NVIDIA's libraries.
jax.config.update("jax_platforms", "cpu")


@functools.cache
def gpus():
    described = Path(__file__).with_name("h100.txtpb").read_text()
    return topologies.get_topology_desc(
        "", "cuda", target_config=described, topology="1x1x4"
    ).devices


def array(*shape, dtype=np.float32, sharding=None):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding or SingleDeviceSharding(gpus()[0]))


def table_and_indices():
    return array(1000), array(1000, dtype=np.int32)


class Compiled:
    def __init__(self, folder, function, *arguments):
        # By default XLA makes no command buffer of fewer than five operations.
        options = {"xla_dump_to": str(folder), "xla_gpu_graph_min_graph_size": 1}
        self.program = jax.jit(function).lower(*arguments).compile(options)
        self.text = self.program.as_text()
        self.targets = Counter(re.findall(r'custom_call_target="(treadle\w+)"', self.text))
        # The dump with the longer name is from after command buffers were made, if any were.
        self._thunks = max(folder.glob("*thunk_sequence*"), key=lambda x: len(x.name)).read_text()

    @property
    def calls_outside_command_buffers(self):
        count, buffer_depth = 0, None
        for indent, kind in re.findall(r"(?m)^([ \t]*)\d+: (k\w+)", self._thunks):
            if buffer_depth is None or len(indent) <= buffer_depth:
                buffer_depth = len(indent) if kind == "kCommandBuffer" else None
                count += kind == "kCustomCall"
        return count


@pytest.fixture
def compiled(tmp_path):
    return functools.partial(Compiled, tmp_path)


def test_a_kernel_that_cannot_fail_is_all_in_a_command_buffer(compiled):
    made = compiled(wp.jax_kernel(add), array(1000), array(1000))
    assert made.targets == {"treadle_traceable_launch": 1}
    assert made.calls_outside_command_buffers == 0


def test_a_sum_has_its_scratch_from_xla(compiled):
    made = compiled(wp.jax_kernel(total, output_dims=1000), array(100_000))
    assert made.program.memory_analysis().temp_size_in_bytes >= 96 * 1000


def test_checked_kernels_leave_one_call_outside_and_are_not_copied(compiled):
    made = compiled(looked_up(10), *table_and_indices())
    assert made.targets == {"treadle_traceable_launch": 10, "treadle_launch": 1}
    assert made.calls_outside_command_buffers == 1
    assert " copy(" not in made.text


def test_so_does_their_gradient(compiled):
    loss = jax.value_and_grad(lambda *arguments: (looked_up(5)(*arguments) ** 2).sum())
    made = compiled(loss, *table_and_indices())
    assert made.targets["treadle_traceable_launch"] == 10
    assert made.calls_outside_command_buffers == 1


@pytest.mark.parametrize(
    ("function", "traced", "outside"), [(look_often, 1, 1), (look_around_a_loop, 2, 2)]
)
def test_a_callable(compiled, function, traced, outside):
    trips = [array(1, dtype=np.int32)] if function is look_around_a_loop else []
    made = compiled(wp.jax_callable(function), *table_and_indices(), *trips)
    assert made.targets["treadle_traceable_launch"] == traced
    assert made.calls_outside_command_buffers == outside
    assert len(re.findall(r"f32\[1000\]\S* copy\(", made.text)) <= 1  # It clones its input.


def test_a_batched_callable_in_a_scan_and_its_gradient(compiled):
    def loss(tables, indices):
        step = jax.vmap(wp.jax_callable(look_often), (0, None))
        return jax.lax.scan(lambda x, _: (step(x, indices)[0], None), tables, length=3)[0].sum()

    made = compiled(jax.value_and_grad(loss), array(8, 1000), array(1000, dtype=np.int32))
    assert made.targets["treadle_traceable_launch"] > 30
    assert made.calls_outside_command_buffers == 2


def test_an_export(compiled):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    export = jax.export.export(jax.jit(looked_up(2)), platforms=["cuda"], disabled_checks=allowed)
    exported = export(np.zeros(1000, np.float32), np.zeros(1000, np.int32))
    assert compiled(exported.call, *table_and_indices()).targets == {"treadle_launch": 2}


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("is_callable", [False, True])
def test_a_sharded_stencil_and_its_gradient_exchange_halos(compiled, kind, is_callable):
    mesh = Mesh(np.reshape(gpus(), (2, 2)), ("x", "y"), axis_types=(kind, kind))
    step = wp.jax_callable(stencils.twice) if is_callable else wp.jax_kernel(stencils.periodic)
    grid = array(512, 512, sharding=NamedSharding(mesh, P("x", "y")))
    made = compiled(with_pullback(lambda u: step(u, 0.1)[0]), grid)
    assert made.targets["treadle_sharded_launch"] >= 2
    assert set(collectives_in(made.program)) <= {"collective-permute", "all-reduce"}
    assert collectives_in(made.program)["collective-permute"] and "[512,512]" not in made.text


def test_each_device_of_a_shard_map_waits_once(compiled):
    mesh = Mesh(np.array(gpus()), ("x",))
    split = NamedSharding(mesh, P("x"))
    mapped = jax.shard_map(looked_up(6), mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    made = compiled(
        mapped, array(1000, sharding=split), array(1000, dtype=np.int32, sharding=split)
    )
    assert made.calls_outside_command_buffers == 1 and not collectives_in(made.program)


def test_a_shard_map_may_leave_an_axis_to_xla(compiled):
    mesh = Mesh(np.reshape(gpus(), (2, 2)), ("x", "y"))
    split = NamedSharding(mesh, P("x"))
    mapped = jax.shard_map(
        looked_up(2), mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"}
    )
    made = compiled(
        mapped, array(1000, sharding=split), array(1000, dtype=np.int32, sharding=split)
    )
    assert made.targets == {"treadle_launch": 2}
