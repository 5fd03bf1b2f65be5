"""Sums and products as a rounded result and its rounding error, which add up to the exact one."""

from treadle._frontend import builtin
from treadle._library.primitives import fma
from treadle._types import Float


@builtin
def _exact_sum(a: Float, b: Float) -> tuple[Float, Float]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@builtin
def _exact_ordered_sum(larger: Float, smaller: Float) -> tuple[Float, Float]:
    total = larger + smaller
    return total, smaller - (total - larger)


@builtin
def _exact_product(a: Float, b: Float) -> tuple[Float, Float]:
    product = a * b
    return product, fma(a, b, -product)
