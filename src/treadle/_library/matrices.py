"""Builtins on matrices."""

from typing import Any

from treadle._frontend import builtin, derivative
from treadle._library.factories import matrix, vector
from treadle._library.primitives import abs, isfinite, require, where
from treadle._library.ranges import (
    exponent_of,
    largest,
    least_normal,
    shrinking,
    times_power,
    widened,
)
from treadle._library.signatures import M
from treadle._library.vectors import cross, cw_mul, dot
from treadle._types import FLOAT_TYPES, Matrix, Vector, float64, int32

__all__ = [
    "ddot",
    "determinant",
    "diag",
    "get_diag",
    "inverse",
    "inverse_approx",
    "outer",
    "skew",
    "trace",
    "transpose",
]


@builtin
def transpose(a: Matrix) -> Any:
    """The matrix with rows and columns exchanged."""
    result = matrix(shape=(len(a[0]), len(a)), dtype=a.dtype)
    for row in range(len(a)):
        result[:, row] = a[row]
    return result


@builtin
def _minor(a: Matrix, row: Any, other_row: Any, column: Any, other_column: Any) -> Any:
    # Not fused, so that equal rows give exactly zero.
    forward = a[row, column] * a[other_row, other_column]
    backward = a[row, other_column] * a[other_row, column]
    return forward - backward


@builtin
def _cofactors(a: M) -> M:
    """Row `k` holds the derivatives of the determinant by row `k` of `a`."""
    require(len(a) == len(a[0]) and 2 <= len(a) <= 4, "the matrix must be 2x2, 3x3 or 4x4")
    result = type(a)()
    if len(a) == 2:
        return type(a)(a[1, 1], -a[1, 0], -a[0, 1], a[0, 0])
    for row in range(len(a)):
        if len(a) == 3:
            result[row] = cross(a[(row + 1) % 3], a[(row + 2) % 3])
            continue
        # Expanded along this row's partner, over the minors of the other two rows.
        partner, far = row ^ 1, 2 - (row & 2)
        for column in range(4):
            i, j, k = (column + 1) % 4, (column + 2) % 4, (column + 3) % 4
            total = a[partner, i] * _minor(a, far, far + 1, j, k)
            total += a[partner, j] * _minor(a, far, far + 1, k, i)
            total += a[partner, k] * _minor(a, far, far + 1, i, j)
            result[row, column] = -total if (row + column) & 1 else total
    return result


@builtin
def _expansion(a: Matrix) -> Any:
    if len(a) == 2 and len(a[0]) == 2:
        return _minor(a, 0, 1, 0, 1)
    return dot(a[0], _cofactors(a)[0])


@builtin
def _balanced(a: M) -> tuple[M, Any, Any]:
    """`a` with the largest entry of each column near 1, and the factors of its rows and columns.

    They are powers of two, so what follows rounds as it would if floats had no limits.
    """
    rows, columns = type(a[0])(), type(a[0])()
    for k in range(len(a)):
        # Well above 1 at first, so that the entries of a small column do not underflow.
        rows[k] = shrinking(largest(a[k]) * (2.0**-500 if a.dtype == float64 else 2.0**-60))
        a[k] = a[k] * rows[k]
    for k in range(len(a)):
        columns[k] = shrinking(largest(a[:, k]))
        a[:, k] = a[:, k] * columns[k]
    return a, rows, columns


@builtin(inline=False)
def _balanced_determinant(a: Matrix) -> Any:
    a, rows, columns = _balanced(a)
    exponent = int32(0)
    for k in range(len(a)):
        exponent -= exponent_of(rows[k]) + exponent_of(columns[k])
    return times_power(_expansion(a), exponent)


@builtin
def _determinant(a: Matrix) -> Any:
    volume = _expansion(a)
    is_sound = isfinite(volume)
    if len(a) > 2:
        # A minor that underflowed matters only if the other rows are large beside the result.
        weight = dot(a[0], a[0]) + dot(a[1], a[1]) if len(a) == 4 else dot(a[0], a[0])
        is_sound &= abs(volume) * (1.0 / least_normal(volume)) >= weight
    if not is_sound:
        volume = _balanced_determinant(a)
    return volume


@derivative(_determinant, "a")
def _(a: Matrix, volume: Any, da: Matrix) -> Any:
    return ddot(_cofactors(a), da)


@builtin
def determinant(a: Matrix) -> Any:
    """The determinant of a 2x2, 3x3 or 4x4 matrix."""
    if a.dtype in FLOAT_TYPES:
        return a.dtype(_determinant(widened(a)))
    return _expansion(a)


@builtin(inline=False)
def _balanced_inverse(a: M) -> M:
    a, rows, columns = _balanced(a)
    volume = _expansion(a)
    # The reciprocal of a subnormal number may overflow.
    lift = where(abs(volume) < least_normal(volume), a.dtype(2.0**60), 1.0)
    result = transpose(_cofactors(a)) * lift * (1.0 / (volume * lift))
    for k in range(len(a)):
        result[k] = cw_mul(result[k] * columns[k], rows)
    return where(volume != 0.0, result, type(a)())


@builtin
def _inverse(a: M) -> M:
    volume = _expansion(a)
    result = transpose(_cofactors(a)) * (1.0 / volume)
    # Within these bounds no product overflows, and none that underflows could be seen.
    bound = 2.0**500 if a.dtype == float64 else 2.0**60
    if not ((ddot(a, a) <= bound) & (abs(volume) >= 1.0 / bound)):
        result = _balanced_inverse(a)
    return result


@derivative(_inverse, "a")
def _(a: M, result: M, da: M) -> M:
    return -result * da * result


@builtin
def inverse(a: M) -> M:
    """The inverse of a 2x2, 3x3 or 4x4 matrix; zero if it is singular."""
    require(a.dtype in FLOAT_TYPES, "`inverse` takes a matrix of floats")
    if len(a) == 4:
        # In float32, cancellation in its cofactors would lose more digits than its condition does.
        return type(a)(_inverse(matrix(a, dtype=float64)))
    return type(a)(_inverse(widened(a)))


@builtin
def inverse_approx(a: M) -> M:
    """The same as `inverse`. It is not approximated, so that all devices give the same bits."""
    return inverse(a)


@builtin
def outer(a: Vector, b: Vector) -> Any:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""
    result = matrix(shape=(len(a), len(b)), dtype=a.dtype)
    for row in range(len(a)):
        result[row] = a[row] * b
    return result


@builtin
def skew(vec: Vector) -> Any:
    """The matrix that takes `x` to `cross(vec, x)`."""
    require(len(vec) == 3, "`skew` takes a vector of length 3")
    return matrix(0, -vec.z, vec.y, vec.z, 0, -vec.x, -vec.y, vec.x, 0, shape=(3, 3))


@builtin
def diag(vec: Vector) -> Any:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""
    result = matrix(shape=(len(vec), len(vec)), dtype=vec.dtype)
    for k in range(len(vec)):
        result[k, k] = vec[k]
    return result


@builtin
def get_diag(mat: Matrix) -> Any:
    """The diagonal of a square matrix, as a vector."""
    require(len(mat) == len(mat[0]), "the matrix must be square")
    result = vector(length=len(mat), dtype=mat.dtype)
    for k in range(len(mat)):
        result[k] = mat[k, k]
    return result


@builtin
def trace(a: Matrix) -> Any:
    """The sum of the diagonal of a square matrix."""
    diagonal = get_diag(a)
    total = diagonal[0]
    for k in range(1, len(a)):
        total += diagonal[k]
    return total


@builtin
def ddot(a: M, b: M) -> Any:
    """The sum of the products of the entries."""
    total = dot(a[0], b[0])
    for row in range(1, len(a)):
        total += dot(a[row], b[row])
    return total
