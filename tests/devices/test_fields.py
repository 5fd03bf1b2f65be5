"""Field operators are kernels, and so are divided as those are."""

import numpy as np
import pytest

from benchmarks import devices
from support.shallow_water import I, J, state, step
from support.sharded import KINDS, as_on_one_device, collectives_in, mesh_of, with_pullback
from treadle import fields
from treadle.fields import concat_where, field_operator, scan_operator, with_halo

STATE, BOTH = state(16, 24), ("x", "y")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "spec"), [((4,), ("x",)), ((2, 4), BOTH)])
def test_a_periodic_step(shape, spec, kind):
    def function(start, dt):
        return field_operator(step)(*start, dt)

    mesh, arguments = mesh_of(*shape, kind=kind), ((STATE, spec), (np.float32(0.01), ()))
    forward = as_on_one_device(function, mesh, *arguments)
    assert collectives_in(forward).keys() == {"collective-permute"}
    as_on_one_device(with_pullback(function), mesh, *arguments)


@field_operator
def with_walls(h, u):
    def laplacian(f):
        return f(I + 1) + f(I - 1) + f(J + 1) + f(J - 1) - 4 * f

    # Costly enough to be stored, in an array that the devices do not divide evenly.
    stored = fields.exp(fields.sin(with_halo(h, 1, "mirror")))
    inner = laplacian(stored) + laplacian(with_halo(u, 1, "edge")) * with_halo(u, 1, "constant")(
        J + 1
    )
    walled = concat_where(I == 0, 0.0, inner)
    return walled - fields.mean(walled), h.at[laplacian(h).domain].set(laplacian(h))


@pytest.mark.parametrize("kind", KINDS)
def test_walls_stored_stages_and_means(kind):
    function, mesh = with_pullback(lambda start: with_walls(*start)), mesh_of(2, 4, kind=kind)
    as_on_one_device(function, mesh, (STATE[:2], BOTH))
    assert "as 3 kernels" in with_walls.explain()


def test_a_scan_is_divided_across_its_columns():
    running = scan_operator(lambda total, x: 0.5 * total + x * x, axis=J)
    as_on_one_device(with_pullback(running), mesh_of(4), (STATE[0], ("x",)))
    as_on_one_device(with_pullback(running), mesh_of(2, 2), (STATE[0], BOTH), gathers=True)


def test_messages_follow_a_tile_s_edge_and_memory_its_area():
    for function, count in (devices.step, 3), (devices.gradient, 6):
        small, large, halved = (
            devices.costs_of(function, count, size, mesh)
            for size, mesh in ((256, (4, 1)), (512, (4, 1)), (512, (8, 1)))
        )
        assert large.sent == halved.sent == 2 * small.sent
        assert large.memory == pytest.approx(4 * small.memory, rel=0.05)
        assert large.memory == pytest.approx(2 * halved.memory, rel=0.05)
