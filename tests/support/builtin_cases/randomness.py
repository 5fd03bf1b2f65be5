"""Random numbers, against the published hash worked out in Python's integers."""

import numpy as np

import treadle as wp
from support.builtin_cases import Case, fixed

STATE = fixed(wp.uint32, lambda rng: rng.integers(2**32))
SEED = fixed(wp.int32, lambda rng: rng.integers(-(2**31), 2**31))


def pcg(word):
    b = (int(word) * 747796405 + 2891336453) % 2**32
    c = ((b >> ((b >> 28) + 4)) ^ b) * 277803737 % 2**32
    return (c >> 22) ^ c


def uniforms(state, count):
    return np.array([((state := pcg(state)) >> 8) / 2**24 for _ in range(count)])


def case(builtin, reference, *arguments, call=None):
    options = {"dtypes": (wp.float32,), "differentiable": False, "call": call}
    return Case(builtin, reference, *arguments, **options)


def drawing(builtin, reference, *constants):
    """Draws through a function, which has its own copy of the state to advance."""

    @wp.func
    def draw(state: wp.uint32):
        return builtin(state, *constants)

    return case(builtin, lambda state: reference(state, *constants), STATE, call=draw)


def of_draws(builtin, count, formula):
    return drawing(builtin, lambda state: formula(*uniforms(state, count)))


def ring(turn):
    return np.array([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])


def sphere(z, turn):
    return np.array([*np.sqrt(1 - z * z) * ring(turn), z])


def knuth(state, mean):
    return np.sum(np.cumprod(uniforms(state, 40)) > np.exp(-mean))


CASES = [
    case(wp.rand_init, pcg, SEED),
    case(wp.rand_init, lambda seed, offset: pcg(int(seed) + pcg(offset)), SEED, SEED),
    drawing(wp.randu, pcg),
    drawing(wp.randu, lambda state, low, high: low + pcg(state) % (high - low), 7, 2**32 - 9),
    drawing(wp.randi, lambda state: (pcg(state) + 2**31) % 2**32 - 2**31),
    drawing(wp.randi, lambda state, low, high: low + pcg(state) % (high - low), -(2**31), 99),
    of_draws(wp.randf, 1, lambda u: u),
    drawing(wp.randf, lambda state, a, b: a + (b - a) * uniforms(state, 1)[0], -2.0, 5.0),
    of_draws(wp.randn, 2, lambda u, v: np.sqrt(-2 * np.log(u)) * ring(v)[0]),
    drawing(wp.poisson, knuth, 3.5),
    of_draws(wp.sample_triangle, 2, lambda u, v: np.array([1 - np.sqrt(u), v * np.sqrt(u)])),
    of_draws(wp.sample_unit_ring, 1, ring),
    of_draws(wp.sample_unit_disk, 2, lambda u, v: np.sqrt(u) * ring(v)),
    of_draws(wp.sample_unit_sphere_surface, 2, lambda u, v: sphere(1 - 2 * u, v)),
    of_draws(wp.sample_unit_sphere, 3, lambda u, v, w: sphere(1 - 2 * u, v) * np.cbrt(w)),
    of_draws(wp.sample_unit_hemisphere_surface, 2, lambda u, v: sphere(1 - u, v)),
    of_draws(wp.sample_unit_hemisphere, 3, lambda u, v, w: sphere(1 - u, v) * np.cbrt(w)),
    of_draws(wp.sample_unit_square, 2, lambda *draws: np.array(draws) - 0.5),
    of_draws(wp.sample_unit_cube, 3, lambda *draws: np.array(draws) - 0.5),
]

ELSEWHERE = {
    "lower_bound": "library/test_searching.py::test_lower_bound_stops_at_the_last_index",
    "sample_cdf": "library/test_random.py::test_sample_cdf_picks_the_first_total_that_is_reached",
}
