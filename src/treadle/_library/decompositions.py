"""Decompositions of small matrices, by plane rotations.

Each has a private core, for float32 and float64, and beside it the derivative of the core's
factors in the direction `dA`. That is linear in `dA`, so it can be transposed. float16 is widened
around the core. Factors are stored by rows while they are rotated, and transposed at the end.
"""

import math
from typing import TYPE_CHECKING, Any, TypeVar

from treadle import _types
from treadle._frontend import InOut, builtin, decomposition, derivative
from treadle._library.factories import identity, matrix, vector
from treadle._library.matrices import transpose
from treadle._library.primitives import abs, copysign, isfinite, max, min, sqrt, where
from treadle._library.ranges import largest, least_normal, power_below, reciprocal_power
from treadle._library.scalars import epsilon
from treadle._library.signatures import Mat33, Vec3, overload
from treadle._library.split_decompositions import (
    eig_has_small_gap,
    qr_has_small_gap,
    split_eig,
    split_qr,
    split_svd,
    svd_has_small_gap,
)
from treadle._library.vectors import dot
from treadle._types import Float, Matrix, Vector, float32, float64, int32

__all__ = ["eig3", "qr3", "svd2", "svd3"]

if TYPE_CHECKING:
    Vec2 = TypeVar("Vec2", bound=Vector)
    Mat22 = TypeVar("Mat22", bound=Matrix)
else:
    Vec2, Mat22 = _types.vector(2, Float), _types.matrix((2, 2), Float)

_PLANES = ((0, 1), (0, 2), (1, 2))
# Jacobi's method converges quadratically, in 3 to 5 sweeps. This only bounds the time.
_MOST_SWEEPS = 12


@builtin
def _rescaled(A: Matrix) -> tuple[Any, Any]:
    """`A` over a power of two, and that power. NaN unless `A` is finite.

    The largest entry becomes as large as fourth powers allow, which leaves room for small ones.
    """
    power = power_below(largest(A) * (2.0**-240 if A.dtype == float64 else 2.0**-24))
    return A * where(isfinite(A), reciprocal_power(power), math.nan), power


@builtin
def _widened(A: Matrix) -> Any:
    return matrix(A, dtype=float32) if A.dtype._is_half_ else A


@builtin
def _rotated(rows: Matrix, i: Any, j: Any, cosine: Float, sine: Float) -> Any:
    for k in range(len(rows)):
        a, b = rows[i, k], rows[j, k]
        rows[i, k], rows[j, k] = cosine * a + sine * b, cosine * b - sine * a
    return rows


@builtin
def _direction(x: Float, y: Float) -> tuple[Float, Float]:
    """The cosine and sine of the angle of `(x, y)`, at any magnitude. The origin has angle 0."""
    size = max(abs(x), abs(y))
    divisor = where(size == 0.0, 1.0, size)
    x, y = where(size == 0.0, 1.0, x) / divisor, y / divisor
    length = sqrt(x * x + y * y)
    return x / length, y / length


@builtin
def _jacobi(first: Float, second: Float, coupling: Float, wanted: bool) -> tuple[Any, Any, Any]:
    """The cosine, sine and tangent of the least turn that makes a symmetric 2x2 diagonal."""
    gap = where(wanted, 0.5 * (first - second), 1.0)
    coupling = where(wanted, coupling, 0.0)
    tangent = coupling / (gap + copysign(sqrt(gap * gap + coupling * coupling), gap))
    cosine = 1.0 / sqrt(tangent * tangent + 1.0)
    return cosine, tangent * cosine, tangent


@builtin
def _is_oblique(a: Vector, b: Vector) -> bool:
    """Whether two rows of a rescaled matrix are further from a right angle than rounding."""
    overlap = dot(a, b)
    tolerance = epsilon(overlap) * epsilon(overlap)
    return overlap * overlap > tolerance * (dot(a, a) * dot(b, b) + tolerance)


@builtin
def _orthogonalised(rows: Matrix, basis: Matrix, i: Any, j: Any) -> tuple[Any, Any]:
    """Both matrices after the turn that puts two of `rows` at right angles."""
    a, b = rows[i], rows[j]
    cosine, sine, _ = _jacobi(dot(a, a), dot(b, b), dot(a, b), _is_oblique(a, b))
    return _rotated(rows, i, j, cosine, sine), _rotated(basis, i, j, cosine, sine)


@builtin
def _longer_first(rows: Matrix, basis: Matrix, i: Any, j: Any) -> tuple[Any, Any]:
    """Both matrices, after a quarter turn if row `j` is longer than row `i`."""
    a, b = rows[i], rows[j]
    if i > 0:
        # Without the longest row, both squares could underflow.
        lift = reciprocal_power(power_below(max(largest(a), largest(b))))
        a, b = a * lift, b * lift
    swap = dot(a, a) < dot(b, b)
    rows[i], rows[j] = where(swap, -rows[j], rows[i]), where(swap, rows[i], rows[j])
    basis[i], basis[j] = where(swap, -basis[j], basis[i]), where(swap, basis[i], basis[j])
    return rows, basis


@builtin
def _triangularised(A: Mat33) -> tuple[Any, Any]:
    turns, R = identity(len(A), A.dtype), A
    for i, j in _PLANES:
        cosine, sine = _direction(R[i, i], R[j, i])
        turns, R = _rotated(turns, i, j, cosine, sine), _rotated(R, i, j, cosine, sine)
        R[j, i] = 0.0
    # The last turn mixes those zeros, which may have made one negative.
    R[1, 0], R[2, 0] = 0.0, 0.0
    return transpose(turns), R


@builtin
def _qr3(A: Mat33) -> tuple[Any, Any]:
    # Scaling a column leaves `Q` as it is, so each gets a scale of its own.
    powers = type(A[0])()
    for k in range(3):
        powers[k] = power_below(largest(A[:, k]))
        A[:, k] = A[:, k] * reciprocal_power(powers[k])
    Q, R = _triangularised(A)
    for k in range(3):
        R[:, k] = R[:, k] * powers[k]
    return Q, R


@builtin
def _svd2(A: Mat22) -> tuple[Any, Any, Any]:
    columns, scale = _rescaled(transpose(A))
    columns, basis = _orthogonalised(columns, identity(len(A), A.dtype), 0, 1)
    columns, basis = _longer_first(columns, basis, 0, 1)
    cosine, sine = _direction(columns[0, 0], columns[0, 1])
    major = cosine * columns[0, 0] + sine * columns[0, 1]
    minor = cosine * columns[1, 1] - sine * columns[1, 0]
    U = where(
        minor < 0.0, type(A)(cosine, sine, sine, -cosine), type(A)(cosine, -sine, sine, cosine)
    )
    return U, vector(major, min(abs(minor), major)) * scale, transpose(basis)


@builtin
def _svd3(A: Mat33) -> tuple[Any, Any, Any]:
    """One-sided Jacobi: turning the columns of `A` itself keeps the small values' digits."""
    columns, scale = _rescaled(transpose(A))
    basis, sweeps, oblique = identity(len(A), A.dtype), int32(0), True
    while oblique & (sweeps < _MOST_SWEEPS):
        for i, j in _PLANES:
            columns, basis = _orthogonalised(columns, basis, i, j)
        # The last pair has just been set square.
        oblique = _is_oblique(columns[0], columns[1]) | _is_oblique(columns[0], columns[2])
        sweeps += 1
    for i, j in _PLANES:
        columns, basis = _longer_first(columns, basis, i, j)
    # Unlike normalising the columns, this gives a rotation even where some of them vanish.
    U, R = _triangularised(transpose(columns))
    # Rounding must not put equal values out of order.
    middle = min(R[1, 1], R[0, 0])
    sigma = vector(R[0, 0], middle, copysign(min(abs(R[2, 2]), middle), R[2, 2]))
    return U, sigma * scale, transpose(basis)


@builtin
def _eig3(A: Mat33) -> tuple[Any, Any]:
    size = largest(A)
    A, scale = _rescaled(A)
    negligible = 0.125 * epsilon(scale) * power_below(size * reciprocal_power(scale))
    values = vector(A[0, 0], A[1, 1], A[2, 2])
    # Component `k` couples the other two axes.
    coupling = 0.5 * vector(A[1, 2] + A[2, 1], A[0, 2] + A[2, 0], A[0, 1] + A[1, 0])
    basis, sweeps = identity(len(A), A.dtype), int32(0)
    while (max(abs(coupling)) > negligible) & (sweeps < _MOST_SWEEPS):
        for i, j in _PLANES:
            mixed = coupling[3 - i - j]
            cosine, sine, tangent = _jacobi(values[i], values[j], mixed, abs(mixed) > negligible)
            values[i], values[j] = values[i] + tangent * mixed, values[j] - tangent * mixed
            a, b = coupling[j], coupling[i]
            coupling[j], coupling[i] = cosine * a + sine * b, cosine * b - sine * a
            coupling[3 - i - j] = 0.0
            basis = _rotated(basis, i, j, cosine, sine)
        sweeps += 1
    return transpose(basis), values * scale


@builtin
def _divisor(x: Float, size: Float) -> Float:
    """`x`, or infinity if it is lost in the rounding of numbers of the given size.

    Dividing by infinity gives a tangent of zero to the vectors that the matrix does not determine.
    """
    return where(abs(x) > 32.0 * epsilon(x) * (size + least_normal(x)), x, math.inf)


@builtin
def _pair_size(values: Vector, i: Any, j: Any) -> Any:
    return max(abs(values[i]), abs(values[j]), 0.0625 * max(abs(values)))


@builtin
def _svd_tangent(factors: Any, dA: Matrix) -> tuple[Any, Any, Any]:
    U, sigma, V = factors
    # Halved, so that the sum of two cannot overflow.
    change, half = transpose(U) * dA * V, 0.5 * sigma
    left_spin, right_spin, dsigma = type(U)(), type(V)(), type(sigma)()
    for i in range(len(sigma)):
        dsigma[i] = change[i, i]
        for j in range(i + 1, len(sigma)):
            # Kept apart, so that the derivative of `U * transpose(V)` is right at equal values.
            size = _pair_size(half, i, j)
            common = (change[i, j] + change[j, i]) / _divisor(half[j] - half[i], size) * 0.25
            opposed = (change[i, j] - change[j, i]) / _divisor(half[j] + half[i], size) * 0.25
            left_spin[i, j], right_spin[i, j] = common + opposed, common - opposed
            left_spin[j, i], right_spin[j, i] = -left_spin[i, j], -right_spin[i, j]
    return U * left_spin, dsigma, V * right_spin


@derivative(_svd2, "A")
def _(A: Mat22, factors: Any, dA: Mat22) -> Any:
    return _svd_tangent(factors, dA)


@derivative(_svd3, "A")
def _(A: Mat33, factors: Any, dA: Mat33) -> Any:
    return _svd_tangent(factors, dA)


@builtin
def _qr_tangent(factors: Any, dA: Mat33) -> tuple[Any, Any]:
    Q, R = factors
    change = transpose(Q) * dA
    # A column may be far smaller than the others and still have all its digits.
    first, second = _divisor(R[0, 0], R[0, 0]), _divisor(R[1, 1], abs(R[0, 1]))
    spin = type(Q)()
    spin[1, 0], spin[2, 0] = change[1, 0] / first, change[2, 0] / first
    spin[2, 1] = change[2, 1] / second - spin[2, 0] * (R[0, 1] / second)
    spin -= transpose(spin)
    dR = change - spin * R
    for i, j in _PLANES:
        dR[j, i] = 0.0
    return Q * spin, dR


@derivative(_qr3, "A")
def _(A: Mat33, factors: Any, dA: Mat33) -> Any:
    return _qr_tangent(factors, dA)


@builtin
def _eig_tangent(factors: Any, dA: Mat33) -> tuple[Any, Any]:
    Q, d = factors
    change, spin, half = transpose(Q) * dA * Q, type(Q)(), 0.5 * d
    for i, j in _PLANES:
        gap = _divisor(half[j] - half[i], _pair_size(half, i, j))
        spin[i, j] = (change[i, j] + change[j, i]) / gap * 0.25
        spin[j, i] = -spin[i, j]
    return Q * spin, vector(change[0, 0], change[1, 1], change[2, 2])


@derivative(_eig3, "A")
def _(A: Mat33, factors: Any, dA: Mat33) -> Any:
    return _eig_tangent(factors, dA)


_COLUMNS_2, _COLUMNS_3, _ROWS_3 = [0, 1] * 2, [0, 1, 2] * 3, [0, 0, 0, 1, 1, 1, 2, 2, 2]


@decomposition(_svd2, [*_COLUMNS_2, None, None, *_COLUMNS_2], svd_has_small_gap)
@builtin
def _split_svd2(A: Mat22, factors: Any, order: int32) -> Any:
    return split_svd(factors, order)


@decomposition(_svd3, [*_COLUMNS_3, None, None, None, *_COLUMNS_3], svd_has_small_gap)
@builtin
def _split_svd3(A: Mat33, factors: Any, order: int32) -> Any:
    return split_svd(factors, order)


@decomposition(_qr3, [*_COLUMNS_3, *_ROWS_3], qr_has_small_gap)
@builtin
def _split_qr3(A: Mat33, factors: Any, order: int32) -> Any:
    return split_qr(factors, order)


@decomposition(_eig3, [*_COLUMNS_3, None, None, None], eig_has_small_gap)
@builtin
def _split_eig3(A: Mat33, factors: Any, order: int32) -> Any:
    return split_eig(factors, order)


@derivative(_split_svd2, "A")
@derivative(_split_svd3, "A")
def _(A: Matrix, factors: Any, order: int32, split: Any, dA: Matrix) -> Any:
    return *_svd_tangent(split[:3], matrix(dA, dtype=float64)), int32(0)


@derivative(_split_qr3, "A")
def _(A: Mat33, factors: Any, order: int32, split: Any, dA: Mat33) -> Any:
    return *_qr_tangent(split[:2], matrix(dA, dtype=float64)), int32(0)


@derivative(_split_eig3, "A")
def _(A: Mat33, factors: Any, order: int32, split: Any, dA: Mat33) -> Any:
    return *_eig_tangent(split[:2], matrix(dA, dtype=float64)), int32(0)


@overload
@builtin
def svd2(A: Mat22) -> tuple[Mat22, Any, Mat22]:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 2x2 matrix.

    `sigma[0] >= sigma[1] >= 0`. `V` is a rotation, and `U` is a reflection if the determinant of
    `A` is negative, otherwise a rotation. `svd2(A, U, sigma, V)` stores them in its arguments.
    """
    U, sigma, V = _svd2(_widened(A))
    return type(A)(U), type(A[0])(sigma), type(A)(V)


@overload
@builtin
def svd2(A: Mat22, U: InOut[Mat22], sigma: InOut[Vec2], V: InOut[Mat22]) -> None:
    U, sigma, V = svd2(A)


@overload
@builtin
def svd3(A: Mat33) -> tuple[Mat33, Any, Mat33]:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 3x3 matrix.

    `U` and `V` are rotations. `sigma[0] >= sigma[1] >= abs(sigma[2])`, and the last has the sign
    of the determinant of `A`. `svd3(A, U, sigma, V)` stores them in its arguments.
    """
    U, sigma, V = _svd3(_widened(A))
    return type(A)(U), type(A[0])(sigma), type(A)(V)


@overload
@builtin
def svd3(A: Mat33, U: InOut[Mat33], sigma: InOut[Vec3], V: InOut[Mat33]) -> None:
    U, sigma, V = svd3(A)


@overload
@builtin
def qr3(A: Mat33) -> tuple[Mat33, Mat33]:
    """`(Q, R)` with `A = Q * R`, for a 3x3 matrix.

    `Q` is a rotation and `R` is upper triangular. On its diagonal only `R[2, 2]` can be negative.
    `qr3(A, Q, R)` stores them in its arguments.
    """
    Q, R = _qr3(_widened(A))
    return type(A)(Q), type(A)(R)


@overload
@builtin
def qr3(A: Mat33, Q: InOut[Mat33], R: InOut[Mat33]) -> None:
    Q, R = qr3(A)


@overload
@builtin
def eig3(A: Mat33) -> tuple[Mat33, Any]:
    """`(Q, d)` with `A = Q * diag(d) * transpose(Q)`, for a symmetric 3x3 matrix.

    `Q` is a rotation whose columns are the eigenvectors, in no set order. Of any other matrix,
    the symmetric part is decomposed. `eig3(A, Q, d)` stores them in its arguments.
    """
    Q, d = _eig3(_widened(A))
    return type(A)(Q), type(A[0])(d)


@overload
@builtin
def eig3(A: Mat33, Q: InOut[Mat33], d: InOut[Vec3]) -> None:
    Q, d = eig3(A)
