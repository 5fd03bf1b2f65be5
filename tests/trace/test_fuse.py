"""Which launches of a trace are joined, and that no bit changes."""

import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay
from support.oracle import assert_same_bits
from treadle._trace import fuse, native

N = 1 << 16


@wp.kernel
def kick(force: wp.array[float], dt: float, speed: wp.array[float]):
    speed[wp.tid()] += force[wp.tid()] * dt


@wp.kernel
def shifted(x: wp.array[float], reach: int, out: wp.array[float]):
    out[wp.tid()] = x[wp.min(wp.tid() + 1, reach)]


@wp.kernel
def total(x: wp.array[float], out: wp.array[float]):
    out[0] += x[wp.tid()]


@pytest.fixture
def names(monkeypatch):
    """Those of the launches that are linked."""
    seen = []

    def spy(*args):
        steps = list(fuse.fused(*args))
        seen.extend(step.program.name for step in steps if hasattr(step, "program"))
        return steps

    monkeypatch.setattr(native, "fused", spy)
    return seen


def arrays():
    rng = np.random.default_rng(0)
    return [wp.array(rng.normal(size=N + 1), dtype=float) for _ in range(3)]


def step(kernel, *args, dim=N):
    wp.launch(kernel, dim, args)


PROGRAMS = {
    "a chain": (lambda a, b, c: (step(kick, a, 0.1, b), step(kick, b, 0.3, c)), 1),
    "two adds to one cell": (lambda a, b, c: (step(kick, a, 0.1, c), step(kick, b, 0.3, c)), 1),
    "a write after a read": (lambda a, b, c: (step(kick, a, 0.1, b), step(kick, c, 0.3, a)), 1),
    "a shifted view": (lambda a, b, c: (step(kick, a, 0.1, b), step(kick, b[1:], 0.3, c)), 2),
    "a reversed view": (lambda a, b, c: (step(kick, a, 0.1, b), step(kick, b[::-1], 0.3, c)), 2),
    "a neighbour": (lambda a, b, c: (step(kick, a, 0.1, b), step(shifted, b, N, c)), 2),
    "a sum": (lambda a, b, c: (step(kick, a, 0.1, b), step(total, b, c)), 2),
    "what may fail": (lambda a, b, c: (step(shifted, a, N, b), step(kick, b, 0.3, c)), 2),
    "other extents": (lambda a, b, c: (step(kick, a, 0.1, b), step(kick, b, 0.3, c, dim=N + 1)), 2),
    "few threads": (lambda a, b, c: [step(kick, a, 0.1, b, dim=64) for _ in range(2)], 2),
}


@pytest.mark.parametrize(("program", "launches"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_graph_joins_only_pointwise_launches(names, program, launches):
    direct, replayed = arrays(), arrays()
    program(*direct)
    run_or_replay(lambda: program(*replayed), is_captured=True)
    assert len(names) == launches
    for actual, expected in zip(replayed, direct, strict=True):
        assert_same_bits(actual.numpy(), expected.numpy())


def test_a_short_array_fails_in_its_own_kernel_after_the_earlier_launch():
    a, b, c = arrays()
    expected = b.numpy() + np.append(a.numpy()[:N], 0)
    with pytest.raises(IndexError, match="kernel `kick` at"):
        run_or_replay(lambda: (step(kick, a, 1.0, b), step(kick, b, 1.0, c[:9])), is_captured=True)
    assert_same_bits(b.numpy(), expected.astype(np.float32))


def test_a_callable_joins_one_kernel_that_may_fail_and_names_it(names):
    jax = pytest.importorskip("jax", minversion="0.8")

    def smooth(x: wp.array[float], reach: int, out: wp.array[float]):
        between = wp.empty_like(out)
        step(shifted, x, reach, between)
        step(kick, between, 2.0, out)

    call, x = wp.jax_callable(smooth), np.arange(N, dtype=np.float32)
    assert_same_bits(call(x, N - 1)[0], 2 * np.append(x[1:], x[-1]))
    assert names == ["shifted"]
    with pytest.raises(Exception, match=rf"kernel `shifted` at .*thread {N - 1}: .*`x`"):
        jax.block_until_ready(call(x, N))
