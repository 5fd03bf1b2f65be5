"""Builtins on matrices."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import matrix, vector
from treadle._library.primitives import require, where
from treadle._library.signatures import M
from treadle._library.vectors import cross, dot
from treadle._types import Matrix, Vector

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
def determinant(a: Matrix) -> Any:
    """The determinant of a 2x2, 3x3 or 4x4 matrix."""
    if len(a) == 2 and len(a[0]) == 2:
        return _minor(a, 0, 1, 0, 1)
    return dot(a[0], _cofactors(a)[0])


@builtin
def inverse(a: M) -> M:
    """The inverse of a 2x2, 3x3 or 4x4 matrix; zero if its determinant is."""
    volume = determinant(a)
    regular = volume != 0.0
    return where(regular, transpose(_cofactors(a)) * (1.0 / where(regular, volume, 1.0)), type(a)())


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
