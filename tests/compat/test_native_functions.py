"""`func_native` compiles simple C with C's meaning, and refuses the rest."""

from typing import Any

import numpy as np
import pytest

import treadle as wp

BRANCHED = """
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    return __fdiv_rn(x, n);  // Never compiled.
#else
    return x / n;
#endif
"""


def result_of(snippet):
    @wp.func_native(snippet)
    def native(x: float, n: int, bits: wp.uint64) -> wp.float64: ...

    @wp.kernel
    def call(x: float, n: int, bits: wp.uint64, out: wp.array[wp.float64]):
        out[0] = native(x, n, bits)

    out = np.zeros(1)
    wp.launch(call, 1, [1.5, -4, 40, out])
    return out[0]


@pytest.mark.parametrize(
    ("snippet", "expected"),
    [
        (BRANCHED, -0.375),
        ("return 1 + 2 * (n - 3) % 4 / 2 - -1;", 1),
        ("return n + 1u;", 2**32 - 3),
        ("return (uint8_t)n + static_cast<uint8_t>(n) + int(x);", 505),
        ("return x * 0.1;", 1.5 * 0.1),
        ("return x * 1e-1f;", np.float32(1.5) * np.float32(0.1)),
        ("return (n >> 1 & 0xf | 1ull << 40) ^ ~n;", (14 | 1 << 40) ^ 3),
        ("return __builtin_ctzll((unsigned long long)bits);", 3),
        ("return __builtin_clzll(bits) + __builtin_clzll(n);", 58),
    ],
)
def test_an_expression_has_its_meaning_in_c(snippet, expected):
    assert result_of(snippet) == expected


@pytest.mark.parametrize(
    ("snippet", "named"),
    [
        ("x += 1; return x;", "x \\+= 1"),
        ("return sinf(x);", "sinf"),
        ("return n--;", "--"),
        ("return n < 1;", "<"),
        ("return 010;", "010"),
        ("return x % 2;", "on a float"),
        ("return (x;", "ends too soon"),
        ("#ifdef FAST\nreturn x;\n#endif", "#ifdef FAST"),
    ],
)
def test_other_code_is_refused_by_name(snippet, named):
    with pytest.raises(wp.CompileError, match=rf"functions.py:\d+:\d+: .*`native` has .*{named}"):
        result_of(snippet)


def test_code_that_no_kernel_reaches_is_not_looked_at():
    @wp.func_native("asm volatile();")
    def unreached(): ...

    @wp.func_native("WP_TILE_SYNC();")
    def barrier(): ...

    @wp.kernel
    def call(out: wp.array[int]):
        if wp.static(False):
            unreached()
        barrier()
        out[0] = 1

    out = np.zeros(1, np.int32)
    wp.launch_tiled(call, 1, [out], block_dim=4)
    assert out[0] == 1


@pytest.mark.parametrize("block_dim", [1, 4])
def test_each_thread_stores_to_a_tile_without_waiting(block_dim):
    @wp.func_native("t.data(wp::tile_coord(i + 1)) = v * 2;")
    def put(t: Any, i: int, v: int): ...

    @wp.func_native("WP_TILE_SYNC();")
    def wait(): ...

    @wp.kernel
    def fill(out: wp.array[float]):
        _, lane = wp.tid()
        t = wp.tile_zeros(7, float, storage="shared")
        for i in range(lane, 6, wp.block_dim()):
            put(t, i, i + 10)
        wait()
        wp.tile_store(out, t)

    out = wp.zeros(7)
    wp.launch_tiled(fill, 1, [out], block_dim=block_dim)
    assert out.numpy().tolist() == [0, 20, 22, 24, 26, 28, 30]
