"""A GPU compiles the host's side of a snippet too, and gives the same bits."""

import numpy as np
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


def test_a_host_side_that_stands_in_for_atomics_runs_in_order():
    @wp.kernel
    def in_order(count: wp.array[int], out: wp.array[int]):
        out[wp.tid()] = next_slot_in_order(count)

    with wp.ScopedDevice("cuda:0"), pytest.warns(RuntimeWarning, match="one thread"):
        wp.launch(in_order, 200, [wp.zeros(1, int), out := wp.zeros(200, int)])
    assert out.list() == list(range(200))


LANES = np.arange(64)
SHUFFLES = {
    "__shfl_sync(~0u, v, 35)": LANES // 32 * 32 + 3,
    "__shfl_sync(~0u, v, 11, 8)": LANES // 8 * 8 + 3,
    "__shfl_up_sync(~0u, v, 3, 16)": np.where(LANES % 16 < 3, LANES, LANES - 3),
    "__shfl_down_sync(~0u, v, 5)": np.where(LANES % 32 < 27, LANES + 5, LANES),
    "__shfl_xor_sync(~0u, v, 5)": LANES ^ 5,
    "__shfl_xor_sync(~0u, v, 9, 8)": np.where(LANES & 8, LANES ^ 9, LANES),
}


def shuffling(expression, dtype):
    @wp.func_native(f"#if defined(__CUDA_ARCH__)\nv = {expression};\n#endif\nreturn v;")
    def shuffled(v: dtype) -> dtype: ...

    @wp.kernel
    def kernel(x: wp.array[dtype], out: wp.array[dtype]):
        out[wp.tid()] = shuffled(x[wp.tid()])

    return kernel


@pytest.mark.parametrize("dtype", [wp.float32, wp.float64])
@pytest.mark.parametrize("expression", SHUFFLES)
def test_whole_warps_shuffle_and_the_cpu_takes_the_host_s_side(expression, dtype):
    kernel = shuffling(expression, dtype)
    for device, sources in ("cuda:0", SHUFFLES[expression]), ("cpu", LANES):
        x, out = wp.array(np.sqrt(LANES), dtype, device=device), wp.zeros(64, dtype, device)
        wp.launch(kernel, 64, [x, out], block_dim=64, device=device)
        assert (out.numpy() == x.numpy()[sources]).all()


def test_a_shuffle_has_no_derivative():
    x, out = (wp.ones(32, device="cuda:0", requires_grad=True) for _ in "ab")
    with wp.Tape() as tape:
        kernel = shuffling("__shfl_sync(~0u, v, 0)", float)
        wp.launch(kernel, 32, [x, out], block_dim=32, device="cuda:0")
    with pytest.raises(wp.CompileError, match="the threads of a warp exchange values"):
        tape.backward(grads={out: wp.ones_like(out)})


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
