"""A GPU fuses what the CPU does: determinism/test_known_pitfalls.py has the same kernel."""

import treadle as wp


def test_a_product_and_a_difference_are_rounded_once():
    @wp.kernel
    def residual(a: wp.array[float], c: float, out: wp.array[float]):
        i = wp.tid()
        out[i] = a[i] * a[i] - c

    a, out = wp.full(67, 1 + 2**-12, dtype=float, device="cuda"), wp.zeros(67, device="cuda")
    wp.launch(residual, 67, [a, 1 + 2**-11, out], device="cuda")
    assert out.list() == [2**-24] * 67
