"""Smooth functions that users build from builtins which have kinks."""

import mpmath as mp
import numpy as np

import treadle as wp
from support.builtin_cases import Case, drawn, mat, quat, scalar, vec
from support.builtin_cases.randomness import uniforms
from support.builtin_sweep import Entry, exact
from support.builtin_sweep.builtins import ONE, TILTED, X
from support.builtin_sweep.exact import norm

ZERO, V, T = [0, 0, 0], vec(3, -1, 1), scalar(0.5, 1.5)
AWAY = np.array([0.3, -0.5, 0.8])


@wp.func
def exponential(v):
    return wp.quat_from_axis_angle(wp.normalize(v), wp.length(v))


@wp.func
def logarithm(q):
    axis, angle = wp.quat_to_axis_angle(q)
    return axis * angle


@wp.func
def round_trip(v):
    return logarithm(exponential(v))


@wp.func
def turned(q, spin, dt):
    return wp.quat_from_axis_angle(wp.normalize(spin), wp.length(spin * dt)) * q


@wp.func
def power(q, t):
    axis, angle = wp.quat_to_axis_angle(q)
    return wp.quat_from_axis_angle(axis, t * angle)


@wp.func
def joint_energy(a, b):
    axis, angle = wp.quat_to_axis_angle(wp.quat_inverse(a) * b)
    return angle * angle, wp.length_sq(axis * angle), angle**2.0


@wp.func
def rodrigues(v):
    angle, K = wp.length(v), wp.skew(wp.normalize(v))
    return wp.identity(3, v.dtype) + wp.sin(angle) * K + (1.0 - wp.cos(angle)) * K * K


@wp.func
def rotated_about(v, x):
    angle, n = wp.length(v), wp.normalize(v)
    along = n * wp.dot(n, x) * (1.0 - wp.cos(angle))
    return x * wp.cos(angle) + wp.cross(n, x) * wp.sin(angle) + along


@wp.func
def radial(v, h):
    r = wp.length(v)
    return r * r, wp.exp(-r * r / h), wp.sqrt(h + r * r), wp.cos(r)


def exact_radial(v, h):
    return v @ v, mp.exp(-(v @ v) / h), mp.sqrt(h + v @ v), mp.cos(norm(v))


@wp.func
def wendland(v, h):
    q = wp.length(v) / h
    rest = 1.0 - 0.5 * q
    return rest * rest * rest * rest * (1.0 + 2.0 * q)


def exact_wendland(v, h):
    return (1 - norm(v) / (2 * h)) ** 4 * (1 + 2 * norm(v) / h)


@wp.func
def bending(a, b):
    angle = wp.atan2(wp.length(wp.cross(a, b)), wp.dot(a, b))
    return angle * angle


def exact_bending(a, b):
    return mp.acos(min(1, a @ b / (norm(a) * norm(b)))) ** 2


@wp.func
def limited(v, most):
    n, r = wp.normalize(v), wp.length(v)
    return n * wp.clamp(r, type(r)(0.0), most), n * wp.tanh(r), n * (r / (most + r * r))


def exact_limited(v, most):
    r = norm(v)
    return v * most / max(r, most), v * (mp.tanh(r) / r if r else 1), v / (most + r * r)


@wp.func
def slack_spring(a, b, k):
    rest = k - k
    return wp.normalize(a - b) * k * (wp.length(b - a) - rest)


@wp.func
def through_control_flow(v, k):
    n, r = wp.normalize(v), wp.length(v)
    strength = k * r
    if k > 1.0:
        strength = wp.sin(r)
    total, trips = type(r)(0.0), int(k) + 2
    for _ in range(trips):
        total += strength
    return n * total


def exact_control_flow(v, k):
    return v * (mp.sinc(norm(v)) if k > 1 else k) * (int(k) + 2)


@wp.func
def spun(q, spin, dt):
    for _ in range(int(dt) + 2):
        q = exponential(wp.quat_rotate(q, spin) * dt) * q
    return q


def exact_spun(q, spin, dt):
    for _ in range(int(dt) + 2):
        q = exact.product(exact.exponential(exact.rotation(q) @ spin * dt), q)
    return q


@wp.func
def upwind(u, left, right):
    zero = type(u)(0.0)
    return wp.max(u, zero) * left + wp.min(u, zero) * left, wp.max(u, right) * wp.min(u, right)


@wp.func
def odd_extension(x):
    return wp.copysign(wp.tanh(wp.abs(x)), x), wp.sign(x) * wp.tanh(wp.abs(x))


@wp.func
def squared_gap(p1, q1, p2, q2):
    distance = wp.closest_point_edge_edge(p1, q1, p2, q2, p1.dtype(0.0))[2]
    return distance * distance


@wp.func
def neo_hookean(F):
    volume = wp.log(wp.determinant(F))
    return wp.ddot(F, F) - 2.0 * volume + volume * volume, F - wp.transpose(wp.inverse(F))


def exact_neo_hookean(F):
    volume = mp.log(exact.determinant(F))
    return np.sum(F * F) - 2 * volume + volume**2, F - exact.inverse(F).T


@wp.func
def through_a_matrix(v):
    return logarithm(wp.quat_from_matrix(wp.quat_to_matrix(exponential(v))))


@wp.func
def turn_of_a_strain(F):
    U, _, V = wp.svd3(F)
    return logarithm(wp.quat_from_matrix(U * wp.transpose(V)))


def exact_turn_of_a_strain(F):
    return exact.logarithm(exact.from_matrix(exact.polar(F)[1]))


@wp.func
def halfway(a, b):
    return logarithm(wp.quat_inverse(a) * wp.quat_slerp(a, b, a.dtype(0.5)))


def exact_halfway(a, b):
    return exact.logarithm(exact.product(exact.conjugate(a), exact.slerp(a, b, 0.5)))


def exact_joint_energy(a, b):
    turn = exact.logarithm(exact.product(exact.conjugate(a), b))
    return (turn @ turn,) * 3


@wp.func
def uniform(low: float, high: float):
    state = wp.uint32(7)
    return wp.randf(state, low, high)


def exact_uniform(low, high):
    return low + (high - low) * uniforms(7, 1)[0]


def entry(function, reference, arguments, points, kinks=(), **options):
    return Entry(function.__name__, Case(function, reference, *arguments), points, kinks, **options)


def vector_entry(function, reference, *more, cancels=False):
    """If the function's own formula `cancels` near zero, as `1 - cos(r)` does, its first
    derivative keeps half the digits there, and its second none."""

    def points(*sizes):
        return [(AWAY * size, *[value for _, value in more]) for size in sizes]

    arguments, near = [V, *[argument for argument, _ in more]], points(1e-3, 1e-4, 1e-7, 1e-12)
    both, first_only = (points(0, 0.1), near) if cancels else (points(0, 0.1) + near, ())
    return entry(
        function, reference, arguments, both, first_only, halved_digits=(1, 2) if cancels else (2,)
    )


def matrix_of(v):
    return exact.rotation(exact.exponential(v))


STRAINED = drawn(mat(3, 3), lambda rng: np.eye(3) + rng.uniform(-0.2, 0.2, (3, 3)))
AT_REST = [(ONE,), (np.negative(ONE),), *[([*AWAY * x, 1],) for x in (1e-3, 1e-7, 1e-30)]]

ENTRIES = [
    Entry(
        "uniform", Case(wp.randf, exact_uniform, T, T, dtypes=[wp.float32], call=uniform), [(1, 1)]
    ),
    vector_entry(exponential, exact.exponential),
    vector_entry(round_trip, lambda v: v),
    vector_entry(through_a_matrix, lambda v: v),
    vector_entry(rodrigues, matrix_of, cancels=True),
    vector_entry(rotated_about, lambda v, x: matrix_of(v) @ x, (V, AWAY[::-1]), cancels=True),
    vector_entry(radial, exact_radial, (T, 0.75)),
    vector_entry(wendland, exact_wendland, (T, 0.75), cancels=True),
    vector_entry(limited, exact_limited, (T, 0.75)),
    entry(logarithm, exact.logarithm, [quat()], AT_REST, halved_digits=(2,)),
    entry(bending, exact_bending, [V, V], [(X, [2, 0, 0]), (X, [2, 1e-6, 0])], ulps=256),
    entry(
        power,
        lambda q, t: exact.slerp(np.array(ONE), q, t),
        [quat(), T],
        [(*q, 0.3) for q in AT_REST],
        halved_digits=(2,),
    ),
    entry(
        turned,
        lambda q, spin, dt: exact.product(exact.exponential(spin * dt), q),
        [quat(), V, T],
        [(TILTED, ZERO, 0.25)],
    ),
    entry(
        spun, exact_spun, [quat(), V, T], [(TILTED, ZERO, 0.25), (TILTED, AWAY, 0.125)], ulps=256
    ),
    entry(joint_energy, exact_joint_energy, [quat()] * 2, [(ONE, ONE), (TILTED, TILTED)], ulps=256),
    entry(halfway, exact_halfway, [quat()] * 2, [(ONE, ONE)]),
    entry(slack_spring, lambda a, b, k: (a - b) * k, [V, V, T], [(AWAY, AWAY, 2)]),
    entry(through_control_flow, exact_control_flow, [V, T], [(ZERO, 0.5), (ZERO, 1.5)]),
    entry(
        upwind, lambda u, a, b: (u * a, u * b), [scalar()] * 3, [(0, 3, 1)], [(0, 3, 0), (2, 3, 2)]
    ),
    entry(
        squared_gap,
        lambda *ends: exact.nearest(*ends)[2] ** 2,
        [V] * 4,
        [([-1, 0, 0], X, [0, -1, 0], [0, 1, 0])],
    ),
    entry(odd_extension, lambda x: (mp.tanh(x),) * 2, [scalar()], [(0.0,), (-0.0,)]),
    # `test_repeated_values.py` has what float64 keeps where a decomposition's values are split.
    Entry(
        "turn_of_a_strain",
        Case(turn_of_a_strain, exact_turn_of_a_strain, STRAINED, dtypes=[wp.float32]),
        [(np.eye(3),), (np.diag([3, 2, 1]),)],
        halved_digits=(2,),
    ),
    entry(neo_hookean, exact_neo_hookean, [STRAINED], [(np.eye(3),)]),
]
