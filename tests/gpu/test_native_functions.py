"""A GPU compiles the host's side of a snippet too, and gives the same bits."""

import pytest

import treadle as wp
from support.c_snippets import SNIPPETS, arguments


@wp.func_native(SNIPPETS["reinterpretation"])
def punned(x: float, y: wp.float64, n: int, bits: wp.uint64) -> wp.float64: ...


@wp.func_native("return atomicAdd(&count[0], 1);")
def next_slot(count: wp.array[int]) -> int: ...


@wp.func_native("""
    #if defined(__CUDA_ARCH__)
        return atomicAdd(&count[0], 1);
    #else
        int slot = count[0];
        count[0] = slot + 1;
        return slot;
    #endif
""")
def next_slot_in_order(count: wp.array[int]) -> int: ...


@wp.kernel
def call(
    x: wp.array[float],
    y: wp.array[wp.float64],
    n: wp.array[int],
    bits: wp.array[wp.uint64],
    count: wp.array[int],
    out: wp.array[wp.float64],
):
    i = wp.tid()
    out[next_slot(count)] = punned(x[i], y[i], n[i], bits[i]) + wp.lgamma(y[i])


def test_snippets_give_the_same_bits_on_both_devices():
    results = []
    for device in "cpu", "cuda:0":
        with wp.ScopedDevice(device):
            out = wp.zeros(200, wp.float64)
            wp.launch(call, 200, [*map(wp.array, arguments()), wp.zeros(1, int), out])
        results.append(out.numpy())
    assert results[0].all()
    assert results[0].tobytes() == results[1].tobytes()


def test_a_host_side_that_stands_in_for_atomics_is_refused():
    @wp.kernel
    def in_order(count: wp.array[int], out: wp.array[int]):
        out[wp.tid()] = next_slot_in_order(count)

    with wp.ScopedDevice("cuda:0"), pytest.raises(wp.CompileError, match=r"count\[0\] = slot"):
        wp.launch(in_order, 200, [wp.zeros(1, int), wp.zeros(200, int)])


def test_a_host_side_that_stands_in_for_shuffles_is_refused_only_where_a_gpu_reaches_it():
    @wp.func_native("""
        #if defined(__CUDA_ARCH__)
            v += __shfl_xor_sync(0xffffffffu, v, 1);
        #endif
        return v;
    """)
    def pair_sum(v: float) -> float: ...

    @wp.kernel
    def call(in_pairs: bool, x: wp.array[float]):
        if in_pairs:
            x[wp.tid()] = 2.0 * pair_sum(x[wp.tid()])

    wp.launch(call, 4, [True, on_cpu := wp.ones(4, device="cpu")], device="cpu")
    assert on_cpu.numpy().tolist() == [2] * 4
    wp.launch(call, 4, [False, on_gpu := wp.ones(4, device="cuda:0")], device="cuda:0")
    assert on_gpu.numpy().tolist() == [1] * 4
    with pytest.raises(NotImplementedError, match="needs `__shfl_xor_sync`"):
        wp.launch(call, 4, [True, on_gpu], device="cuda:0")
        wp.synchronize()
