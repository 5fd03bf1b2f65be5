"""Large local arrays lie in scratch that the launch sizes, so stacks stay small."""

import numpy as np
import pytest

import treadle as wp
from support.assembler import resources_of
from support.both_devices import on_both
from treadle._gpu import plan

Floats, Ints = wp.array[float], wp.array[int]
LONG = 65_000


@wp.kernel
def sieve(steps: Ints, out: Ints):
    i = wp.tid()
    marks = wp.zeros(LONG, dtype=int)
    for k in range(0, LONG, steps[i]):
        marks[k] = k + i
    out[i] = marks[steps[i]] + marks[steps[i] + 1] + marks[LONG - 1]


@wp.struct
class Mixed:
    small: wp.uint8
    large: wp.float64


@wp.func
def total_of(values: wp.array[wp.vec3]):
    total = wp.vec3()
    for k in range(values.shape[0]):
        total += values[k]
    return total


@wp.kernel
def of_every_kind(x: Floats, out: wp.array[wp.vec3]):
    i = wp.tid()
    vectors, others = wp.zeros((20, 7), dtype=wp.vec3), wp.zeros((20, 7), dtype=wp.vec3)
    structs, few = wp.zeros(90, dtype=Mixed), wp.zeros(5, dtype=float)
    halves, seen = wp.zeros(999, dtype=wp.float16), wp.zeros(120, dtype=wp.vec3)
    for k in range(i % 20):
        vectors[k, (k + i) % 7] = wp.vec3(x[k], x[i], float(k))
        wp.atomic_add(others, k, 3, wp.vec3(x[k]))
        structs[k] = Mixed(wp.uint8(k), wp.float64(x[k]))
        few[k % 5] += x[k]
        halves[k * 50] = wp.float16(x[k])
        seen[k * 6] = wp.vec3(x[k], 1.0, 2.0)
    either = wp.where(i % 2 == 0, vectors, others)
    numbers = wp.array(ptr=seen.ptr, shape=(360,), dtype=float)
    rest = (
        float(structs[i % 9].large) + few[i % 5] + float(halves[i % 4 * 50]) + numbers[i % 3 * 18]
    )
    out[i] = either[2, 3] + total_of(vectors[1]) + wp.vec3(rest + float(structs[3].small))


def test_a_frame_that_would_reserve_70_gb_runs():
    assert max(each.stack for each in resources_of(sieve.ptx(), 90)) == 0
    on_both(sieve, 40, np.arange(9000, 9040, dtype=np.int32), np.zeros(40, np.int32))


@pytest.mark.parametrize("threads", [1, 70, 700])
def test_arrays_of_every_kind_start_as_zeros_for_each_thread(monkeypatch, threads):
    monkeypatch.setattr(plan, "_THREADS_WITH_FRAMES", 256)  # Then GPU threads take several.
    x = np.random.default_rng(0).normal(size=700).astype(np.float32)
    on_both(of_every_kind, threads, x, np.zeros((threads, 3), np.float32))


@wp.kernel
def blocks_with_frames(x: wp.array2d[float], out: wp.array2d[float]):
    row, k = wp.tid()
    own = wp.zeros(400, dtype=float)
    own[k + row] = x[row, k]
    shared = wp.tile(own[k + row] + own[k + row + 1])
    out[row, k] = shared[63 - k]


def test_blocks_that_follow_each_other_keep_their_tiles_apart(monkeypatch):
    monkeypatch.setattr(plan, "_THREADS_WITH_FRAMES", 128)
    x = np.random.default_rng(0).normal(size=(30, 64)).astype(np.float32)
    _, out = on_both(blocks_with_frames, x.shape, x, 0 * x, block_dim=64)
    assert (out == x[:, ::-1]).all()


@wp.kernel
def orbit(start: wp.array[wp.mat33], trips: int, out: Floats):
    state = start[wp.tid()]
    for _ in range(trips):
        state = 0.5 * state @ wp.transpose(state) + 0.1 * start[wp.tid()]
    out[wp.tid()] = wp.trace(state)


def test_the_checkpoints_of_a_long_loop_give_the_cpus_gradient():
    values, gradients = np.random.default_rng(0).uniform(0, 0.3, (33, 3, 3)), []
    for device in "cpu", "cuda":
        start = wp.array(values, wp.mat33, device=device, requires_grad=True)
        out = wp.zeros(33, device=device, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(orbit, 33, [start, 100, out], device=device)
        tape.backward(grads={out: wp.ones_like(out)})
        gradients.append(start.grad.numpy())
    assert gradients[0].all() and gradients[0].tobytes() == gradients[1].tobytes()
