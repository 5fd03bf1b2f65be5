"""The decompositions of nearby matrices whose values are split, for `_autodiff/splitting.py`.

Each takes a matrix's factors and the order of the derivative. It gives the same factors in
float64, with values that are too close moved apart, and a mask of the pairs of close values.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary import cbrt
from treadle._library.factories import identity, matrix, vector
from treadle._library.matrices import transpose
from treadle._library.primitives import abs, max, min, sqrt, where
from treadle._library.ranges import largest
from treadle._types import Matrix, Vector, float32, float64, int32

PAIRS = ((0, 1), (0, 2), (1, 2))
_ROUNDING = 2.0**-52
# Above this relative gap, a first derivative in float32 loses under half its digits.
_SMALL_GAP = 2.0**-8
# Smaller eigenvalues than this are not taken for strains, whose functions vary on a scale of 1.
_LEAST_STRAIN = 2.0**-30


@builtin
def _orthogonal(Q: Matrix) -> Any:
    """`Q` in float64. One Newton step doubles the digits to which a float32 `Q` is orthogonal."""
    wide = matrix(Q, dtype=float64)
    if Q.dtype == float64:
        return wide
    return wide * (identity(len(Q), float64) * 1.5 - transpose(wide) * wide * 0.5)


@builtin
def _least_gap(size: float64, top: float64, scale: float64, order: int32) -> float64:
    """For two values of this size, beside one of size `top`, in terms as large as `scale`.

    Moving the values is an error of `gap / size`, and rounding one of `(scale / gap) ** order`
    units in the last place. This makes the two equal. A size that is lost beside `top` is zero.
    """
    size = where(size > top * float64(where(order == 1, 2.0**-40, 2.0**-22)), size, scale)
    ratio = scale / size
    if order == 1:
        return size * min(sqrt(_ROUNDING * ratio), 2.0**-12)
    if order == 2:
        return size * min(cbrt(_ROUNDING * ratio * ratio), 2.0**-4)
    return size * min(sqrt(sqrt(_ROUNDING * ratio * ratio * ratio)), 2.0**-4)


@builtin
def _closeness(like: Any) -> float64:
    """Below this relative gap, tangents of the type of `like` keep under three digits."""
    return float64(2.0**-14 if like.dtype == float32 else 2.0**-36)


@builtin
def _close_pairs(values: Vector) -> int32:
    wide, pairs = vector(values, dtype=float64), int32(0)
    for bit, (i, j) in enumerate(PAIRS[: 1 if len(values) == 2 else 3]):
        size = max(abs(wide[i]), abs(wide[j]), largest(wide) * _closeness(values))
        pairs |= int32(abs(wide[i] - wide[j]) <= size * _closeness(values)) << bit
    return pairs


@builtin
def _has_small_gap(values: Vector, scale: Any) -> bool:
    is_small = False
    for i, j in PAIRS[: 1 if len(values) == 2 else 3]:
        is_small |= abs(values[i] - values[j]) <= scale * _SMALL_GAP
    return is_small


@builtin
def _scale_of_eigenvalues(d: Vector) -> Any:
    size = largest(d)
    return where((size >= _LEAST_STRAIN) | (size == 0.0), max(size, 1.0), size)


@builtin
def svd_has_small_gap(factors: Any) -> bool:
    return _has_small_gap(abs(factors[1]), factors[1][0])


@builtin
def eig_has_small_gap(factors: Any) -> bool:
    return _has_small_gap(factors[1], _scale_of_eigenvalues(factors[1]))


@builtin
def qr_has_small_gap(factors: Any) -> bool:
    R = factors[1]
    return (R[0, 0] == 0.0) | (R[1, 1] <= abs(R[0, 1]) * _SMALL_GAP)


@builtin
def split_svd(factors: Any, order: int32) -> Any:
    """Values only grow, so none changes its sign or its place."""
    U, sigma, V = factors
    wide = vector(sigma, dtype=float64)
    top = wide[0]
    for k in range(len(wide) - 1, 0, -1):
        gap = _least_gap(float64(abs(sigma[k])), top, where(top > 0.0, top, 1.0), order)
        wide[k - 1] = max(wide[k - 1], abs(wide[k]) + gap)
    return _orthogonal(U), wide, _orthogonal(V), _close_pairs(abs(sigma))


@builtin
def split_eig(factors: Any, order: int32) -> Any:
    Q, d = factors
    wide = vector(d, dtype=float64)
    scale = _scale_of_eigenvalues(wide)
    # The values have no order, so they are sorted, split and put back.
    places = vector(int32(0), int32(1), int32(2))
    for i, j in PAIRS:
        is_swapped = wide[i] > wide[j]
        wide[i], wide[j] = where(is_swapped, wide[j], wide[i]), where(is_swapped, wide[i], wide[j])
        first, second = places[i], places[j]
        places[i], places[j] = where(is_swapped, second, first), where(is_swapped, first, second)
    split, sizes = wide, abs(wide)
    for k in range(3):
        if k > 0:
            least = wide[k - 1] + _least_gap(sizes[k - 1], max(sizes), scale, order)
            wide[k] = max(wide[k], least)
        for place in range(3):
            split[place] = where(places[k] == place, wide[k], split[place])
    return _orthogonal(Q), split, _close_pairs(d)


@builtin
def split_qr(factors: Any, order: int32) -> Any:
    """Here the vectors are open where a column depends on those before it."""
    Q, R = factors
    wide = matrix(R, dtype=float64)
    size = largest(wide)
    scale = where(size > 0.0, size, 1.0)
    wide[0, 0] = where(wide[0, 0] > 0.0, wide[0, 0], _least_gap(scale, scale, scale, order))
    above = where((wide[0, 1] == 0.0) & (wide[1, 1] == 0.0), scale, abs(wide[0, 1]))
    least = where(above > 0.0, _least_gap(above, above, above, order), 0.0)
    is_first_open, is_second_open = R[0, 0] == 0.0, wide[1, 1] <= above * _closeness(R)
    wide[1, 1] = max(wide[1, 1], least)
    return _orthogonal(Q), wide, int32(is_first_open) * 3 | int32(is_second_open) * 4
