"""Gradient noise, against its definition in float64."""

import functools
import itertools
import operator

import numpy as np

import treadle as wp
from support.builtin_cases import Case, scalar, vec
from support.builtin_cases.randomness import STATE, pcg, uniforms


def slope(state, corner):
    factors = (73856093, 19349663, 53471161, 10000019)
    terms = [int(x) * factor for x, factor in zip(corner, factors, strict=False)]
    terms[-1] += int(state)
    draws = uniforms(functools.reduce(operator.xor, terms) % 2**32, len(corner)) - 0.5
    return 2 * draws if len(corner) == 1 else draws / np.linalg.norm(draws)


def perlin(state, point, *periods):
    point = np.atleast_1d(point)
    total = 0.0
    for step in itertools.product((0, 1), repeat=len(point)):
        corner = np.floor(point) + step
        t = 1 - np.abs(point - corner)
        height = slope(state, corner % periods if periods else corner) @ (point - corner)
        total += np.prod(6 * t**5 - 15 * t**4 + 10 * t**3) * height
    return total


def gradient(state, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([perlin(state, point + h) - perlin(state, point - h) for h in steps]) / 2e-5


def curl(state, point, octaves=1, lacunarity=2.0, gain=0.5):
    if len(point) == 2:
        flow = gradient(state, point)[::-1] * [-1, 1]
    else:
        rows = [gradient(state, point)]
        for offset in (10019689, 13112221):
            state = pcg(int(state) + pcg(offset))
            rows.append(gradient(state, point))
        flow = sum(np.cross(row[:3], axis) for row, axis in zip(rows, np.eye(3), strict=True))
    if octaves == 1:
        return flow
    return flow + gain * curl(state, point * lacunarity, octaves - 1, lacunarity, gain)


def case(builtin, reference, size, *rest):
    point = scalar(-5, 5) if size == 1 else vec(size, -5, 5)
    return Case(builtin, reference, STATE, point, *rest, dtypes=(wp.float32,), ulps=64)


CASES = [
    *(case(wp.noise, perlin, size) for size in (1, 2, 3, 4)),
    *(case(wp.pnoise, perlin, size, *(3, 2, 5, 1)[:size]) for size in (1, 2, 3, 4)),
    *(case(wp.curlnoise, curl, size) for size in (2, 3, 4)),
    *(case(wp.curlnoise, curl, size, 3, 4.0, 0.25) for size in (2, 3)),
]
