"""The builtins that update an argument, which they get as a place."""

import math

import numpy as np


def _hash(word):
    """PCG, as Jarzynski and Olano give it."""
    mixed = (int(word) * 747796405 + 2891336453) % 2**32
    mixed = ((mixed >> (mixed >> 28) + 4) ^ mixed) * 277803737 % 2**32
    return np.uint32((mixed >> 22) ^ mixed)


def _rand_init(seed, offset=None):
    return _hash(int(seed) + (0 if offset is None else int(_hash(offset))))


def _randu(state, low=0, high=2**32):
    state.value = word = _hash(state.value)
    return np.uint32(int(low) + int(word) % (int(high) - int(low)))


def _randi(state, low=None, high=None):
    word = _randu(state)
    return word.view(np.int32) if low is None else np.int32(low + int(word) % int(high - low))


def _randf(state, low=0.0, high=1.0):
    return np.float32((high - low) * (int(_randu(state)) >> 8) / 2**24 + low)


def _centred(length):
    return lambda state: np.array([_randf(state) for _ in range(length)]) - np.float32(0.5)


def _sample_triangle(state):
    height = np.sqrt(_randf(state))
    return np.array([1 - height, _randf(state) * height])


def _advancing(draws):
    def advance(state):
        for _ in range(draws):
            _randu(state)

    return advance


def _quat_to_axis_angle(quat, axis, angle):
    assert quat[3] == 0 and np.abs(quat).sum() == np.abs(quat).max() == 1, "only half turns"
    axis.value, angle.value = quat[:3], quat.dtype.type(math.pi)


def _setting(components):
    def set(transform, part):
        for k, x in zip(components, part, strict=True):
            transform.item(k).value = x

    return set


# The results of these need elementary functions, so only their numbers of draws are known here.
DRAWS = {
    "randn": 2,
    "sample_unit_ring": 1,
    "sample_unit_disk": 2,
    "sample_unit_sphere_surface": 2,
    "sample_unit_sphere": 3,
    "sample_unit_hemisphere_surface": 2,
    "sample_unit_hemisphere": 3,
}

_UPDATING_FIRST = {
    "randu": _randu,
    "randi": _randi,
    "randf": _randf,
    "sample_unit_square": _centred(2),
    "sample_unit_cube": _centred(3),
    "sample_triangle": _sample_triangle,
    **{name: _advancing(draws) for name, draws in DRAWS.items()},
    "transform_set_translation": _setting(range(3)),
    "transform_set_rotation": _setting(range(3, 7)),
}
BUILTINS = {**_UPDATING_FIRST, "rand_init": _rand_init, "quat_to_axis_angle": _quat_to_axis_angle}

# The positions of the arguments that each updates.
UPDATED = {**dict.fromkeys(_UPDATING_FIRST, (0,)), "quat_to_axis_angle": (1, 2)}
