import re

import numpy as np
import pytest

import treadle as wp
from support.oracle import load, run
from support.random_kernels import kernel_source
from treadle._ir import interpreter, ops
from treadle._ir.printer import to_text
from treadle._passes.outline import FOR_CPU, FOR_GPU, outlined
from treadle._pipeline.stages import optimised


def memory(array):
    return interpreter.Memory(array.ctypes.data, array.shape, array.strides)


@pytest.mark.parametrize("seed", range(100, 110))
def test_an_optimised_batch_equals_a_loop_over_the_original(tmp_path, seed):
    program = load(tmp_path, kernel_source(seed)).kernel._program()
    data = np.random.default_rng(seed).integers(-9, 30, 100).astype("i4")
    u, sums, out = np.array([4, 2], "i4"), np.zeros((2, 16), "f4"), np.zeros((2, 8, 2, 5), "i4")
    batch_sums, batch_out = sums.copy(), out.copy()
    for k in range(2):
        args = [memory(data), int(u[k]), memory(sums[k]), memory(out[k])]
        interpreter.launch(program.function, (2, 5), args)
    batch = optimised(program.with_values_as_arrays().batched((False, True, True, True)))
    interpreter.launch(batch, (2, 2, 5), [*map(memory, (data, u, batch_sums, batch_out))])
    assert batch_sums.tolist() == sums.tolist() and batch_out.tolist() == out.tolist()


def test_helpers_and_dead_code_leave_no_trace():
    @wp.func
    def count(counts: wp.array[int], bin: int):
        return wp.atomic_add(counts, bin, 1)

    @wp.kernel
    def histogram(counts: wp.array[int], unused: float):
        for _ in range(counts.shape[0]):
            unused = wp.sin(unused)
        count(counts, wp.tid() * (3 - 2))

    assert re.sub("  #.*", "", to_text(optimised(histogram._program()))).splitlines() == [
        "@histogram.0(%0: array<4, 1>, %1: f32):",
        "  %2: i32 = tid() 0",
        "  %3: i32 = shape(%0) 0",
        "  %4: i32 = index(%2, %3) Subscript(axis=0, name='counts')",
        "  accumulate(%0, i32 0, %4, i32 1) add",
    ]


def test_code_grows_with_the_source_and_not_with_the_call_tree(tmp_path):
    source = "@wp.func\ndef f0(x: float): return x * x + 1.0\n"
    for k in range(1, 25):
        source += f"@wp.func\ndef f{k}(x: float): return f{k - 1}(x) - f{k - 1}(x + 2.0)\n"
    source += "@wp.kernel\ndef kernel(x: wp.array[float]): x[0] = f24(x[0])"
    kernel = optimised(load(tmp_path, source).kernel._program())
    assert ops.CALL in kernel.ops and sum(each.size for each in kernel.reachable()) < 2000


def test_a_huge_kernel_is_split_and_means_the_same(tmp_path):
    steps = "".join(f"    a, b = b ^ x[(a + {k}) & 7], a + b * {k}\n" for k in range(2300))
    source = (
        "@wp.kernel\ndef kernel(x: wp.array[int], out: wp.array[int]):\n"
        "    a, b = wp.tid(), 1\n    if a == 1: return\n"
        f"{steps}    out[wp.tid()] += a\n"
    )
    kernel = load(tmp_path, source).kernel
    for sizes in FOR_CPU, FOR_GPU:
        smaller = outlined(optimised(kernel._program()), sizes).kernel
        assert max(each.size for each in smaller.reachable()) < 4000
    out = run(kernel, 3, np.arange(8, dtype="i4"), np.zeros(3, "i4"), lanes=[None])
    assert out[0] and not out[1]


def test_sine_and_cosine_of_one_angle_share_their_reduction():
    @wp.kernel
    def both(x: wp.array[float]):
        x[0] = wp.sin(x[0]) + wp.cos(x[0])

    kernel = optimised(both._program())
    assert [instr.op for instr in kernel.body.walk()].count(ops.CALL) == 1


def test_nested_loops_carry_only_the_parts_that_change():
    @wp.func
    def advanced(state: wp.vec3i, limit: int):
        if state[0] > limit:
            return state
        state[0] += state[1]
        return state

    @wp.kernel
    def walk(states: wp.array[wp.vec3i], n: int):
        state = states[wp.tid()]
        for _ in range(n):
            for _ in range(n):
                state = advanced(state, n)
                if state[0] == state[2]:
                    return
        states[wp.tid()] = state

    loops = [x for x in optimised(walk._program()).body.walk() if x.op is ops.LOOP]
    assert [sum(result.type.bits == 32 for result in loop.results) for loop in loops] == [1, 1]
