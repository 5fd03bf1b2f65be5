"""Derivatives through a decomposition whose values coincide: right, or an error with a remedy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import fails_while_running
from support.oracle import load

Mats, Vecs = wp.array[wp.mat33], wp.array[wp.vec3]
REST = np.eye(3, dtype=np.float32)
APART = np.diag(np.float32([3, 2, 1]))
SEED = np.float32([[1, 2, -3], [0.5, -1, 4], [2, 1, 0.25]])

SOURCE = """
    @wp.func
    def square(x: float):
        return x * x

    @wp.func_grad(square)
    def _(x: float, cotangent: float):
        wp.adjoint[x] += 2.0 * x * cotangent

    @wp.kernel
    def kernel(x: wp.array[wp.mat33], n: int, out: wp.array[wp.mat33]):
        A = x[wp.tid()]
        {}
        out[wp.tid()] = result
"""


def kernel_of(folder, lines):
    return load(folder, SOURCE.format("\n        ".join(lines))).kernel


def gradient_on_a_tape(kernel, A):
    x = wp.array([A], dtype=wp.mat33, requires_grad=True)
    out = wp.zeros(1, wp.mat33, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, 3, out])
    tape.backward(grads={out: wp.array([SEED], dtype=wp.mat33)})
    return x.grad.numpy()[0]


SVD = "U, s, V = wp.svd3(A)"
SMOOTH = {
    "columns summed in a loop": (
        [
            SVD,
            "result = wp.mat33()",
            "for k in range(n):",
            "    result += wp.outer(U[:, k], U[:, k]) * (s[k] * s[k])",
        ],
        lambda A: A @ A.T,
    ),
    "a decomposition in a branch": (
        [
            "U, s, V = wp.mat33(), wp.vec3(), wp.mat33()",
            "if n > 0:",
            "    wp.svd3(A, U, s, V)",
            "result = U * wp.diag(s) * wp.transpose(V)",
        ],
        lambda A: A,
    ),
    "a decomposition in each step": (
        [
            "result = A",
            "for _ in range(n):",
            "    U, s, V = wp.svd3(result)",
            "    result = result * 0.5 + U * wp.diag(wp.cw_mul(s, s)) * wp.transpose(U) * 0.5",
        ],
        lambda A: jax.lax.fori_loop(0, 3, lambda _, B: (B + B @ B.T) / 2, A),
    ),
    "an inverse, determinants and a flipped sign": (
        [
            SVD,
            "if U[0, 0] > 0.0:",
            "    U, V = -U, -V",
            "sign = wp.determinant(U) * wp.determinant(V)",
            "result = V * wp.inverse(wp.diag(s)) * wp.transpose(U) * sign",
        ],
        jnp.linalg.inv,
    ),
    "a function with its own rule": (
        [
            SVD,
            "squares = wp.vec3(square(s[0]), square(s[1]), square(s[2]))",
            "result = V * wp.diag(squares) * wp.transpose(V)",
        ],
        lambda A: A.T @ A,
    ),
    "a decomposition of a result": (
        [
            SVD,
            "Q, d = wp.eig3(U * wp.diag(wp.cw_mul(s, s)) * wp.transpose(U))",
            "result = Q * wp.diag(wp.cw_mul(d, d)) * wp.transpose(Q)",
        ],
        lambda A: A @ A.T @ A @ A.T,
    ),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_result_has_its_gradient_at_rest(tmp_path, name):
    lines, twin = SMOOTH[name]
    kernel = kernel_of(tmp_path, lines)
    for A in REST, np.diag(np.float32([1, 1 + 1e-6, 0.5])):
        expected = jax.grad(lambda A: (twin(A) * SEED).sum())(A)
        np.testing.assert_allclose(gradient_on_a_tape(kernel, A), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("A", [0 * REST, np.diag([1, 0, 2]), np.ones((3, 3))], ids=range(3))
def test_a_product_of_qr_s_factors_has_its_gradient_at_any_rank(tmp_path, A):
    kernel = kernel_of(tmp_path, ["Q, R = wp.qr3(A)", "result = Q * R"])
    np.testing.assert_allclose(gradient_on_a_tape(kernel, A), SEED, atol=1e-5)


@pytest.mark.parametrize(
    "lines",
    [
        [SVD, "result = U"],
        [SVD, "result = V * wp.diag(s)"],
        [SVD, "result = wp.outer(U[:, 0], U[:, 0])"],
        [SVD, "result = wp.quat_to_matrix(wp.quat_from_matrix(U))"],
        ["result = A", "for _ in range(n):", "    result, d = wp.eig3(A)"],
        [
            SVD,
            "kept = wp.zeros(1, dtype=wp.vec3)",
            "kept[n - 3] = s",
            "result = U * wp.diag(kept[0]) * wp.transpose(V)",
        ],
    ],
    ids=lambda lines: lines[-1].strip(),
)
def test_a_stored_factor_raises_only_where_it_is_undetermined(tmp_path, lines):
    kernel = kernel_of(tmp_path, lines)
    assert np.isfinite(gradient_on_a_tape(kernel, APART)).all()
    message = rf"py:{13 + len(lines)}, thread 0: .* values are equal .* `U \* diag"
    for A in REST, np.diag(np.float32([1, 1 + 1e-6, 0.5])):
        with pytest.raises(ValueError, match=message):
            gradient_on_a_tape(kernel, A)


def test_a_vector_whose_own_value_is_apart_has_a_gradient(tmp_path):
    normal = kernel_of(tmp_path, [SVD, "result = wp.outer(U[:, 2], U[:, 2])"])
    nearby = gradient_on_a_tape(normal, np.diag([2.001, 2, 1]))
    np.testing.assert_allclose(gradient_on_a_tape(normal, np.diag([2, 2, 1])), nearby, atol=0.01)


@wp.kernel
def factorise(x: Mats, left: Mats, values: Vecs, square: Mats):
    U, s, _ = wp.svd3(x[wp.tid()])
    left[wp.tid()], values[wp.tid()] = U, s
    square[wp.tid()] = U * wp.diag(wp.cw_mul(s, s)) * wp.transpose(U)


def test_in_jax_only_the_results_that_are_used_matter():
    def result(position, power=1):
        call = wp.jax_kernel(factorise, num_outputs=3, output_dims=1)
        return lambda A: (call(A[None])[position] ** power).sum()

    np.testing.assert_allclose(jax.grad(result(2))(REST), np.full((3, 3), 2), rtol=1e-6)
    np.testing.assert_allclose(jax.grad(result(1, 2))(REST), 2 * REST, rtol=1e-6)
    for derivative in jax.grad(result(0)), lambda A: jax.jvp(result(0), [A], [SEED]):
        with fails_while_running("two of its values are equal"):
            jax.block_until_ready(derivative(REST))
    # Their tangents depend on the vectors, and the square is taken outside the kernel.
    with fails_while_running("two of its values are equal"):
        jax.block_until_ready(jax.jvp(jax.grad(result(1, 2)), [REST], [SEED]))


def test_on_a_tape_a_factor_that_gets_no_cotangent_does_no_harm():
    x, left, square = (wp.array([REST], dtype=wp.mat33, requires_grad=True) for _ in range(3))
    with wp.Tape() as tape:
        wp.launch(factorise, 1, [x, left, wp.zeros(1, wp.vec3), square])
    tape.backward(grads={square: wp.array([SEED], dtype=wp.mat33)})
    np.testing.assert_allclose(x.grad.numpy()[0], SEED + SEED.T, rtol=1e-6)


def test_a_stress_that_a_kernel_derives_itself_has_its_shear_stiffness_at_rest():
    @wp.func
    def energy(F: wp.mat22):
        _, s, _ = wp.svd2(F)
        return wp.length_sq(s - wp.vec2(1.0))

    @wp.kernel
    def stress(x: wp.array[wp.mat22], out: wp.array[wp.mat22]):
        out[0] = wp.grad(energy)(x[0])

    shear = jax.grad(lambda F: wp.jax_kernel(stress)(F[None])[0][0, 0, 1])(REST[:2, :2])
    np.testing.assert_allclose(shear, [[0, 1], [1, 0]], atol=1e-5)
