"""A mistake with tiles is a compile error at its line."""

import pytest

import treadle as wp
from support.oracle import load

MISTAKES = [
    ("t + wp.tile_zeros((3, 2))", r"one shape, not \(2, 3\) and \(3, 2\)"),
    ("t.T", r"(?s:.*)use `wp.tile_transpose"),
    ("t @ t", "cannot be multiplied"),
    ("wp.tile_zeros((1024, 1024))", "may take 262144 bytes"),
    ("wp.tile_zeros(n)", "known when the kernel compiles"),
    ("wp.tile_zeros(0)", "none empty"),
    ("wp.tile_store(a[0], t)", "axes and dtype must agree"),
    ("wp.tile_load(a, (2, 2), offset=1)", "`offset` must have 2 entries"),
    ("wp.tile_reshape(t, (4, -1))", "cannot take the shape"),
    ("wp.tile_reshape(wp.tile_transpose(t), 6)", "cannot be reshaped"),
    ("wp.tile_broadcast(t, (2, 4))", "does not broadcast"),
    ("wp.tile_view(t, (1, 0), (2, 3))", "does not fit"),
    ("wp.tile_cholesky(t)", "needs a square tile"),
    ("wp.tile_sum(t, axis=2)", "has no axis 2"),
    ("wp.tile_sum(a)", "must be a tile"),
    ("t[2, 0]", "index 2 is out of range"),
    ("t[0:n]", "constant integer bounds"),
    ("wp.tile_fft(t)", "needs a tile of vec2f or vec2d"),
    ("wp.tile_fft(wp.tile_zeros(4099, wp.vec2))", "no prime factor over 4096"),
    ("wp.tile_ifft(wp.tile_broadcast(wp.tile_zeros(2, wp.vec2), (2, 2)))", "a broadcast"),
    ("wp.tile_lu(t)", "needs a square tile"),
    ("wp.tile_ldlt(t[:, :2], 'both')", "`fill_mode` must be"),
    ("wp.tile_stack(0, int)", "must be positive"),
    ("wp.tile_stack_pop(t)", "must be a stack"),
    ("wp.tile_stack_push(wp.tile_stack(2, float), n, True)", "`value` must be float32"),
    ("wp.tile_arange(5, 5)", "an empty tile"),
    ("wp.tile_arange(300, dtype=wp.uint8)", "does not fit in uint8"),
]


@pytest.mark.parametrize(("expression", "message"), MISTAKES)
def test_it_is_named(tmp_path, expression, message):
    source = f"""
@wp.kernel
def kernel(a: wp.array2d[float], n: int):
    t = wp.tile_load(a, (2, 3))
    x = {expression}
"""
    with pytest.raises(wp.CompileError, match=rf"\.py:\d+:\d+: .*{message}"):
        wp.launch_tiled(load(tmp_path, source).kernel, 1, [wp.zeros((2, 3)), 1], block_dim=8)


@wp.func
def number_and_tile(x: float):
    return x, wp.tile_full(3, x, dtype=float)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (wp.tile_zeros, (3,)),
        (wp.tile_load, (wp.zeros(3), 3)),
        (wp.tile_arange, (3.0,)),
        (number_and_tile, (1.0,)),
    ],
)
def test_python_cannot_call_what_returns_a_tile(function, args):
    for _ in range(50):  # A call that is made often is compiled.
        with pytest.raises(TypeError, match=rf"{function.key}\(\)` can be called only in a kernel"):
            function(*args)
