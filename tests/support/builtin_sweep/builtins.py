"""An entry for each differentiable case of `support.builtin_cases`, so that none is left out.

A case keeps its own reference if that only adds, multiplies and moves its arguments. Any other
fails on `mpf`, or differences to nonsense, until it gets one here.
"""

import collections
import copy
import math

import mpmath as mp
import numpy as np

from support.builtin_cases import topics
from support.builtin_sweep import Entry, exact
from support.builtin_sweep.exact import norm, rotation, unit
from treadle._types import Matrix, Quaternion, Transformation


def _huber(v, delta=1):
    return v @ v / 2 if norm(v) <= delta else delta * (norm(v) - delta / 2)


def _pseudo_huber(v, delta=1):
    return delta * mp.sqrt(1 + v @ v / delta**2)


def _smoothstep(a, b, x):
    t = min(max((x - a) / (b - a), 0), 1)
    return 3 * t**2 - 2 * t**3


def _extremes_and_square(A):
    return *exact.eigen(A)[0][[0, -1]], (A + A.T) @ (A + A.T) / 4


def _transform_inverse(t):
    return np.r_[-rotation(t[3:]).T @ t[:3], exact.conjugate(t[3:])]


def _swapped(x):
    return np.r_[x[3:], x[:3]]


_SAME_NAME = "sin cos tan asin acos atan atan2 sinh cosh tanh exp log log10 sqrt erf erfc erfinv"
REFERENCES = {
    **{name: getattr(mp, name) for name in f"{_SAME_NAME} degrees radians floor ceil".split()},
    **{name: getattr(mp, name) for name in "asinh acosh atanh expm1 log1p hypot".split()},
    "lgamma": lambda x: mp.log(abs(mp.gamma(x))),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.cbrt(abs(x)) * mp.sign(x),
    "erfcinv": lambda x: mp.erfinv(1 - x),
    "pow": mp.power,
    "trunc": exact.trunc,
    "rint": mp.nint,
    "round": lambda x: exact.trunc(x + mp.sign(x) / 2),
    "frac": lambda x: x - exact.trunc(x),
    "floordiv": lambda a, b: mp.floor(a / b),
    "mod": lambda a, b: a - b * exact.trunc(a / b),
    "copysign": lambda x, y: abs(x) * exact.sign(y),
    "sign": exact.sign,
    "step": lambda x: int(x < 0),
    "smoothstep": _smoothstep,
    "length": norm,
    "norm_l2": norm,
    "norm_l1": lambda v: sum(abs(v)),
    "normalize": unit,
    "norm_huber": _huber,
    "norm_pseudo_huber": _pseudo_huber,
    "smooth_normalize": lambda v: v / _pseudo_huber(v),
    "determinant": exact.determinant,
    "inverse": exact.inverse,
    "inverse_approx": exact.inverse,
    "svd2": exact.polar,
    "svd3": exact.polar,
    "qr3": exact.qr,
    "eig3": _extremes_and_square,
    "closest_point_edge_edge": exact.nearest,
    "quaternion_product": exact.product,
    "quat_rotate": lambda q, v: rotation(q) @ v,
    "quat_rotate_inv": lambda q, v: rotation(q).T @ v,
    "quat_from_axis_angle": exact.about,
    "quat_to_axis_angle": lambda q: (unit(exact.logarithm(q)), norm(exact.logarithm(q))),
    "quat_to_matrix": rotation,
    "quat_from_matrix": exact.from_matrix,
    "quat_slerp": exact.slerp,
    "quat_between_vectors": exact.between,
    "quat_twist": lambda axis, q: unit(np.r_[axis * (axis @ q[:3]), q[3:]]),
    "quat_twist_angle_signed": exact.twist_angle,
    "quat_twist_angle": lambda axis, q: abs(exact.twist_angle(axis, q)),
    "quat_rpy": lambda *angles: exact.from_euler(angles, 0, 1, 2),
    "quat_to_rpy": exact.to_rpy,
    "quat_from_euler": exact.from_euler,
    "quat_to_euler": exact.to_euler,
    "transform_multiply": lambda a, b: np.r_[exact.moved(a, b[:3]), exact.product(a[3:], b[3:])],
    "transform_inverse": _transform_inverse,
    "transform_point": lambda t, x: exact.moved(t, x) if t.ndim == 1 else t[:3] @ [*x, 1],
    "transform_vector": lambda t, x: (rotation(t[3:]) if t.ndim == 1 else t[:3, :3]) @ x,
    "transform_to_matrix": lambda t: exact.composed(t[:3], t[3:]),
    "transform_from_matrix": lambda M: np.r_[M[:3, 3], exact.from_matrix(M)],
    "transform_compose": exact.composed,
    "transform_decompose": exact.decomposed,
    "transform_twist": exact.twist,
    "transform_wrench": lambda t, x: _swapped(exact.twist(t, _swapped(x))),
}

# The arguments that may have any scale, and the degree of the result in them.
SCALED = {
    **dict.fromkeys("sqrt cbrt log log2 log10 abs length norm_l1 norm_l2".split(), ((0,), 1)),
    **dict.fromkeys("normalize inverse inverse_approx svd2 svd3 qr3".split(), ((0,), 1)),
    **dict.fromkeys("atan2 hypot min max lerp div div_approx cw_div mod".split(), ((0, 1), 1)),
    **dict.fromkeys("norm_pseudo_huber quat_between_vectors".split(), ((0, 1), 1)),
    **dict.fromkeys("dot ddot cross outer norm_huber".split(), ((0, 1), 2)),
    **dict.fromkeys("quat_rotate quat_rotate_inv transform_vector".split(), ((1,), 1)),
    "clamp": ((0, 1, 2), 1),
    "smoothstep": ((0, 1, 2), 1),
    "length_sq": ((0,), 2),
    "eig3": ((0,), 2),
    "determinant": ((0,), 4),
    "quat_to_axis_angle": ((0,), 1),
    "quat_to_euler": ((0,), 1),
    "quat_twist": ((1,), 1),
    "quat_twist_angle_signed": ((1,), 1),
    "transform_decompose": ((0,), 1),
    "closest_point_edge_edge": ((0, 1, 2, 3), 1),
}

ONE, X, Y, Z = [0, 0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]
TILTED = np.array([0.5, -0.1, 0.5, 0.7])
HALF_TURNS = [np.diag(signs) for signs in ([1, -1, -1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1])]


def _pitched(angle):
    return exact.from_euler([0.3, angle, -0.4], 0, 1, 2).astype(float)


POINTS = {
    "pow": [(3, 0), (3, 1), (3, 2), (1, 0.5)],
    "tanh": [(1e-6,), (4,), (-30,)],
    "lgamma": [(0.3,), (-0.3,), (-4.75,)],
    "cbrt": [(-2,)],
    "atan2": [(0, 1), (1, 0), (-1, 0), (1, -1)],
    "quat_slerp": [(TILTED, TILTED * sign + np.multiply(gap, [1, 2, -1, 0.5]), t)
                   for sign, gap, t in [(-1, 0, 0.3), (1, 1e-6, 0.5), (1, 1e-3, 1), (1, 0.03, 0)]],
    "quat_between_vectors": [(X, [2, 0, 0]), (X, [1, 1e-6, 0]), (X, Y)],
    "quat_to_axis_angle": [([0.6, 0, 0, -0.8],)],
    "quat_twist": [(Z, ONE)],
    "quat_twist_angle_signed": [(Z, ONE)],
    "quat_from_axis_angle": [(Z, 0), (Z, math.pi)],
    "quat_to_rpy": [(_pitched(1.3),)],
    "transform_decompose": [(np.diag([-2, 1, 3, 1]),), *[(each,) for each in HALF_TURNS]],
    "transform_from_matrix": [(each,) for each in HALF_TURNS],
    "closest_point_edge_edge": [([-1, 0, 0], X, [0, -1, 1], [0, 1, 1]),
                                ([0] * 3, X, [2, 1, 0], [3, 4, 1])],
    "qr3": [(np.diag([2, 2, -1]),), (np.diag([1, 1, 0]),)],
}  # fmt: skip

# These can pass for smooth where they are not, or `test_repeated_values.py` has their points.
_NO_GUESSES = {"copysign", "curlnoise", "svd2", "svd3", "eig3", "smoothstep"}
_ULPS = {"quat_slerp": 256, "quat_to_rpy": 256, "curlnoise": 1024, "noise": 256, "pnoise": 256}


def _at_rest(type):
    if issubclass(type, Matrix):
        return np.eye(*type._shape_)
    if issubclass(type, Quaternion | Transformation):
        return np.eye(type._length_)[-1]
    return np.zeros(type._shape_)


def _entry(name, case):
    types = [each.type(case.dtypes[0]) for each in case.inputs]
    samples = [each[0] for each in case.samples(case.dtypes[0], 1)]
    floats = [(type, x) for type, x in zip(types, samples, strict=True) if x.dtype.kind == "f"]
    key = case.name
    if key == "mul" and issubclass(types[0], Quaternion):
        key = "quaternion_product"
    case = copy.copy(case)
    case.reference = REFERENCES.get(key, case.reference)
    rest, drawn, first = [_at_rest(type) for type, _ in floats], [x for _, x in floats], {}
    equal = [first.setdefault(type, x) for type, x in floats]
    one_at_rest = [[*drawn[:k], rest[k], *drawn[k + 1 :]] for k in range(len(drawn))]
    guesses = [rest, [0 * x for x in drawn], equal]
    if len(drawn) > 1:
        guesses += one_at_rest[:3]
    scaled, degree = SCALED.get(key, ((), 1))
    if key == "closest_point_edge_edge":
        # No segment is short enough to count as a point.
        case.arguments = (*case.arguments[:-1], 0.0)
    is_tie = key in ("min", "max") and len(floats) == 2
    return Entry(
        name,
        case,
        points=POINTS.get(key, ()),
        kinks=[rest, equal] if is_tie else (),
        guesses=() if key in _NO_GUESSES else guesses,
        scaled=scaled,
        degree=degree,
        ulps=_ULPS.get(key, 64),
    )


def _gives_floats(case):
    return case.name not in ("argmin", "argmax", "len", "cast")


def _entries():
    seen = collections.Counter()
    for topic in topics().values():
        for case in getattr(topic, "CASES", ()):
            kinds = [each.dtype.kind for each in case.samples(case.dtypes[0], 1)]
            if case.differentiable and "f" in kinds and _gives_floats(case):
                seen[case.name] += 1
                yield _entry(f"{case.name}-{seen[case.name]}", case)


ENTRIES = list(_entries())
